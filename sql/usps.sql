-- USPS digits (Le Cun et al., 1990), as dyads of an image and a pixel position.
-- A line is a digit, then 256 grey values from -1 to 1. A name in braces stands for that file's path.
CREATE TEMPORARY VIEW scanned AS
SELECT CAST(row_number() OVER () AS INTEGER) AS image_id, split,
    CAST(string_split_regex(trim(line), '\s+') AS DOUBLE[]) AS numbers
FROM (
    SELECT 'train' AS split, line FROM read_csv({zip.train}, header = false, columns = {line: 'VARCHAR'})
    UNION ALL
    SELECT 'test', line FROM read_csv({zip.test}, header = false, columns = {line: 'VARCHAR'}));

CREATE TABLE image AS
SELECT image_id, CAST(numbers[1] AS INTEGER) AS digit, split FROM scanned;

CREATE TABLE position AS
SELECT CAST(i AS INTEGER) AS position_id, CAST(i % 16 AS INTEGER) AS x, CAST(i // 16 AS INTEGER) AS y
FROM range(256) AS t(i);

CREATE TABLE pixel AS
SELECT image_id, position_id, grey > 0 AS ink, grey
FROM (SELECT image_id, unnest(CAST(range(256) AS INTEGER[])) AS position_id, unnest(numbers[2:]) AS grey FROM scanned);
