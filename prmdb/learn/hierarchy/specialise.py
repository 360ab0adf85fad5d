"""Give an attribute a CPD for each subclass of a hierarchy, where that scores better than the one it has."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from prmdb.arrays import Floats
from prmdb.features.feature import Filter
from prmdb.kernels.pool import run_parallel
from prmdb.learn.hierarchy.blocks import MOST_PEER_LABELS, Block, Peers, is_about, parent_tables
from prmdb.learn.hierarchy.effects import Residuals, contrasts, frequencies
from prmdb.learn.hierarchy.local import Local, fit_local, spread_out
from prmdb.learn.hierarchy.order import Sequence
from prmdb.learn.hierarchy.sample import Study
from prmdb.model.cpd import CPD
from prmdb.model.fitted import Edge
from prmdb.model.hierarchy import Hierarchy
from prmdb.progress import progress
from prmdb.settings.common import Deadline
from prmdb.settings.hierarchy import HPRMSettings

_SUPERCLASS_ROWS = 10_000  # A superclass's CPD is only a prior, so a sample will do.
_WORTH_A_CPD = 2.0  # nats
_DIRICHLET_STRENGTHS = 4.0 ** np.arange(-1, 5)


@dataclass(frozen=True)
class Specialised:
    """An attribute's CPDs, in an order in which each depends on earlier ones only, and the nats a row they gain."""

    cpds: list[CPD]
    edges: list[Edge]
    gain: float


def residuals(study: Study, settings: HPRMSettings) -> tuple[Residuals, float]:
    """What the known rows leave unexplained when each present parent, and the referenced row, has one effect.

    Returns also the nats a row that the referenced row gains.
    """
    blocks, keyed = parent_tables(study, list(study.plain)), settings.cpds == "sums"
    root, probabilities = fit_local(
        study, study.known, blocks, Local.flat(study), settings.max_parents, keyed
    )
    codes = study.codes[study.known]
    found = Residuals.of(probabilities, codes, contrasts(study.attribute.domain, codes, 1))
    return found, root.key_strength if root.key else 0.0


def specialise(
    study: Study,
    hierarchy: Hierarchy,
    order: list[int],
    plain: CPD,
    settings: HPRMSettings,
    deadline: Deadline,
) -> Specialised:
    """A subclass that gains nothing from a CPD of its own keeps the `plain` one, as do those that time runs out for."""
    feature = study.role.subclass(hierarchy.indicator)
    subclasses, sums = study.sample.codes(feature), settings.cpds == "sums"
    # A key term says all that an aggregate over the referenced row would, and costs inference nothing.
    covered = study.role.chain[:1] if sums and study.role.key else None
    parents = [axis for axis in study.parents if axis.feature.forward or axis.feature.chain[:1] != covered]
    tables = parent_tables(study, parents, tuple(axis for axis in study.plain if axis in parents))
    has_peers = study.role.peers is not None and study.attribute.domain.size <= MOST_PEER_LABELS
    peers = Peers(study, subclasses, len(order)) if has_peers else None
    priors, baseline = _Priors(study, hierarchy, tables, settings), _plain_evidence(study)
    if sums and study.role.key:
        study.sample.keys(study.role.key)  # Fetched now, since the threads below may not share a connection.
    # No new row can join a subclass that lists its keys, so there the key term leaves their attributes nothing to say.
    key = study.items.field if sums and study.items and len(study.role.chain) == 1 else None
    cases = enumerate(hierarchy.indicator.cases)
    listed = {
        code for code, case in cases if any((test.field, test.operator) == (key, "in") for test in case)
    }

    def fit(position: int) -> tuple[Local | None, float]:
        if deadline.passed:
            return None, 0.0
        code, title = order[position], hierarchy.basic[order[position]]
        visible = order if study.sample.timed else order[:position]
        filters = [Filter(feature, codes, name) for codes, name in _sets(hierarchy, visible, title).items()]
        blocks = [table for table in tables if not (code in listed and is_about(table, study.role.chain))]
        blocks += [peers.block(chosen, sums) for chosen in filters if peers]
        inside = subclasses[study.known] == code
        local, _ = fit_local(study, study.known[inside], blocks, priors.of(title), settings.max_parents, sums)
        gain = local.evidence - baseline[inside].sum()
        bar.update()
        return (local, gain) if gain > _WORTH_A_CPD else (None, 0.0)

    with progress(f"Subclasses of {study.attribute.name}", len(order), "subclass") as bar:
        found = run_parallel(fit, range(len(order)), settings.workers)
    cpds, edges = [], []
    if rest := tuple(sorted(code for code, (local, _) in zip(order, found, strict=True) if local is None)):
        cpds.append(CPD(study.attribute, plain.terms, Filter(feature, rest)))
    for code, (local, _) in zip(order, found, strict=True):
        if local is not None:
            terms, strengths = zip(*local.terms, strict=True)
            cpds.append(CPD(study.attribute, terms, Filter(feature, (code,))))
            edges += [
                Edge(t.name, cpds[-1].name, round(s, 6))
                for t, s in zip(terms, strengths, strict=True)
                if t.features
            ]
    return Specialised(cpds, edges, sum(gain for _, gain in found) / len(study.known))


def subclass_order(study: Study, hierarchy: Hierarchy, found: Residuals) -> list[int]:
    subclasses = study.sample.codes(study.role.subclass(hierarchy.indicator))[study.known]
    return Sequence(found, study.sample.groups[study.known]).order(subclasses, len(hierarchy.basic))


def _sets(hierarchy: Hierarchy, visible: list[int], title: str) -> dict[tuple[int, ...], str]:
    """The sets of peers that a subclass may depend on, with their names: each subclass, and unions of them."""
    found: dict[tuple[int, ...], str] = {(code,): "" for code in visible}
    for superclass in hierarchy.superclasses:
        whole = hierarchy.codes(superclass)
        codes = tuple(code for code in whole if code in visible)
        found.setdefault(codes, f"any {superclass}" + (f" before {title}" if codes != whole else ""))
    found.setdefault(
        tuple(sorted(visible)), f"before {title}" if len(visible) < len(hierarchy.basic) else "any"
    )
    return {codes: name for codes, name in found.items() if codes}


class _Priors:
    """The CPDs of the whole class and of each superclass, each with the ones above it as its own prior."""

    def __init__(
        self, study: Study, hierarchy: Hierarchy, tables: list[Block], settings: HPRMSettings
    ) -> None:
        subclasses = study.sample.codes(study.role.subclass(hierarchy.indicator))[study.known]

        def fit(codes: tuple[int, ...], prior: Local) -> Local:
            rows = spread_out(study.known[np.isin(subclasses, codes)], _SUPERCLASS_ROWS)
            return fit_local(study, rows, tables, prior, settings.max_parents, False)[0]

        self._is_a, self._fitted = hierarchy.is_a, dict[str, Local]()
        self._root = fit(tuple(range(len(hierarchy.basic))), Local.flat(study))
        for superclass in hierarchy.superclasses:
            self._fitted[superclass] = fit(hierarchy.codes(superclass), self.of(superclass))

    def of(self, subclass: str) -> Local:
        names = [subclass] if subclass in self._fitted else self._is_a.get(subclass, ())
        return Local.average([self._fitted[name] for name in names] or [self._root])


def _plain_evidence(study: Study) -> Floats:
    """Each known row's part in the Bayesian score of one table over the attribute's present parents."""
    codes, labels = study.codes[study.known], study.attribute.domain.size
    cells = np.zeros(len(codes), np.int64)
    for axis, digits in zip(study.plain, study.sample.digits(study.plain), strict=True):
        cells = cells * axis.radix + digits[study.known]
        cells = (np.bincount(cells).astype(bool).cumsum() - 1)[cells]
    counts = np.bincount(cells * labels + codes, minlength=(cells.max() + 1) * labels).reshape(-1, labels)
    sizes, shares = counts.sum(axis=1), frequencies(codes, labels)

    def evidence(strength: float) -> Floats:
        by_label = (gammaln(counts + strength * shares) - gammaln(strength * shares)).sum(axis=1)
        return by_label + gammaln(strength) - gammaln(sizes + strength)  # type: ignore[no-any-return]

    best = max(map(evidence, _DIRICHLET_STRENGTHS), key=np.sum)
    logs = np.log(counts[cells, codes] / sizes[cells])
    return logs + ((best - np.bincount(cells, logs)) / sizes)[cells]  # type: ignore[no-any-return]
