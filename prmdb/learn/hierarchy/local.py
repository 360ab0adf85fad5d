"""One subclass's CPD: choose its terms by least squares, then fit them with its superclass's as the prior."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from prmdb.arrays import Floats, Ints, log_losses, softmax
from prmdb.learn.hierarchy.blocks import Block, Shares, Table, is_about
from prmdb.learn.hierarchy.effects import Residuals, contrasts, frequencies
from prmdb.learn.hierarchy.sample import Study
from prmdb.learn.ridge import Design, fit_ridge, label_basis
from prmdb.model.cpd import AnyTerm
from prmdb.model.linear import KeyTerm
from prmdb.model.table import constant
from prmdb.model.weights import Weights

PENALTY = 4.0
PRIOR_ROWS = 8.0  # how many rows a superclass's label frequencies are worth
_CHOOSING_ROWS = 20_000
_DIRECTIONS = 5  # in which a term may move ordered labels
_MOST_SHARES = 3  # Each is one more way for a cell to reach its children, which inference pays for.
_WORTH_A_KEY = 5.0
_TOO_FEW_TO_TEST = 10.0  # nats: a subclass keeps an inherited parent that would gain it less than this


@dataclass(frozen=True, eq=False)
class Local:
    """A fitted CPD. `strengths` are in nats a row, and `evidence` is the log marginal likelihood of its rows."""

    shares: Floats
    intercept: Floats
    weights: dict[Block, Floats] = field(default_factory=dict)
    strengths: dict[Block, float] = field(default_factory=dict)
    key: KeyTerm | None = None
    key_strength: float = 0.0
    evidence: float = 0.0

    @classmethod
    def flat(cls, study: Study) -> "Local":
        shares = frequencies(study.codes[study.known], study.attribute.domain.size)
        return cls(shares, np.log(shares))

    @classmethod
    def average(cls, several: list["Local"]) -> "Local":
        """The prior of a subclass with several superclasses."""
        blocks, count = dict.fromkeys(block for one in several for block in one.weights), len(several)
        return cls(
            np.mean([one.shares for one in several], axis=0),
            np.mean([one.intercept for one in several], axis=0),
            {
                b: np.sum([one.weights[b] for one in several if b in one.weights], axis=0) / count
                for b in blocks
            },
            {b: sum(one.strengths.get(b, 0) for one in several) / count for b in blocks},
        )

    @property
    def terms(self) -> list[tuple[AnyTerm, float]]:
        """Each term, with its strength."""
        found: list[tuple[AnyTerm, float]] = [(constant(self.intercept), 0.0)]
        found += [(self.key, self.key_strength)] if self.key else []
        return found + [
            (block.term(weights), self.strengths[block]) for block, weights in self.weights.items()
        ]


def spread_out(rows: Ints, most: int) -> Ints:
    """At most `most` of the rows, the same ones each time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def fit_local(
    study: Study, rows: Ints, blocks: list[Block], prior: Local, max_parents: int, keyed: bool
) -> tuple[Local, Floats]:
    """The CPD of `rows`, and the probabilities that it gives them. With `keyed`, it may have a key term."""
    domain, codes = study.attribute.domain, study.codes[rows]
    kept = [
        b
        for b, strength in prior.strengths.items()
        if b in blocks and strength * len(rows) < _TOO_FEW_TO_TEST
    ]
    items, keys = study.sample.keys(study.role.key) if keyed and study.role.key else (None, ())
    strengths = _Choice(study, spread_out(rows, _CHOOSING_ROWS), blocks, items).best(kept, max_parents)
    dense = [block for block in strengths if isinstance(block, Shares)]
    tables = {block: block.cells(rows) for block in strengths if isinstance(block, Table)}

    offset = np.tile(prior.intercept, (len(rows), 1))
    shares = np.bincount(codes, minlength=domain.size) + PRIOR_ROWS * prior.shares
    for block in tables.keys() & prior.weights.keys():
        offset += prior.weights[block][tables[block]]
    chosen: list[Block] = [*dense, *tables]
    indices, widths = list(tables.values()), [block.width for block in chosen]
    penalties, key_gain = np.full(sum(widths), PENALTY), 0.0
    if items is not None and len(rows):
        numbers = contrasts(domain, codes, _DIRECTIONS)[codes]
        key_gain, variance = Residuals(numbers, np.ones_like(numbers)).random_effect(items[rows])
    if items is not None and key_gain > _WORTH_A_KEY:
        used, places = np.unique(items[rows], return_inverse=True)
        indices, widths = [*indices, places], [*widths, len(used)]
        penalties = np.append(penalties, np.full(len(used), 1 / (domain.size * variance.mean())))

    # Imagined rows, one for each label and with no inputs, hold the intercept near the superclass's.
    design = _design(
        [block.inputs(rows) for block in dense], indices, widths[len(dense) :], len(rows), domain.size
    )
    offset = np.vstack([offset, np.tile(np.log(prior.shares), (domain.size, 1))])
    weights = np.append(np.ones(len(rows)), PRIOR_ROWS * prior.shares)
    basis, labels = label_basis(domain, _DIRECTIONS), np.append(codes, range(domain.size))
    ridge = fit_ridge(design, labels, basis, penalties, weights=weights, offset=offset, tolerance=1e-4)

    probabilities = softmax(ridge.scores(design) + offset)[: len(rows)]
    parts = np.split(ridge.weights, np.cumsum(widths))
    fitted = {block: part + prior.weights.get(block, 0) for block, part in zip(chosen, parts, strict=False)}
    key = None
    if study.role.key and len(widths) > len(fitted):
        named = used < len(keys)
        key = KeyTerm(study.role.key, Weights(parts[-2][named], keys.take(used[named])))  # type: ignore[union-attr]
    # Laplace's approximation. A table's cells share one degree of freedom with the intercept.
    occam = np.log1p(design.squares(weights) / domain.size / penalties)
    freedom = sum(part.sum() - part.max() for part in np.split(occam, np.cumsum(widths))[:-1]) * len(basis)
    freedom += (domain.size - 1) * np.log1p(len(rows) / PRIOR_ROWS)
    shrinkage = penalties @ np.square(ridge.coefficients).sum(axis=1)
    evidence = -log_losses(probabilities, codes).sum() - (freedom + shrinkage) / 2
    intercept, key_strength = prior.intercept + ridge.intercept, key_gain / max(len(rows), 1)
    strengths |= {block: prior.strengths[block] for block in kept}
    return Local(
        shares / shares.sum(), intercept, fitted, strengths, key, key_strength, evidence
    ), probabilities


def _design(dense: list[Floats], indices: list[Ints], widths: list[int], rows: int, blank: int) -> Design:
    """Dense inputs, then an indicator for each of `indices`, and after the rows `blank` more with no inputs."""
    numbers = np.pad(np.hstack([np.empty((rows, 0), np.float32), *dense]), ((0, blank), (0, 0)))
    if not indices:
        return Design(numbers)
    columns = (np.column_stack(indices) + np.cumsum([0, *widths[:-1]])).ravel()
    starts = np.minimum(np.arange(rows + blank + 1), rows) * len(indices)
    ones = np.ones(len(columns), np.float32)
    return Design(numbers, sparse.csr_array((ones, columns, starts), (rows + blank, sum(widths))))


class _Choice:
    """Bayesian linear regression of the labels' contrasts, from which any set of blocks is scored in one solve."""

    def __init__(self, study: Study, rows: Ints, blocks: list[Block], items: Ints | None) -> None:
        codes, self._rows = study.codes[rows], max(len(rows), 1)
        numbers = contrasts(study.attribute.domain, codes, 2)[codes]
        inputs = np.hstack([*(block.inputs(rows) for block in blocks), numbers], dtype=np.float32)
        inputs -= inputs.sum(axis=0) / self._rows
        gram, count = (inputs.T @ inputs).astype(np.float64), numbers.shape[1]
        self._gram = gram[:-count, :-count] / PENALTY
        self._products = gram[:-count, -count:] / np.sqrt(PENALTY)
        self._squares = np.diag(gram)[-count:] + 1
        ends = np.cumsum([block.width for block in blocks], dtype=int)
        self._columns = {
            block: np.arange(end - block.width, end) for block, end in zip(blocks, ends, strict=True)
        }
        self._costs = dict.fromkeys(blocks, float(np.log(len(blocks) + 1)))
        if items is not None and len(rows):
            # The rows of one referenced row are alike, so its attributes gain that much more by chance.
            variance = Residuals(numbers, np.ones_like(numbers)).random_effect(items[rows])[1]
            chance = variance.sum() * np.square(np.bincount(items[rows])).sum() / len(rows)
            for block in blocks:
                if is_about(block, study.role.chain[:1]):
                    self._costs[block] += chance * (block.width - 1) / 2

    def fit(self, blocks: list[Block]) -> tuple[float, float]:
        """The log likelihood that the blocks gain, and that less their cost."""
        if not blocks:
            return 0.0, 0.0
        columns = np.concatenate([self._columns[block] for block in blocks])
        gram, products = self._gram[np.ix_(columns, columns)] + np.eye(len(columns)), self._products[columns]
        explained = (products * np.linalg.solve(gram, products)).sum(axis=0) / self._squares
        gain = -self._rows / 2 * np.log1p(-np.minimum(explained, 0.999)).sum()
        cost = len(explained) / 2 * np.linalg.slogdet(gram)[1] + sum(self._costs[block] for block in blocks)
        return float(gain), float(gain - cost)

    def best(self, kept: list[Block], max_parents: int) -> dict[Block, float]:
        """Add blocks to `kept` while the score rises. Returns each one's strength."""
        chosen, left = list(kept), [block for block in self._columns if block not in kept]
        while True:
            axes = {axis for block in chosen if isinstance(block, Table) for axis in block.axes}
            has_room = sum(isinstance(block, Shares) for block in chosen) < min(_MOST_SHARES, max_parents)
            left = [
                b
                for b in left
                if (has_room if isinstance(b, Shares) else len(axes | {*b.axes}) <= max_parents)
            ]
            base = self.fit(chosen)[1]
            gains = {block: self.fit([*chosen, block])[1] - base for block in left}
            left = sorted((block for block in left if gains[block] > 0), key=lambda block: -gains[block])
            if not left:
                break
            chosen.append(left.pop(0))
        for block in chosen[len(kept) :]:
            if self.fit(others := [one for one in chosen if one is not block])[1] > self.fit(chosen)[1]:
                chosen = others
        whole = self.fit(chosen)[0]
        return {
            b: (whole - self.fit([one for one in chosen if one is not b])[0]) / self._rows for b in chosen
        }
