-- Alyawarra kinship terms, recorded by Denham (1973) and prepared by Kemp et al. (2006).
-- A row says which term a person uses for a relative. A name in braces stands for that file's path.
CREATE TABLE kinship AS
SELECT CAST(replace(person, 'person', '') AS INTEGER) AS person_id,
    CAST(replace(relative, 'person', '') AS INTEGER) AS relative_id, term
FROM read_csv({kinship.tsv}, delim = '\t', header = false, auto_detect = false, columns = {
    person: 'VARCHAR', term: 'VARCHAR', relative: 'VARCHAR'});

CREATE TABLE person AS
SELECT person_id FROM kinship UNION SELECT relative_id FROM kinship ORDER BY person_id;
