"""Each column's role and attributes, from its type and from how often its values occur."""

from collections import Counter
from dataclasses import dataclass
from typing import cast

import numpy as np

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError
from prmdb.schema.attributes import Attribute, Domain, Field, Reading
from prmdb.schema.classes import Class, Layout, Role
from prmdb.schema.tallies import Tally, tally
from prmdb.schema.types import DATES, NUMBERS, family, id_stem

BINS = 8
MAX_ORDINAL = 12
MAX_LABELS = 60
MAX_FLAGS = 32
TARGET_BINS = 16
MAX_TARGET_ORDINAL = 24
MAX_TARGET_LABELS = 1000


@dataclass(frozen=True)
class Column:
    """What a column gives to models. `reason` says why it gives nothing. `known` counts its filled cells."""

    name: str
    role: Role
    attributes: tuple[Attribute, ...] = ()
    reason: str = ""
    known: int = 0


def profile(engine: Engine, layout: Layout, table: str) -> list[Column]:
    """Every column of a class, in order."""
    cls = layout[table]
    settled = {column: found for column in cls.columns if (found := _settled(layout, cls, column))}
    fields = [field for column in cls.columns if column not in settled for field in _fields(cls, column)]
    tallies = dict(zip(fields, tally(engine, layout.relation(table), fields), strict=True))
    return [
        settled.get(column) or _column(engine, cls, {field: tallies[field] for field in _fields(cls, column)})
        for column in cls.columns
    ]


def read_attributes(engine: Engine, layout: Layout, table: str) -> list[Attribute]:
    return [attribute for column in profile(engine, layout, table) for attribute in column.attributes]


def read_target(engine: Engine, layout: Layout, table: str, column: str) -> Attribute:
    """The attribute to predict. Its labels never pool, and its numbers get finer bins."""
    cls, title = layout[table], f"{table}.{column}"
    kind = family(cls.columns[column])
    if cls.roles.get(column) == "ignore":
        raise PrmdbError(f"{title} is both the target and ignored.")
    if cls.key == (column,) or any(column in slot.columns for slot in layout.slots(table)):
        raise PrmdbError(
            f"{title} is a key or a reference, not an attribute. To predict which pairs exist, give the table"
            f" alone as the target; to treat it as labels, state references = {{ {column} = false }}."
        )
    if kind in DATES or kind == "other":
        raise PrmdbError(
            f"{title}: a {cls.columns[column]} cannot be a target. Derive a number from it in a view."
        )
    field = Field(column, cast(Reading, kind))
    (seen,) = tally(engine, layout.relation(table), [field])
    if len(seen.values) < 2:
        held = f"only the label {seen.values[0]!r}" if seen.values else "no known value"
        raise PrmdbError(f"{title} has {held}, so there is nothing to learn.")
    role = _role(cls, field, seen, MAX_TARGET_ORDINAL)
    if role == "numeric":
        bins = int(np.clip(np.sqrt(seen.known) / 3, 4, TARGET_BINS))
        return Attribute(table, field, binned(seen, bins))
    if seen.distinct > MAX_TARGET_LABELS:
        raise PrmdbError(f"{title} has about {seen.distinct:,} labels; the limit is {MAX_TARGET_LABELS:,}.")
    return Attribute(table, field, _labelled(engine, cls, field, seen, role == "ordinal", MAX_TARGET_LABELS))


def _settled(layout: Layout, cls: Class, column: str) -> Column | None:
    """A column that gives nothing, whatever it holds."""
    stated = cls.roles.get(column)
    if stated in ("ignore", "text", "id"):
        return Column(column, stated, reason="as stated")
    if any(column in slot.columns for slot in layout.slots(cls.name) if not slot.inverse):
        return Column(column, "id", reason="a reference")
    if not stated and (cls.key == (column,) or id_stem(column) == ""):
        return Column(column, "id", reason="the key" if cls.key == (column,) else "an id")
    if family(cls.columns[column]) == "other":
        return Column(column, "ignore", reason=f"{cls.columns[column]} is not modelled")
    return None


def _fields(cls: Class, column: str) -> list[Field]:
    kind = family(cls.columns[column])
    if kind not in DATES:
        return [Field(column, cast(Reading, kind))]
    parts: list[Reading] = ["year", "month", "weekday", "hour"]
    return [Field(column, part) for part in parts[: 3 if kind == "date" else 4]]


def _role(cls: Class, field: Field, seen: Tally, max_ordinal: int) -> Role:
    stated = cls.roles.get(field.column) if field.whole else None
    if stated == "numeric" and field.reading not in NUMBERS:
        raise PrmdbError(f"{cls.name}.{field.column}: a numeric role needs numbers. Cast it in a view.")
    if stated in ("nominal", "numeric"):
        return stated
    if field.reading in ("boolean", "text"):
        return "ordinal" if stated else "nominal"
    return "ordinal" if seen.distinct <= (MAX_LABELS if stated else max_ordinal) else "numeric"


def _column(engine: Engine, cls: Class, tallies: dict[Field, Tally]) -> Column:
    field, seen = next(iter(tallies.items()))
    if len(seen.values) < 2:
        return Column(
            field.column, "ignore", reason="constant" if seen.values else "all NULL", known=seen.known
        )
    if field.column not in cls.roles:
        if field.reading == "text" and (flags := _flags(cls, field, seen)):
            return Column(field.column, "nominal", flags, known=seen.known)
        if unusable := _unusable(field, seen):
            return Column(field.column, unusable[0], reason=unusable[1], known=seen.known)
    attributes = []
    for part, counts in tallies.items():
        role = _role(cls, part, counts, MAX_ORDINAL)
        if len(counts.values) > 1:
            is_binned = role == "numeric"
            domain = (
                binned(counts, BINS) if is_binned else _labelled(engine, cls, part, counts, role == "ordinal")
            )
            attributes.append(Attribute(cls.name, part, domain))
    return Column(field.column, _role(cls, field, seen, MAX_ORDINAL), tuple(attributes), known=seen.known)


def _unusable(field: Field, seen: Tally) -> tuple[Role, str] | None:
    """The role of a column whose values do not repeat enough to learn from, and the reason."""
    if seen.known < 20:
        return None
    if field.reading == "text":
        spaces = np.average([str(value).count(" ") for value in seen.values], weights=seen.counts)
        if spaces >= 3 and seen.distinct > max(MAX_LABELS, seen.known // 4):
            return "text", "free text"
        return ("id", "unique per row") if seen.distinct > 0.9 * seen.known else None
    if (
        field.reading == "integer"
        and seen.counts.max() == seen.counts.min()
        and seen.distinct > 0.9 * seen.known
    ):
        is_counter = int(seen.values[-1]) - int(seen.values[0]) < 1.05 * seen.known
        return ("id", "unique per row") if is_counter else None
    return None


def _flags(cls: Class, field: Field, seen: Tally) -> tuple[Attribute, ...]:
    """A flag for each common token, where the values are lists such as `Comedy|Drama`."""
    for separator in ("|", "; ", ";", ", ", ","):
        tokens: Counter[str] = Counter()
        if 10 * sum(separator in str(value) for value in seen.values) < len(seen.values):
            continue
        for value, count in zip(seen.values, seen.counts, strict=True):
            tokens.update(dict.fromkeys(filter(None, str(value).split(separator)), int(count)))
        if len(tokens) < len(seen.values) * (1.5 if separator == "|" else 0.5):
            common = sorted(token for token, count in tokens.most_common(MAX_FLAGS) if count < seen.known)
            yes_or_no = Domain((False, True))
            return tuple(
                Attribute(cls.name, Field(field.column, "has", t, separator), yes_or_no) for t in common
            )
    return ()


def _labelled(
    engine: Engine, cls: Class, field: Field, seen: Tally, ordered: bool, most: int = MAX_LABELS
) -> Domain:
    """Every label, or the most frequent with the rest pooled. An ordered ENUM keeps its declared order."""
    labels, sql_type = seen.values, cls.columns[field.column]
    if len(labels) > most:
        frequent = np.argsort(-seen.counts, kind="stable")[: most - 1]
        return Domain(tuple(labels[i] for i in sorted(frequent)), pooled=True)
    if ordered and sql_type.startswith("ENUM"):
        labels = sorted(labels, key=engine.row(f"SELECT enum_range(CAST(NULL AS {sql_type}))")[0].index)
    return Domain(tuple(labels), ordered)


def binned(seen: Tally, bins: int) -> Domain:
    """Bins of about equal frequency. A value that fills a bin by itself gets one to itself."""
    values, below = np.array(seen.values, dtype=float), np.cumsum(seen.counts) - seen.counts
    share = seen.counts.sum() / bins
    starts = np.flatnonzero(np.diff((below + seen.counts / 2) // share, prepend=-1))
    if len(starts) < 2:
        starts = np.array([0, 1])
    means = np.add.reduceat(values * seen.counts, starts) / np.add.reduceat(seen.counts, starts)
    cuts = tuple(values[starts[1:]].tolist())
    return Domain(tuple(means.tolist()), True, cuts, extent=(float(values[0]), float(values[-1])))
