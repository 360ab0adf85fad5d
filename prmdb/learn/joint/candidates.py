"""Which attributes get a CPD, and which features may be their parents."""

from collections.abc import Iterator

from prmdb.features.chains import is_earlier, is_visible
from prmdb.features.feature import Feature
from prmdb.features.reduction import guarded_hops
from prmdb.learn.columns import Profiles
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Chain, Layout

_MOST_AGGREGATED_LABELS = 24


def is_child(layout: Layout, attribute: Attribute) -> bool:
    """Keys, times and other dates are the fixed skeleton."""
    cls = layout[attribute.table]
    is_time = cls.time is not None and not cls.time.chain and cls.time.column == attribute.column
    is_date = not attribute.field.whole and attribute.field.reading != "has"
    return not (is_time or is_date or attribute.column in cls.key)


def chain_features(profiles: Profiles, table: str, chain: Chain) -> Iterator[Feature]:
    """The paper's aggregates of each attribute at a chain's end."""
    layout = profiles.layout
    if chain and chain[-1].inverse:
        yield Feature(table, chain, aggregate="count")
    for attribute in profiles.attributes(chain[-1].target if chain else table):
        if not (is_visible(layout, table, chain, attribute) or (not chain and is_child(layout, attribute))):
            continue
        if not any(slot.many for slot in chain):
            yield Feature(table, chain, attribute)
        elif attribute.domain.size <= _MOST_AGGREGATED_LABELS and is_child(layout, attribute):
            if attribute.domain.ordered and attribute.domain.size > 2:
                yield Feature(table, chain, attribute, "median")
            if not attribute.domain.cuts or attribute.domain.size == 2:  # The fullest bin says little.
                yield Feature(table, chain, attribute, "mode")


def may_depend(layout: Layout, target: Attribute | None, child: Attribute, parent: Feature) -> bool:
    """Whether an edge is free of leaks. Evidence flows both ways along one, so a child can leak as a parent can."""

    def is_outcome(attribute: Attribute | None) -> bool:
        return bool(
            attribute and attribute != target and attribute.column in layout[attribute.table].outcomes
        )

    earlier = is_earlier(layout, child.table, parent.chain)
    if parent.attribute == child:
        return earlier
    if is_outcome(child) != is_outcome(parent.attribute) and not earlier:
        return parent.attribute is None or not is_child(layout, parent.attribute)
    if target and parent.attribute == target and parent.chain:  # The child's row may come after the target's.
        way_back = tuple(slot.reverse for slot in reversed(parent.chain))
        return not guarded_hops(layout, target.table, way_back)
    return True
