-- MovieLens 20M and later, from GroupLens Research. A name in braces stands for that file's path.
CREATE TABLE vote AS
SELECT userId AS person_id, movieId AS movie_id, rating AS score, epoch_ms(1000 * "timestamp") AS voted_at
FROM read_csv({ratings.csv}, header = true, types = {userId: 'INTEGER', movieId: 'INTEGER', rating: 'DOUBLE'});

CREATE TABLE person AS
SELECT DISTINCT person_id FROM vote ORDER BY person_id;

-- movielens_movie.sql makes the table of movies from this.
CREATE TEMPORARY VIEW listed_movie AS
SELECT movieId AS movie_id, title, genres
FROM read_csv({movies.csv}, header = true, quote = '"', types = {movieId: 'INTEGER', title: 'VARCHAR'});
