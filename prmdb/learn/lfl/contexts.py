"""Side information of the dyad itself: its own attributes, and the periods in which its members acted."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints
from prmdb.features.batch import Batch
from prmdb.features.feature import Feature, own
from prmdb.learn.lfl.dyads import Context
from prmdb.model.latent import NO_PERIOD, PeriodTerm, period_numbers
from prmdb.model.table import Axis, TableTerm
from prmdb.model.weights import Weights
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.classes import DAY, Class
from prmdb.values import replace

PERIODS = (30 * DAY, DAY, 600, 1)
MOST_PERIODS = 0.7  # for each dyad
MOST_MEMBERS = 2**24  # A member's place is stored as a 32-bit float.


@dataclass(frozen=True, eq=False)
class Source:
    """Where a context comes from: its term, still without weights, and a row that has each of its codes."""

    context: Context
    blank: TableTerm | PeriodTerm
    examples: Batch

    def term(self, weights: Floats) -> TableTerm | PeriodTerm:
        return replace(self.blank, weights=Weights(weights, self.blank.weights.keys))


def attribute_source(attribute: Attribute) -> Source:
    """Code 0 is unknown, as in a table term."""
    feature, codes = own(attribute), attribute.domain.size + 1
    examples = Batch(codes, {feature: np.array([np.nan, *range(codes - 1)])})
    return Source(Context(codes), TableTerm((Axis(feature),), Weights(np.zeros((codes, 0)))), examples)


def is_informative(counts: Ints) -> bool:
    """Whether a table of counts [codes, labels] is clearly further from independence than chance puts it."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return bool(((counts - expected) ** 2 / expected).sum() > freedom + 4 * (2 * freedom) ** 0.5 + 2)


def time_feature(cls: Class) -> tuple[Feature, float] | None:
    """A class's time as a number, and the seconds in each unit of it."""
    if cls.time is None or cls.time.unit == "year":
        return None
    dated = cls.time.unit in ("date", "timestamp")
    table = cls.time.chain[-1].target if cls.time.chain else cls.name
    attribute = Attribute(
        table, Field(cls.time.column, "days" if dated else "real"), Domain((0,), ordered=True)
    )
    return Feature(cls.name, cls.time.chain, attribute, "value"), float(DAY if dated else 1)


def period_sources(
    key: Feature, keys: pa.Array, members: Ints, time: tuple[Feature, float], times: Floats, dyads: int
) -> list[tuple[Source, Ints]]:
    """Each length of period that splits members' dyads further, but not into singles, with the dyads' codes.

    `members` and `times` are those of all the `dyads`, or of one in each period.
    """
    feature, unit = time
    if len(keys) > MOST_MEMBERS or np.isnan(times).all():
        return []
    order = np.lexsort((times, members))
    members, times = members[order].astype(np.int64), times[order]
    places = Weights(np.arange(len(keys))[:, None], keys)
    coarser = int(np.count_nonzero(np.diff(members))) + 1
    found: list[tuple[Source, Ints]] = []
    for seconds in PERIODS:
        periods = period_numbers(times, unit, seconds)
        known = periods != NO_PERIOD
        first = int(periods[known].min(initial=2**52))
        count = int(periods.max()) - first + 1
        if not 0 < count < 2**37:
            continue
        ids = _period_ids(members, periods, first, count)
        begins = np.diff(ids, prepend=-1) != 0
        if not 1.3 * coarser < begins.sum() < MOST_PERIODS * dyads:
            continue
        coarser, codes = int(begins.sum()), np.empty(len(ids), np.int32)
        codes[order] = np.cumsum(begins) - 1
        blank = PeriodTerm(
            key, feature, unit, seconds, first, count, places, Weights(np.zeros((coarser, 0)), ids[begins])
        )
        examples = Batch(coarser, {feature: times[begins]}, {key: keys.take(members[begins])})
        found.append((Source(Context(coarser, owned=True), blank, examples), codes))
    return found


def period_codes(term: PeriodTerm, members: Ints, times: Floats) -> Ints:
    """The codes of some of the dyads that a source was made for."""
    periods = period_numbers(times, term.unit, term.seconds)
    return term.weights.find(_period_ids(members.astype(np.int64), periods, term.first, term.count))


def _period_ids(members: Ints, periods: Ints, first: int, count: int) -> Ints:
    """A member's dyads of unknown time share a code, under a key that no row can ask for."""
    return np.where(periods != NO_PERIOD, members * count + periods - first, -2 - members)
