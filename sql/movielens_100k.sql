-- MovieLens 100K, from GroupLens Research. A name in braces stands for that file's path.
CREATE TABLE person AS
FROM read_csv({u.user}, delim = '|', quote = '', header = false, auto_detect = false, columns = {
    person_id: 'INTEGER', age: 'INTEGER', gender: 'VARCHAR', occupation: 'VARCHAR', zip_code: 'VARCHAR'});

CREATE TABLE movie AS
SELECT movie_id, title, CAST(year(strptime(released, '%d-%b-%Y')) AS INTEGER) AS year,
    * EXCLUDE (movie_id, title, released, video_released, url, unknown)
FROM read_csv({u.item}, delim = '|', quote = '', header = false, auto_detect = false, columns = {
    movie_id: 'INTEGER', title: 'VARCHAR', released: 'VARCHAR', video_released: 'VARCHAR', url: 'VARCHAR',
    unknown: 'BOOLEAN', action: 'BOOLEAN', adventure: 'BOOLEAN', animation: 'BOOLEAN', children: 'BOOLEAN',
    comedy: 'BOOLEAN', crime: 'BOOLEAN', documentary: 'BOOLEAN', drama: 'BOOLEAN', fantasy: 'BOOLEAN',
    film_noir: 'BOOLEAN', horror: 'BOOLEAN', musical: 'BOOLEAN', mystery: 'BOOLEAN', romance: 'BOOLEAN',
    sci_fi: 'BOOLEAN', thriller: 'BOOLEAN', war: 'BOOLEAN', western: 'BOOLEAN'});

CREATE TABLE vote AS
SELECT person_id, movie_id, score, epoch_ms(1000 * seconds) AS voted_at
FROM read_csv({u.data}, delim = '\t', header = false, auto_detect = false, columns = {
    person_id: 'INTEGER', movie_id: 'INTEGER', score: 'INTEGER', seconds: 'BIGINT'});
