"""Keys that nothing declares."""

import pytest

from prmdb.engines.duck import DuckEngine
from prmdb.schema.discovery import discover


def found(con, **tables):
    """The references among tables of 30 rows, each given as a select list over `i`."""
    for table, columns in tables.items():
        con.execute(f"CREATE TABLE {table} AS SELECT {columns} FROM range(1, 31) AS t(i)")
    engine = DuckEngine(con)
    return {
        f"{k.table}.{k.columns[0]} > {k.target}": why
        for k, why in discover(engine, engine.tables(), [])
        if k.target
    }


@pytest.mark.parametrize(
    ("key", "column"),
    [
        ("id", "customer_id"),
        ("customer_id", "customer_id"),
        ("CustomerID", "CustomerID"),
        ("id", "billing_customer_id"),
    ],
)
def test_a_name_and_its_values_make_a_reference(con, key, column):
    references = found(con, customers=f"i AS {key}", sale=f"i AS sale_id, i % 9 + 1 AS {column}")
    assert list(references) == [f"sale.{column} > customers"]
    assert f"all its 9 values are in customers.{key}" in references[f"sale.{column} > customers"]


def test_unrelated_small_integers_are_not_a_reference(con):
    assert not found(
        con, shop="i AS id, i % 5 + 1 AS floors", sale="i AS id, i % 7 + 1 AS quantity, i AS batch_id"
    )


def test_a_name_is_not_enough(con):
    assert not found(con, customer="i AS id", sale="i + 100 AS customer_id")


def test_a_repeated_id_is_not_a_key(con):
    assert not found(con, customer="i // 2 AS id", sale="i // 3 AS customer_id")


def test_a_few_dangling_rows_are_counted(con):
    (why,) = found(con, customer="i AS id", sale="i + 2 AS customer_id").values()
    assert "28 of its 30" in why


def test_a_role_may_reference_its_own_table(con):
    assert list(found(con, employee="i AS employee_id, nullif(i // 5, 0) AS reports_to")) == [
        "employee.reports_to > employee"
    ]
