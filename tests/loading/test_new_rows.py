"""Files given to `predict`, and statements given to `fit`."""

from functools import cache

import numpy as np
import pytest

import prmdb
from tests.tables import database


@cache
def model():
    code = np.array(["1.50", "007", "NA"])[np.arange(300) % 3]
    con = database(t={"t_id": np.arange(300), "code": code, "y": code == "1.50"})
    return prmdb.fit(con, "t.y", kind="prm", effort="fast")


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("r.csv", "New rows\n\nT ID;Code\n900;1.50\n901;007\n"),
        ("r.json", '[{"code": "1.50"}, {"code": "007"}]'),
    ],
)
def test_labels_that_look_like_numbers_stay_labels(write, caplog, title, text):
    assert model().predict(write(title, text))["prediction"].to_pylist() == [True, False]
    assert "never saw" not in caplog.text


def test_a_new_label_is_unknown_and_is_pointed_out(caplog):
    found = model().predict({"code": ["1.5", None]})["p_true"].to_pylist()
    assert found[0] == pytest.approx(found[1])
    assert "t.code: the fit never saw '1.5'" in caplog.text


def test_an_ambiguous_file_names_the_command_that_has_the_option(write):
    with pytest.raises(prmdb.PrmdbError, match=r"line 2: 1\.234 .*--decimal.* prmdb load"):
        model().predict(write("r.csv", "t_id;code\n1.234;NA\n"))


@pytest.mark.parametrize("line", ['time = ""', "time = true", 'primary_key = ""', 'references = { x = "" }'])
def test_a_statement_without_a_name_is_refused(write, line):
    with pytest.raises(prmdb.PrmdbError, match="has no name"):
        prmdb.Schema.read(write("schema.toml", f"[tables.t]\n{line}\n"))
