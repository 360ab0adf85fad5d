"""Grounding against enumeration, on random schemas, databases, models and hidden cells."""

import copy
import os

import numpy as np
import pytest

from prmdb.engines.duck import open_engine
from prmdb.features.rows import Rows
from prmdb.inference.cells import Cells
from prmdb.inference.query import check_cells, predict_cells, predict_rows
from prmdb.settings.common import Settings
from tests.inference import worlds

CASES = int(os.environ.get("PRMDB_CASES", 5))
EXACT = Settings(effort="best", threads=1)


def random_case(seed, not_through=None):
    random = np.random.default_rng(seed)
    layout, tables = worlds.random_database(random)
    return random, worlds.random_model(random, layout, not_through), tables


def by_attribute(cells):
    wanted = {}
    for table, row, column in cells:
        wanted.setdefault(worlds.attribute(table, column), []).append(row)
    return {attribute: np.array(rows) for attribute, rows in wanted.items()}


def by_cell(wanted, found):
    return {(a.table, row, a.column): found[a][i] for a, rows in wanted.items() for i, row in enumerate(rows)}


@pytest.mark.parametrize("seed", range(CASES))
def test_stored_cells_equal_enumeration(seed):
    random, fitted, tables = random_case(seed)
    wanted = by_attribute(worlds.hide(random, tables, 6))
    settings, tolerance = (EXACT, 1e-6) if seed % 4 else (worlds.Cramped(effort="fast"), 0.02)
    with open_engine(worlds.connect(fitted.layout, tables)) as engine:
        found, diagnostics = predict_cells(Cells(engine, fitted), wanted, settings)
    assert diagnostics.method == ("exact" if settings is EXACT else "gibbs")
    for cell, expected in worlds.enumerate_posteriors(fitted, tables).items():
        assert by_cell(wanted, found)[cell] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("seed", range(100, 100 + CASES))
def test_a_known_cell_is_checked_as_if_it_were_hidden(seed):
    _, fitted, tables = random_case(seed)
    cells = [(table, row, column) for table in tables for row in range(len(tables[table])) for column in "xy"]
    wanted = by_attribute(cells)
    with open_engine(worlds.connect(fitted.layout, tables)) as engine:
        found = by_cell(wanted, check_cells(Cells(engine, fitted), wanted, EXACT))
    for table, row, column in cells[seed % 7 :: 7]:
        without = copy.deepcopy(tables)
        without[table][row][column] = None
        expected = worlds.enumerate_posteriors(fitted, without)[table, row, column]
        assert found[table, row, column] == pytest.approx(expected, abs=1e-6)


def predict_new(fitted, tables, table, rows):
    with open_engine(worlds.connect(fitted.layout, tables)) as engine:
        numbered = [row | {"_prm_row": i} for i, row in enumerate(rows)]
        relation = engine.temporary(worlds.arrow(numbered, [*fitted.layout[table].columns, "_prm_row"]))
        target = worlds.attribute(table, "x")
        return predict_rows(Cells(engine, fitted), target, Rows(table, relation, len(rows)), EXACT)[0]


@pytest.mark.parametrize("seed", range(200, 200 + CASES))
def test_a_new_row_stands_in_for_the_stored_row_with_its_key(seed):
    random, fitted, tables = random_case(seed)
    table = "abc"[seed % 3]
    rows = [row | {"x": None, "y": [None, 0, 1][random.integers(3)]} for row in tables[table][:2]]
    for i, found in enumerate(predict_new(fitted, tables, table, rows)):
        alone = tables | {table: [rows[i] if j == i else row for j, row in enumerate(tables[table])]}
        assert found == pytest.approx(worlds.enumerate_posteriors(fitted, alone)[table, i, "x"], abs=1e-6)


@pytest.mark.parametrize("seed", range(300, 300 + CASES))
def test_each_new_row_is_answered_as_if_it_alone_were_added(seed):
    _, fitted, tables = random_case(seed, not_through="c")  # A new row opens no paths between stored rows.
    rows = [row | {"id": 50 + i, "x": None, "y": [None, 1][i % 2]} for i, row in enumerate(tables["c"][:2])]
    for row, found in zip(rows, predict_new(fitted, tables, "c", rows), strict=True):
        alone = tables | {"c": [*tables["c"], row]}
        assert found == pytest.approx(worlds.enumerate_posteriors(fitted, alone)["c", 5, "x"], abs=1e-6)
