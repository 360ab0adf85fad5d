"""Generated databases of several shapes. Each has about `rows` rows in all, and a target with a planted cause."""

from collections.abc import Callable
from dataclasses import dataclass


def uniform(*seeds):
    """SQL for a number in (0, 1) that depends on `seeds` alone."""
    return f"((hash({', '.join(map(str, seeds))}, 0) % 999983 + 0.5) / 999983)"


def pick(count, *seeds):
    return f"floor({uniform(*seeds)} * {count})::INTEGER"


def hidden(value, *seeds):
    """A tenth of the targets are unknown."""
    return f"CASE WHEN {uniform(*seeds, -1)} > 0.1 THEN {value} END"


def votes(rows):
    people, items = max(rows // 100, 50), max(round(rows**0.5 * 3), 100)
    taste = " + ".join(f"({uniform('p', k)} - 0.5) * ({uniform('m', k + 5)} - 0.5)" for k in range(3))
    score = f"3 + 8 * ({taste}) + {uniform('p', 9)} + {uniform('m', 10)} - 2 + 2 * {uniform('i', 11)}"
    score = hidden(f"least(greatest(round({score}), 1), 5)", "i")
    return f"""
        CREATE TABLE person AS SELECT p::INTEGER AS person_id, {pick(6, "p", 0)} AS age FROM range({people}) AS t(p);
        CREATE TABLE item AS SELECT m::INTEGER AS item_id, 'g' || {pick(8, "m", 5)} AS kind FROM range({items}) AS t(m);
        CREATE TABLE vote AS
        SELECT p::INTEGER AS person_id, m::INTEGER AS item_id, {score}::TINYINT AS score
        FROM (SELECT i, i % {people} AS p, ({pick(items, f"i % {people}", 12)} + i // {people}) * 7919 % {items} AS m
              FROM range({rows}) AS t(i))"""


def wide(rows):
    """One table of 200 columns, so it has a twentieth of the rows."""
    columns = [
        f"{uniform('i', k)} AS x{k}" if k % 2 else f"'v' || {pick(2 + k % 7, 'i', k)} AS x{k}"
        for k in range(200)
    ]
    label = hidden(f"{uniform('i', 1)} + {uniform('i', 3)} + {uniform('i', 999)} > 1.5", "i")
    return f"CREATE TABLE t AS SELECT i AS t_id, {', '.join(columns)}, {label} AS y FROM range({rows // 20}) AS r(i)"


def deep(rows, tables=30):
    """A tree of tables with ten columns each. The target follows `x0` three slots away, in `t7`."""
    size, statements = rows // tables, []
    for n in range(tables):
        columns = [f"i AS t{n}_id", *(f"{pick(4, 'i', n, k)} AS x{k}" for k in range(8))]
        columns += [f"{pick(size, 'i', n, 99)} AS t{(n - 1) // 2}_id"] if n else []
        statements.append(f"CREATE TABLE t{n} AS SELECT {', '.join(columns)} FROM range({size}) AS r(i)")
    cause = "SELECT t0_id, avg(t7.x0) AS mean FROM t1 JOIN t3 USING (t1_id) JOIN t7 USING (t3_id) GROUP BY 1"
    label = hidden(f"coalesce(mean, 1.5) + 3 * {uniform('t0_id', -7)} > 3", "t0_id")
    statements.append(
        f"CREATE OR REPLACE TABLE t0 AS SELECT t0.*, {label} AS y FROM t0 LEFT JOIN ({cause}) USING (t0_id)"
    )
    return ";".join(statements)


def shop(rows, key=str, skew=1, labels=2):
    """Customers, products and dated orders. With `skew`, a few of the first two have most of the orders."""
    customers, products = max(rows // 10, 100), max(rows // 200, 30)
    label = f"if({uniform('c', 3)} < 0.6, {pick(labels, 'c', 2)}, {pick(labels, 'c', 4)})"
    return f"""
        CREATE TABLE customer AS
        SELECT {key("c")} AS customer_id, 'r' || {pick(9, "c", 1)} AS region,
            {hidden(f"'s' || {label}", "c")} AS segment
        FROM range({customers}) AS t(c);
        CREATE TABLE product AS
        SELECT {key("p")} AS product_id, 'k' || {pick(10, "p", 5)} AS kind FROM range({products}) AS t(p);
        CREATE TABLE sale AS
        SELECT {key("i")} AS sale_id, {key("c")} AS customer_id, {key("p")} AS product_id,
            DATE '2020-01-01' + {pick(1000, "i", 8)} AS date,
            100 * {uniform("c", 2)} + 30 * {uniform("i", 9)} AS amount,
            {hidden(f"{uniform('c', 2)} + {uniform('p', 11)} + {uniform('i', 12)} > 1.8", "i")} AS returned
        FROM (SELECT i, floor({uniform("i", 6)} ** {skew} * {customers})::BIGINT AS c,
                floor({uniform("i", 7)} ** {skew} * {products})::BIGINT AS p FROM range({rows}) AS t(i))"""


@dataclass(frozen=True)
class Shape:
    script: Callable[[int], str]
    target: str


SHAPES = {
    "votes": Shape(votes, "vote.score"),
    "wide": Shape(wide, "t.y"),
    "deep": Shape(deep, "t0.y"),
    "hubs": Shape(lambda rows: shop(rows, skew=5), "sale.returned"),
    "text-keys": Shape(
        lambda rows: shop(rows, key=lambda value: f"md5({value}::VARCHAR)"), "customer.segment"
    ),
    "many-labels": Shape(lambda rows: shop(rows, labels=100), "customer.segment"),
}
