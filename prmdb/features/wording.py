"""A feature in an analyst's words, such as "mean amount of this account's earlier orders"."""

import re

from prmdb.features.feature import Feature
from prmdb.features.reduction import guarded_hops
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import DAY, Layout
from prmdb.schema.types import id_stem, words

_ADJECTIVES = {"mode": "most common", "sum": "total", "min": "lowest", "max": "highest"}


def describe(layout: Layout, feature: Feature, *, every_label: bool = False) -> str:
    """With `every_label`, a share stands for the shares of all its attribute's labels."""
    rows, subject = _rows(layout, feature), _subject(feature.attribute)
    match feature.aggregate:
        case "label" | "value":
            text = f"{subject} of {rows}" if feature.chain else subject
        case "key":
            text = f"{rows} itself"
        case "age":
            text = f"days since the {subject} of {rows}"
        case "since":
            text = f"days since the last of {rows}"
        case "count":
            text = f"number of {rows}"
        case "bag":
            text = f"which {_plural(subject)} occur in {rows}"
            text += f", and with what {_subject(feature.by)}" if feature.by else ""
        case "share" if every_label:
            text = f"{subject} among {rows}"
        case "share" if feature.attribute:
            text = f"share of {rows} whose {subject} is {feature.attribute.domain.names[feature.label]}"
        case other:
            text = f"{_ADJECTIVES.get(other, other)} {subject} of {rows}"
    return f"recent {text} (half-life {_span(feature.decay.half_life)})" if feature.decay else text


def _rows(layout: Layout, feature: Feature) -> str:
    phrase, many = f"this {_singular(_spoken(feature.table))}", False
    earlier = guarded_hops(layout, feature.table, feature.chain)[-1:]
    for position, slot in enumerate(feature.chain):
        noun = _singular(_spoken(slot.target if slot.inverse else slot.name))
        noun = _plural(noun) if many or slot.many else noun
        if slot.inverse and slot.name != slot.target:
            noun += f" as {_spoken(slot.reference.forward_name)}"
        noun = f"earlier {noun}" if position in earlier else noun
        if many:
            phrase = f"the {noun} of {phrase}"
        else:
            phrase = f"{phrase}'s {noun}" if position or slot.inverse else f"this {noun}"
        many = many or slot.many
    return f"{phrase} where {feature.filter.name}" if feature.filter else phrase


def _subject(attribute: Attribute | None) -> str:
    if attribute is None:
        return ""
    field = attribute.field
    column = _spoken(id_stem(field.column) or field.column)
    if field.reading == "has":
        return f"{field.token} in {column}"
    return f"{field.reading} of {column}" if field.reading in ("month", "weekday", "hour") else column


def _spoken(identifier: str) -> str:
    return " ".join(words(identifier)) or identifier


def _singular(noun: str) -> str:
    return re.sub(r"(?<=[^siu])s$", "", re.sub(r"ies$", "y", noun) if not noun.endswith("vies") else noun)


def _plural(noun: str) -> str:
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search(r"(s|x|ch|sh)$", noun) else "s")


def _span(seconds: float) -> str:
    for unit, length in (("years", 365 * DAY), ("days", DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.2g} seconds"
