"""Folders, JSON, Parquet, workbooks and database files, and a load's promise of all or nothing."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date, datetime

import duckdb
import openpyxl
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.cli import main

ROWS = [{"id": 1, "who": {"name": "Zoë"}, "x": 1}, {"id": 2, "who": {"name": "Bob"}, "x": 1.5}]


@pytest.mark.parametrize(
    "text", [json.dumps(ROWS), "\n".join(map(json.dumps, ROWS)), json.dumps({"count": 2, "data": ROWS})]
)
def test_json_in_its_three_shapes(read, text):
    assert read(text, "t.json") == {"id": [1, 2], "who_name": ["Zoë", "Bob"], "x": [1.0, 1.5]}


def test_json_strings_that_spell_numbers_and_dates(read):
    rows = [
        {"n": "1.5", "day": "15/01/2024", "zip": "007", "s": ""},
        {"n": "n/a", "day": "01/02/2024", "zip": "1", "s": " a"},
    ]
    wanted = {
        "n": [1.5, None],
        "day": [date(2024, 1, 15), date(2024, 2, 1)],
        "zip": ["007", "1"],
        "s": ["", " a"],
    }
    assert read(json.dumps(rows), "t.json") == wanted
    assert read(json.dumps(rows), "t.json", text="n")["n"] == ["1.5", "n/a"]


@pytest.mark.parametrize("text", ["[1, 2]", '{"a": [1, 2], "b": [3, 4]}', '[{"a": 1}, {"a": ', ""])
def test_json_without_rows_is_refused(read, text):
    with pytest.raises(prmdb.PrmdbError, match=r"t\.json"):
        read(text, "t.json")


def test_a_workbook_keeps_late_text_and_every_digit(con, tmp_path):
    book = openpyxl.Workbook()
    rows = [["Report"], [], ["code", "x", "day"], *[[1, 0.123456789012345, date(2024, 1, 2)]] * 1100]
    for row in [*rows, ["late", 2, datetime(2024, 1, 3, 4, 5)]]:
        book.active.append(row)
    book.create_sheet("empty")
    book.save(tmp_path / "one.xlsx")
    book.create_sheet("more").append(["only", "names"])
    book.save(tmp_path / "two.xlsx")
    assert prmdb.load(con, tmp_path / "*.xlsx") == {"one": 1101, "Sheet": 1101, "more": 0}
    assert con.sql("FROM one OFFSET 1099").fetchall() == [
        ("1", 0.123456789012345, datetime(2024, 1, 2)),
        ("late", 2, datetime(2024, 1, 3, 4, 5)),
    ]


def test_a_folder_a_glob_and_an_archive(con, write, tmp_path):
    for title in ("a.csv", "b.tsv", "README.txt", ".hidden.csv", "picture.png"):
        write(f"in/{title}", "x\n1\n")
    con.execute(
        f"COPY (SELECT i, i % 2 AS k FROM range(4) t(i)) TO '{tmp_path}/in/p' (FORMAT parquet, PARTITION_BY k)"
    )
    wanted = {"a": 1, "b": 1, "p": 4}
    assert prmdb.load(con, tmp_path / "in") == wanted
    assert (
        prmdb.load(con, shutil.make_archive(tmp_path / "all", "zip", tmp_path, "in"), replace=True) == wanted
    )
    assert prmdb.load(con, tmp_path / "in" / "?.?sv", table="both") == {"both": 2}


def test_sqlite_with_late_values_loose_types_and_keys(con, keys, tmp_path):
    with closing(sqlite3.connect(tmp_path / "s.db")) as source:
        source.executescript("""
            CREATE TABLE p (a INT, b TEXT, PRIMARY KEY (b, a));
            CREATE TABLE c (id INTEGER PRIMARY KEY, late REAL, loose INTEGER, raw BLOB, a, b,
                FOREIGN KEY (b, a) REFERENCES p (b, a));
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
            INSERT INTO c (id, loose) SELECT i, 1 FROM n;
            INSERT INTO c VALUES (2001, 0.1, 1.5, x'00ff', 7, '007')""")
    assert prmdb.load(con, tmp_path / "s.db") == {"p": 0, "c": 2001}
    assert con.sql("FROM c WHERE id = 2001").fetchall() == [(2001, 0.1, 1.5, b"\0\xff", 7, "007")]
    assert keys() == {"p(b, a)", "c(id)", "c(b, a) > p(b, a)"}


def test_a_duckdb_file_keeps_its_types(con, keys, tmp_path):
    with duckdb.connect(tmp_path / "d.duckdb") as source:
        source.execute(
            "CREATE TABLE t (id UUID PRIMARY KEY, e ENUM('z', 'a')); INSERT INTO t VALUES (uuid(), 'a')"
        )
        wanted = source.table("t").types, source.table("t").fetchall()
    prmdb.load(con, tmp_path / "d.duckdb")
    assert (con.table("t").types, con.table("t").fetchall(), keys()) == (*wanted, {"t(id)"})


def test_a_load_is_all_or_nothing(con, write):
    con.execute("CREATE TABLE a AS SELECT 7 AS old")
    good = write("a.csv", "x\n1\n")
    new = write("n.csv", "x\n1\n")
    bad = write("z.csv", "x,y\n1,2\n1,2\n1,2,3\n")
    for sources, options, message in [
        ((new, good), {}, "--replace"),
        ((good, new, bad), {"replace": True}, "line 4"),
        ((new, write("n.tsv", "x\n1\n")), {}, "both make"),
        ((new, new.with_name("nn.csv")), {}, "Did you mean"),
        ((new,), {"delimeter": ";"}, "Did you mean delimiter"),
    ]:
        with pytest.raises(prmdb.PrmdbError, match=message):
            prmdb.load(con, *sources, **options)
        assert con.sql("SHOW TABLES").fetchall() == [("a",)]
        assert con.table("a").fetchall() == [(7,)]


def test_a_load_joins_the_callers_transaction(con, write):
    con.execute("BEGIN; CREATE TABLE mine (x INT)")
    prmdb.load(con, write("t.csv", "x,y\r\n1,2\n3,4\r\n"))
    assert con.sql("SHOW TABLES").fetchall() == [("mine",), ("t",)]
    assert con.execute("ROLLBACK").sql("SHOW TABLES").fetchall() == []


def test_a_refused_load_leaves_nothing_in_the_callers_transaction(con, write):
    con.execute("BEGIN; CREATE TABLE a AS SELECT 7 AS old")
    for bad in (write("z.csv", "x,y\n1,2\n1,2\n1,2,3\n"), write("z.json", '[{"a": 1}, {"a": ')):
        with pytest.raises(prmdb.PrmdbError):
            prmdb.load(con, write("a.csv", "x\n1\n"), write("n.csv", "x\n1\n"), bad, replace=True)
    assert con.execute("COMMIT").sql("SHOW TABLES").fetchall() == [("a",)]
    assert con.table("a").fetchall() == [(7,)]


def test_the_command_counts_rows_and_leaves_no_file_on_failure(write, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["load", *map(str, arguments)])

    assert run(tmp_path / "x.duckdb", write("t.csv", "x\n1\n2\n")).stdout.split() == ["t", "2", "rows"]
    assert run(tmp_path / "y.duckdb", tmp_path / "none.csv").exit_code == 1
    assert run(tmp_path / "t.csv", tmp_path / "x.duckdb").exit_code == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "x.duckdb"]
