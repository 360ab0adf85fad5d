"""Delimited text as people and spreadsheets write it."""

import bz2
import csv
import gzip
import io
import lzma
from datetime import UTC, date, datetime, time

import numpy as np
import pytest

import prmdb

PLAIN = "id,name,amount\n1,Zoë,1.5\n2,Bob,20.25\n3,Eve,\n"
WANTED = {"id": [1, 2, 3], "name": ["Zoë", "Bob", "Eve"], "amount": [1.5, 20.25, None]}
FORMS = {
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "double colons": PLAIN.replace(",", "::"),
    "spaces after commas": PLAIN.replace(",", ", "),
    "a separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "a title": "Sales report\nExported on Monday\n\n" + PLAIN,
    "a title padded with commas": "Sales report,,\n,,\n" + PLAIN,
    "empty rows": PLAIN.replace("2,", "\n,,\n2,") + ",,\n\n",
    "a delimiter at each line's end": PLAIN.replace("\n", ",\n"),
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "a short row": PLAIN.replace("Eve,", "Eve"),
    "a row of totals": PLAIN + "Total,,21.75\n",
    "a byte order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "Windows-1252": PLAIN.encode("cp1252"),
    **{f"{null} for NULL": PLAIN.replace("Eve,", f"Eve,{null}") for null in ("\\N", "NA", "?", "#N/A")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_table(read, form):
    assert read(FORMS[form]) == WANTED


@pytest.mark.parametrize(
    ("title", "pack"),
    [
        ("t.csv.gz", gzip.compress),
        ("t.txt.bz2", bz2.compress),
        ("t.asc.xz", lzma.compress),
        ("t[1].dat", bytes),
    ],
)
def test_compressed_and_oddly_named_files(read, title, pack):
    assert read(pack(PLAIN.encode("cp1252")), title) == WANTED


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["F", "F"], ["F", "F"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["#1", "#2"], ["#1", "#2"]),
        (["TRUE", "false"], [True, False]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["+4915112345678", "1"], ["+4915112345678", "1"]),
        (["$1,234.50", "($3.00)"], [1234.5, -3.0]),
        (["1.234,5 €", "-2,25 €"], [1234.5, -2.25]),
        (["15/01/2024", "01/02/2024"], [date(2024, 1, 15), date(2024, 2, 1)]),
        (["01/15/2024", "1/2/2024"], [date(2024, 1, 15), date(2024, 1, 2)]),
        (["15 Jan 2024", "February 1, 2024"], [date(2024, 1, 15), date(2024, 2, 1)]),
        (["1/15/2024 3:04 PM", "2024-01-16"], [datetime(2024, 1, 15, 15, 4), datetime(2024, 1, 16)]),
        (["2024-01-15T10:00:00+02:00"], [datetime(2024, 1, 15, 8, tzinfo=UTC)]),
        (["10:20:30"], [time(10, 20, 30)]),
        (["2024-02-30", "2024-01-01"], ["2024-02-30", "2024-01-01"]),
    ],
)
def test_cells_keep_their_values(read, cells, values):
    found = read("x\tid\n" + "".join(f"{cell}\t1\n" for cell in cells), "t.tsv")["x"]
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in values]


@pytest.mark.parametrize(
    ("late", "first", "last"), [("1.6", 1.0, 1.6), ("007", "1", "007"), ("n.d.", "1", "n.d.")]
)
def test_a_type_that_changes_late(read, late, first, last):
    found = read("a,b\n" + "x,1\n" * 30_000 + f"x,{late}\n")["b"]
    assert (len(found), found[0], found[-1]) == (30_001, first, last)


def test_digits_are_a_date_only_where_the_name_says_so_and_the_year_is_plain(read):
    found = read("date,due_date,end_date,code,issued\n930705,20240115,150312,930705,931107 00:00:00\n")
    assert list(found.values()) == [
        [date(1993, 7, 5)], [date(2024, 1, 15)], [150312], [930705], [datetime(1993, 11, 7)]
    ]  # fmt: skip


def test_late_text_in_another_encoding(read):
    assert read(("a,b\n" + "x,1\n" * 30_000 + "Zoë,2\n").encode("cp1252"))["a"][-1] == "Zoë"


@pytest.mark.parametrize(
    ("text", "message", "options", "value"),
    [
        ("a,x\nq,01/02/2024\n", r"line 2: 01/02/2024 .*--dates", {"dates": "mdy"}, date(2024, 1, 2)),
        ("a;x\nq;1.234\n", r"line 2: 1\.234 .*--decimal", {"decimal": "comma"}, 1234),
        ("a,x\nq,あ　\n".encode("shift-jis"), "--encoding", {"encoding": "shift-jis"}, "あ　"),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, text, message, options, value):
    with pytest.raises(prmdb.PrmdbError, match=message):
        read(text)
    assert read(text, **options)["x"][0] in (value, str(value).strip())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n" + "x,1\n" * 500 + "x,1,2\n", "line 502: 3 fields"),
        ('a,b\nx,1\ny,"2\nz,3\n', "line 3: a quote"),
        ("\n\n", "empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, text, message):
    with pytest.raises(prmdb.PrmdbError, match=message):
        read(text)


def test_a_stray_cell_is_pointed_out(read, caplog):
    assert read("a,b\nx,1\ny,2\nz,3o\nw,4\n")["b"] == ["1", "2", "3o", "4"]
    assert "line 4: '3o' is not a number" in caplog.text


def test_options_override_guesses(read):
    assert read("a,b\n1.50,-999\n", text="a", null="-999") == {"a": ["1.50"], "b": [None]}
    assert read("a,b\nc,d\n", header=0) == {"column1": ["a", "c"], "column2": ["b", "d"]}
    assert read("a,b\nc,d\ne,f\n", header=2) == {"c": ["e"], "d": ["f"]}


def test_headers_that_are_missing_or_repeated(read):
    assert read("1,2.5\n3,4.5\n") == {"column1": [1, 3], "column2": [2.5, 4.5]}
    assert list(read("a,A,,cell\n1,2,3,4\n")) == ["a", "A_2", "column3", "cell"]


@pytest.mark.parametrize("seed", range(8))
def test_what_the_csv_module_writes_comes_back(read, seed):
    random = np.random.default_rng(seed)
    letters = [*"ab,;|\t\"'#\\é \n"]
    texts = ["x" + "".join(random.choice(letters, random.integers(6))) + "y" for _ in range(40)]
    columns = {
        "n": random.integers(-99, 99, 40).tolist(),
        "text": texts,
        "r": random.normal(size=40).tolist(),
    }
    writer = csv.writer(
        file := io.StringIO(), delimiter=",;\t|"[seed % 4], lineterminator=["\n", "\r\n"][seed // 4]
    )
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    assert read(file.getvalue()) == columns
