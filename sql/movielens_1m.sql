-- MovieLens 1M, from GroupLens Research. A name in braces stands for that file's path.
CREATE TABLE person AS
SELECT person_id, age, gender, [
    'other', 'academic/educator', 'artist', 'clerical/admin', 'college/grad student', 'customer service',
    'doctor/health care', 'executive/managerial', 'farmer', 'homemaker', 'K-12 student', 'lawyer',
    'programmer', 'retired', 'sales/marketing', 'scientist', 'self-employed', 'technician/engineer',
    'tradesman/craftsman', 'unemployed', 'writer'][occupation + 1] AS occupation, zip_code
FROM read_csv({users.dat}, delim = '::', quote = '', header = false, auto_detect = false, columns = {
    person_id: 'INTEGER', gender: 'VARCHAR', age: 'INTEGER', occupation: 'INTEGER', zip_code: 'VARCHAR'});

-- movielens_movie.sql makes the table of movies from this.
CREATE TEMPORARY VIEW listed_movie AS
FROM read_csv({movies.dat}, delim = '::', quote = '', header = false, auto_detect = false, columns = {
    movie_id: 'INTEGER', title: 'VARCHAR', genres: 'VARCHAR'});

-- Some copies lack the fourth field.
CREATE TABLE vote AS
SELECT person_id, movie_id, score, epoch_ms(1000 * seconds) AS voted_at
FROM read_csv({ratings.dat}, delim = '::', quote = '', header = false, auto_detect = false, null_padding = true,
    columns = {person_id: 'INTEGER', movie_id: 'INTEGER', score: 'INTEGER', seconds: 'BIGINT'});
