"""A class's features as small digits in a temporary table, computed once however many counts are taken."""

from dataclasses import replace

from prmdb.engines.base import Engine
from prmdb.engines.sql import drawn, names
from prmdb.features.batch import in_queries, select_features
from prmdb.features.counts import Counts, count_digits
from prmdb.features.feature import Feature
from prmdb.features.query import Roots
from prmdb.features.rows import select_rows
from prmdb.model.table import Axis
from prmdb.schema.attributes import Field
from prmdb.schema.classes import Layout
from prmdb.schema.profile import binned
from prmdb.schema.tallies import tally

_COUNT_BINS = 5


def count_features(
    engine: Engine, layout: Layout, table: str, features: list[Feature], share: float = 1.0
) -> tuple[list[Axis], Counts]:
    """An axis for each feature, and their joint counts in about this share of the class's rows."""
    with engine.scope():
        values = _values(engine, layout, table, features, share, reused=False)
        numbers = [position for position, feature in enumerate(features) if not feature.levels]
        tallies = tally(engine, values, [Field(f"f{position}", "real") for position in numbers])
        cuts = {
            p: binned(seen, _COUNT_BINS).cuts
            for p, seen in zip(numbers, tallies, strict=True)
            if len(seen.values) > 1
        }
        axes = [Axis(feature, cuts.get(position, ())) for position, feature in enumerate(features)]
        return axes, count_digits(engine, values, [axis.sql(f"f{p}") for p, axis in enumerate(axes)])


def count_families(
    engine: Engine, layout: Layout, table: str, families: list[tuple[Axis, ...]]
) -> list[Counts]:
    """Each family's counts in all the class's rows. Their size does not grow with the rows."""
    with engine.scope():
        features = list(dict.fromkeys(axis.feature for family in families for axis in family))
        values = _values(engine, layout, table, features, 1.0, reused=True)
        columns = [[axis.sql(f"f{features.index(axis.feature)}") for axis in family] for family in families]
        return [count_digits(engine, values, some) for some in columns]


def _values(
    engine: Engine, layout: Layout, table: str, features: list[Feature], share: float, reused: bool
) -> str:
    rows, cls = layout.relation(table), layout[table]
    if share < 1:  # By key where there is one, so that the sample does not depend on the order of rows.
        numbered = rows if cls.key else f"(SELECT *, row_number() OVER () AS _prm_row FROM {rows} AS t)"
        rows = f"(SELECT * FROM {numbered} AS t WHERE {drawn(names(cls.key) or '_prm_row', share)})"
    if len(queries := in_queries(features)) == 1:
        query = select_features(layout, Roots(table, rows, now=False), features, [], "SMALLINT")
        is_direct = not reused and all(feature.levels for feature in features)
        return f"({query})" if is_direct else engine.temporary(query)
    # Planning one query over very many chains takes far longer than running it in parts.
    roots = replace(select_rows(engine, layout.with_relation(table, rows), table), now=False).roots
    columns, joins = [], []
    for part, some in enumerate(queries):
        found = engine.temporary(select_features(layout, roots, some, ["r._prm_row"], "SMALLINT"))
        joins.append(
            f"JOIN {found} AS p{part} ON p{part}._prm_row = p0._prm_row" if part else f"{found} AS p0"
        )
        columns += [f"p{part}.f{i} AS f{features.index(feature)}" for i, feature in enumerate(some)]
    return engine.temporary(f"SELECT {', '.join(columns)} FROM {' '.join(joins)}")
