-- The movies of MovieLens 1M and later, whose year is in the title and whose genres are one list.
CREATE TABLE movie AS
SELECT movie_id, title, TRY_CAST(regexp_extract(title, '\((\d{4})\)\s*$', 1) AS INTEGER) AS year,
    contains(genres, 'Action') AS action,
    contains(genres, 'Adventure') AS adventure,
    contains(genres, 'Animation') AS animation,
    contains(genres, 'Children') AS children,
    contains(genres, 'Comedy') AS comedy,
    contains(genres, 'Crime') AS crime,
    contains(genres, 'Documentary') AS documentary,
    contains(genres, 'Drama') AS drama,
    contains(genres, 'Fantasy') AS fantasy,
    contains(genres, 'Film-Noir') AS film_noir,
    contains(genres, 'Horror') AS horror,
    contains(genres, 'Musical') AS musical,
    contains(genres, 'Mystery') AS mystery,
    contains(genres, 'Romance') AS romance,
    contains(genres, 'Sci-Fi') AS sci_fi,
    contains(genres, 'Thriller') AS thriller,
    contains(genres, 'War') AS war,
    contains(genres, 'Western') AS western
FROM listed_movie;
