"""Keys that nothing declares. Names propose them, and two queries check them against the values.

Values alone never join two columns of integers: any small numbers lie within some table's ids.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from prmdb.engines.base import Engine, Key, TableInfo
from prmdb.engines.sql import name
from prmdb.schema.naming import Hint, hint, is_key_like, own_key

# The share of a column's distinct values that must be keys. Only a clear name excuses dangling rows.
_REQUIRED = {Hint.TABLE: 0.5, Hint.KEY: 0.8, Hint.QUALIFIED: 0.9, Hint.BARE: 0.9}
_REASONS = {
    Hint.TABLE: "It is named after {target}",
    Hint.KEY: "It has the name of {target}'s key",
    Hint.QUALIFIED: "its name ends with that of {target}",
    Hint.BARE: "It is named after {target}",
    Hint.SHORTENED: "its name shortens that of {target}",
    Hint.ROLE: "It names a role for {target}",
    Hint.NONE: "It is named like a key",
}
_FEWEST_TELLING_VALUES = 5
_CHECKS_PER_QUERY = 100


@dataclass(frozen=True)
class _Proposal:
    table: str
    column: str
    target: str
    key: str
    hint: Hint


def discover(engine: Engine, tables: dict[str, TableInfo], known: list[Key]) -> list[tuple[Key, str]]:
    """The primary keys and references that `known` lacks, each with a sentence of evidence."""
    declared = {key.table.lower(): key.columns for key in known if key.target is None}
    taken = {(key.table.lower(), column.lower()) for key in known if key.target for column in key.columns}
    keys, named = {}, set()
    for table in tables.values():
        spelled = {column.lower(): column for column in table.columns}
        if table.name.lower() in declared:
            columns = declared[table.name.lower()]
            key = spelled.get(columns[0].lower()) if len(columns) == 1 else None
        elif key := own_key(table.name, list(table.columns)):
            named.add(table.name)
        else:
            key = _likeliest_key(table, tables)
        if key and _family(table.columns[key]):
            keys[table.name] = key
    settled = {table for table in keys if table in named or table.lower() in declared}
    proposals = [
        proposal
        for proposal in _propose(tables, keys, settled)
        if (proposal.table.lower(), proposal.column.lower()) not in taken
    ]
    doubtful = (named | {proposal.target for proposal in proposals}) & keys.keys()
    doubtful = {table for table in doubtful if table.lower() not in declared}
    sizes = _unique(engine, tables, {table: keys[table] for table in sorted(doubtful)})
    proposals = [
        proposal for proposal in proposals if proposal.target in sizes or proposal.target not in doubtful
    ]
    references = _confirm(engine, tables, proposals)
    targets = {reference.target for reference, _ in references}
    primaries = [
        (
            Key(table, (keys[table],)),
            f"{'Named like a key' if table in named else 'Referenced by name'}, and unique in {size:,} rows.",
        )
        for table, size in sizes.items()
        if table in named or table in targets
    ]
    return primaries + references


def _key_like(table: TableInfo) -> list[str]:
    return [column for column in table.columns if is_key_like(column)]


def _likeliest_key(table: TableInfo, tables: dict[str, TableInfo]) -> str:
    """The column to take for a key if something turns out to reference it."""
    match _key_like(table):
        case [only] if not any(hint(table.name, only, other, "") == Hint.TABLE for other in tables):
            return only
    return next(iter(table.columns))


def _family(sql_type: str) -> str | None:
    """Types that compare with each other. None for those that make no key."""
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(\d+, ?0\)|DOUBLE", sql_type):
        return "number"
    return sql_type if sql_type in ("VARCHAR", "UUID") else None


def _propose(tables: dict[str, TableInfo], keys: dict[str, str], settled: set[str]) -> list[_Proposal]:
    """`settled` tables have a key that is declared, or named as one."""
    proposals = []
    for table in tables.values():
        for column, sql_type in table.columns.items():
            family = _family(sql_type)
            is_own_key = table.name in settled and keys[table.name] == column
            for target, key in keys.items():
                if family != _family(tables[target].columns[key]) or (target, key) == (table.name, column):
                    continue
                found = hint(table.name, column, target, key)
                is_sure = target in settled or is_key_like(key)
                if (
                    found is None
                    or (is_own_key and found != Hint.TABLE)
                    or (found == Hint.NONE and (family == "number" or target not in settled))
                    or (found == Hint.KEY and family == "number" and not is_key_like(key))
                    or (found > Hint.KEY and family == "number" and not is_sure)
                ):
                    continue
                proposals.append(_Proposal(table.name, column, target, key, found))
    return proposals


def _ask(engine: Engine, queries: list[str]) -> list[tuple[int, ...]]:
    """The one row of counts that each query returns."""
    rows: list[tuple[int, ...]] = []
    for start in range(0, len(queries), _CHECKS_PER_QUERY):
        part = enumerate(queries[start : start + _CHECKS_PER_QUERY], start)
        answer = engine.fetch(
            " UNION ALL ".join(f"SELECT {i} AS i, q.* FROM ({query}) AS q" for i, query in part)
        )
        rows += zip(*(column.to_pylist() for column in answer.columns), strict=True)
    return [row[1:] for row in sorted(rows)]


def _unique(engine: Engine, tables: dict[str, TableInfo], keys: dict[str, str]) -> dict[str, int]:
    """The row count of each table whose supposed key is never NULL and never repeats."""
    queries = [
        f"SELECT count(*) AS n, count(DISTINCT {name(key)}) AS d FROM {tables[table].relation} AS t"
        for table, key in keys.items()
    ]
    counts = zip(keys, _ask(engine, queries), strict=True)
    return {table: rows for table, (rows, distinct) in counts if rows == distinct}


def _inclusion_query(tables: dict[str, TableInfo], proposal: _Proposal) -> str:
    """Counts a column's distinct values, those that are keys, those that are more than digits, and the keys."""
    column, target = name(proposal.column), tables[proposal.target].relation
    return f"""
        SELECT count(c.v) AS n, count(k.v) AS found,
            count(CASE WHEN length(CAST(c.v AS VARCHAR)) > 2 AND TRY_CAST(CAST(c.v AS VARCHAR) AS DOUBLE) IS NULL
                THEN 1 END) AS telling,
            (SELECT count(*) FROM {target} AS t) AS size
        FROM (SELECT DISTINCT {column} AS v FROM {tables[proposal.table].relation} AS t) AS c
        LEFT JOIN (SELECT {name(proposal.key)} AS v FROM {target} AS t) AS k ON c.v = k.v"""


def _confirm(
    engine: Engine, tables: dict[str, TableInfo], proposals: list[_Proposal]
) -> list[tuple[Key, str]]:
    """For each column, the one best proposal that its values bear out."""
    # A column that names a table outright is not matched to another on weaker grounds.
    clear = {(p.table, p.column) for p in proposals if p.hint == Hint.TABLE}
    proposals = [p for p in proposals if p.hint == Hint.TABLE or (p.table, p.column) not in clear]
    passed = defaultdict(list)
    answers = _ask(engine, [_inclusion_query(tables, proposal) for proposal in proposals])
    for proposal, (values, found, telling, size) in zip(proposals, answers, strict=True):
        if found < values * _REQUIRED.get(proposal.hint, 1) or (not values and proposal.hint > Hint.KEY):
            continue
        if proposal.hint == Hint.NONE and telling < _FEWEST_TELLING_VALUES:
            continue
        if (
            proposal.hint == Hint.BARE and not telling and 2 * found < size
        ):  # A position or a count, not an id.
            continue
        passed[proposal.table, proposal.column].append((proposal, values, found, size))
    references: dict[tuple[str, str], tuple[Key, str]] = {}

    def rank(answer: tuple[_Proposal, int, int, int]) -> tuple[int, int, int, int, str]:
        """Where tables share one key, it belongs to the largest, and to an entity rather than a link."""
        proposal, _, found, size = answer
        return proposal.hint, -size, len(_key_like(tables[proposal.target])), -found, proposal.target

    ranked = [sorted(rivals, key=rank) for rivals in passed.values()]
    owners = set()
    for (best, values, found, _), *others in sorted(ranked, key=lambda rivals: rank(rivals[0])):
        is_tied = others and others[0][0].hint == best.hint > Hint.KEY and others[0][2] == found
        if is_tied or (best.hint == Hint.KEY and (best.table, best.column) in owners):
            continue
        owners.add((best.target, best.key))
        share = f"all its {values:,}" if found == values else f"{found:,} of its {values:,}"
        evidence = f"{share} values are in {best.target}.{best.key}" if values else "it is empty"
        reason = _REASONS[best.hint].format(target=best.target)
        key = Key(best.table, (best.column,), best.target, (best.key,))
        references[best.table, best.column] = key, f"{reason}, and {evidence}."
    return [references[column] for column in passed if column in references]
