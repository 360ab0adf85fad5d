"""The fuzzer's seeds, what it has found, and values of the wrong kind in every place of a schema."""

import re
from contextlib import suppress

import duckdb
import pytest

import prmdb
from prmdb import PrmdbError
from tests.fuzz import targets

ODD_VALUES = [
    '""',
    '"."',
    "[]",
    "[[1]]",
    "{}",
    "nan",
    "true",
    "1979-05-27",
    '{ below = "x" }',
    '"\\u0000"',
    '["old"]',
]


@pytest.mark.parametrize("target", targets.SEEDS, ids=lambda target: target.__name__)
def test_the_seeds_are_accepted(target):
    for seed in targets.SEEDS[target]:
        assert target(seed.encode()) is None


@pytest.mark.parametrize("declared", ["decimal(5F2)", "decimal(2,5)", "decimal(0)", "decimal(a,b,c)"])
def test_an_impossible_size_is_ignored(tmp_path, declared):

    (tmp_path / "d.sql").write_text(f"CREATE TABLE `t` (x {declared}); INSERT INTO `t` VALUES (0.5);")
    prmdb.load(con := duckdb.connect(), tmp_path / "d.sql")
    assert con.table("t").fetchall() == [(0.5,)]


@pytest.mark.parametrize(
    "text",
    [
        "CREATE TABLE ``(``,``l(``",
        "CREATE TABLE `b` (`a` int, CONSTRAINT `fk` Y (`a`) REFERENCES `a` (`id`))",
        "CREATE TABLE t (x INT DEFAULT " + "(" * 500 + "1" + ")" * 500 + ")",
    ],
    ids=["empty names", "a reference without a column", "deep brackets"],
)
def test_a_garbled_definition_is_refused(text):
    with pytest.raises(PrmdbError, match="line 1"):
        targets.load(text.encode())


@pytest.mark.parametrize("value", ODD_VALUES)
def test_a_schema_with_an_odd_value_is_read_or_refused(value):
    refused = 0
    for place in re.finditer(r'(?<== )("[^"]*"|\[[^\]]*\]|\w+|\{[^{}]*\})', targets.SCHEMA):
        refused += 1
        with suppress(PrmdbError):
            targets.schema((targets.SCHEMA[: place.start()] + value + targets.SCHEMA[place.end() :]).encode())
            refused -= 1
    assert refused
