-- EachMovie, from Digital Equipment Corporation. A name in braces stands for that file's path.
-- People typed in their own details: an age of 0 means none was given, and 99 or more is a joke.
CREATE TABLE person AS
SELECT person_id,
    CASE WHEN age BETWEEN 5 AND 98 THEN age END AS age,
    CASE WHEN upper(gender) IN ('F', 'M') THEN upper(gender) END AS gender,
    nullif(trim(zip_code), '') AS zip_code
FROM read_csv({person.txt}, delim = '\t', quote = '', header = false, auto_detect = false, columns = {
    person_id: 'INTEGER', age: 'INTEGER', gender: 'VARCHAR', zip_code: 'VARCHAR'});

CREATE TABLE movie AS
SELECT * EXCLUDE (studio_url, imdb_url)
FROM read_csv({movie.txt}, delim = '\t', quote = '', header = false, auto_detect = false,
    dateformat = '%m/%d/%y %H:%M:%S', columns = {
    movie_id: 'INTEGER', title: 'VARCHAR', studio_url: 'VARCHAR', imdb_url: 'VARCHAR',
    theater_status: 'VARCHAR', theater_release: 'DATE', video_status: 'VARCHAR', video_release: 'DATE',
    action: 'BOOLEAN', animation: 'BOOLEAN', art_foreign: 'BOOLEAN', classic: 'BOOLEAN', comedy: 'BOOLEAN',
    drama: 'BOOLEAN', family: 'BOOLEAN', horror: 'BOOLEAN', romance: 'BOOLEAN', thriller: 'BOOLEAN'});

-- Scores from 0 to 1 stand for 0 to 5 stars. Some copies lack the last two fields. The weight is left
-- out because it gives the score away: it is below 1 only for "sounds awful".
CREATE TABLE vote AS
SELECT person_id, movie_id, CAST(round(5 * score) AS INTEGER) AS score, voted_at
FROM read_csv({vote.txt}, delim = '\t', quote = '', header = false, auto_detect = false, null_padding = true,
    timestampformat = '%m/%d/%y %H:%M:%S', columns = {
    person_id: 'INTEGER', movie_id: 'INTEGER', score: 'DOUBLE', weight: 'DOUBLE', voted_at: 'TIMESTAMP'});
