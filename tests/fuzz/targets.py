"""Each parser as a function of bytes. It may return or raise PrmdbError; anything else is a fault."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import duckdb
import numpy as np

import prmdb
from prmdb.engines.duck import open_engine
from prmdb.features.feature import own
from prmdb.inference import bif
from prmdb.learn.conditional.candidates import _is_named
from prmdb.learn.hierarchy.given import stated_hierarchies
from prmdb.loading.dumps import Dump
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.reading import read_layout
from tests.loading.dumps import MYSQL, POSTGRES, SQLITE

BIF = """network n { property "a;b"; }
variable a { type discrete [ 2 ] { yes, no }; }
variable "b c" { type discrete [ 3 ] { 1, <2, x y }; property p = 1; } // note
probability ( a ) { table 0.25, 0.75; }
probability ( "b c" | a ) { (yes) 0.1, 0.2, 0.7; default 1 0 0; } /* end */
"""
SCHEMA = """[tables.sale]
primary_key = ["id"]
references = { item = "item", "n" = false }
time = "item.day"
outcomes = ["n"]
roles = { n = "ordinal" }
[tables.item]
primary_key = "id"
time = "day"
[tables.item.subclasses]
old = { where = { year = { below = 1970 }, kind = ["a", "b"] }, is_a = ["any"] }
fun = { where = { fun = true }, is_a = ["old"] }
"""


@cache
def _scratch():
    return TemporaryDirectory(prefix="prmdb")


def _file(title, data):
    (path := Path(_scratch().name, title)).write_bytes(data)
    return path


@cache
def _database():
    return duckdb.connect(config={"threads": 1}).execute("""
        CREATE TABLE item AS SELECT 1 AS id, 1960 AS year, 'a' AS kind, true AS fun, DATE '2020-01-01' AS day;
        CREATE TABLE sale AS SELECT 1 AS id, 1 AS item, 2.5 AS n""")


def network(data):
    """What is read is a set of distributions, and survives being written."""
    nodes = bif.parse(data.decode(errors="replace"), "text")
    for node, again in zip(nodes, bif.parse(bif.render(nodes), "copy"), strict=True):
        np.testing.assert_allclose(node.table.sum(axis=-1), 1)
        np.testing.assert_allclose(node.table, again.table)


def dump(data):
    """The parser alone. Without a database behind it, it runs a hundred times as often."""
    engine = SimpleNamespace(temporary=lambda _: "t", execute=lambda _: None, scope=nullcontext)
    Dump(SimpleNamespace(engine=engine))._read_script(data, Path(_scratch().name, "d.sql"))


def load(data):
    """A dump, all the way into tables."""
    with _database().cursor() as con:
        con.execute("ATTACH ':memory:' AS fresh; USE fresh")
        try:
            prmdb.load(con, _file("d.sql", data))
        finally:
            con.execute("USE memory; DETACH fresh")


def schema(data):
    """What is read is applied to a database, and survives being written."""
    stated = prmdb.Schema.read(_file("schema.toml", data))
    again = prmdb.Schema.read(_file("schema.toml", stated.to_toml().encode()))
    assert again.to_toml() == stated.to_toml()
    with open_engine(_database()) as engine:
        stated_hierarchies(engine, read_layout(engine, stated), stated)


def feature(data):
    """Whatever a column is called, its feature answers to its name, with or without a star in it."""
    column, _, pattern = data.decode(errors="replace").partition("\n")
    found = own(Attribute("t", Field(column, "text"), Domain(("a",))))
    middle = len(found.name) // 2
    assert _is_named(found, (found.name,)) and _is_named(found, (found.name[:middle] + "*",))
    if not {"*", "?"} & set(pattern):
        assert _is_named(found, (pattern,)) == (pattern.casefold() == found.name.casefold())


DUMPS = [MYSQL, POSTGRES, SQLITE]
SEEDS = {network: [BIF], dump: DUMPS, load: DUMPS, schema: [SCHEMA], feature: ["a[b = 'c']\nT.A[b = 'c']"]}
