-- The package's own tables. docs/storage.md describes them.
CREATE SCHEMA IF NOT EXISTS {prmdb};

-- Keys that `load` knows. Declaring them as constraints would make loads slow and refuse dangling rows.
CREATE TABLE IF NOT EXISTS {prmdb}.keys (
    table_name VARCHAR NOT NULL,
    columns VARCHAR[] NOT NULL,
    target VARCHAR,  -- NULL for a primary key
    target_columns VARCHAR[]
);

CREATE TABLE IF NOT EXISTS {prmdb}.models (
    name VARCHAR NOT NULL,
    format INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    target VARCHAR,
    saved TIMESTAMP NOT NULL,
    definition VARCHAR NOT NULL,  -- JSON: everything but the weights
    checksum BIGINT NOT NULL
);

-- One row of one of a model's weight tables, keyed by a number (id) or by text (key).
CREATE TABLE IF NOT EXISTS {prmdb}.weights (
    model VARCHAR NOT NULL,
    part INTEGER NOT NULL,
    position INTEGER NOT NULL,
    id BIGINT,
    key VARCHAR,
    weights FLOAT[] NOT NULL
);
