"""Sparse linear terms: a weight for each row that a reference names, or for each item in a bag."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from prmdb.features.batch import Bag, Batch
from prmdb.features.feature import Feature
from prmdb.learn.conditional.linear import LinearFits
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.path import Path
from prmdb.learn.conditional.sample import Sample
from prmdb.learn.ridge import Design, Ridge
from prmdb.model.cpd import AnyTerm
from prmdb.model.linear import BagTerm, KeyTerm
from prmdb.model.table import constant
from prmdb.model.weights import Weights
from prmdb.settings.common import Deadline

_FEW_ENTRIES = 20_000


class BagFits:
    """Ridge fits of some keys or bags together. An item gets a weight if at least two rows have it."""

    def __init__(self, sample: Sample, batch: Batch, features: list[Feature], deadline: Deadline) -> None:
        blocks = {feature: _block(batch, feature) for feature in features}
        self.items = {feature: items for feature, (_, items) in blocks.items() if len(items)}
        self.matrix = sparse.hstack([matrix for matrix, _ in blocks.values()], format="csr")
        design, count = Design(np.zeros((batch.size, 0), np.float32), self.matrix), len(sample.splits)
        self.path = Path(sample, [design] * count, [np.ones(self.matrix.shape[1])] * count, deadline)
        self.plain = self.path.search(self.path.plain, 30.0 if features[0].aggregate == "key" else 3.0)

    def parts(self, required: bool, with_sparse: bool) -> list[Part]:
        path, sample = self.path, self.path.sample
        if not self.items:
            return []
        parts = [path.part(path.plain, self.plain, self._terms, memorises=True, least=0.25 * required)]
        if with_sparse and self.matrix.nnz < _FEW_ENTRIES and self.plain.loss < sample.loss(sample.baseline):
            parts.append(
                path.part(path.sparse, path.search(path.sparse, 1.0, 2.0), self._terms, memorises=True)
            )
        return parts

    def beside(self, dense: LinearFits) -> Part:
        """One fit of these and the dense features, which shares out what both tell better than a blend can."""
        own = np.full(self.matrix.shape[1], self.plain.strength)
        designs = [
            Design(d.dense, sparse.hstack([d.bags, self.matrix], format="csr")) for d in dense.path.designs
        ]
        penalties = [np.append(dense.plain.strength * some, own) for some in dense.path.penalties]
        path = Path(self.path.sample, designs, penalties, self.path.deadline)

        def terms(number: int, fit: Ridge) -> list[AnyTerm]:
            return [*dense.columns[number].terms(fit), *self._terms(number, fit)[1:]]

        return path.part(path.plain, path.tried(path.plain, 1.0, {}), terms)

    def _terms(self, _: int, fit: Ridge) -> list[AnyTerm]:
        """The items' weights are the last of the fit."""
        weights, position = fit.weights[-self.matrix.shape[1] :], 0
        terms: list[AnyTerm] = [constant(fit.intercept)]
        for feature, items in self.items.items():
            own = Weights(weights[position : (position := position + len(items))], items)
            terms.append((KeyTerm if feature.aggregate == "key" else BagTerm)(feature, own))
        return terms


def _block(batch: Batch, feature: Feature) -> tuple[sparse.csr_array, pa.Array]:
    """A column for each item that at least two rows have, in the items' order."""
    if feature in batch.keys:
        known = batch.keys[feature].is_valid().to_numpy(zero_copy_only=False)
        bag = Bag(np.flatnonzero(known), batch.keys[feature].drop_null(), np.ones(known.sum()))
    else:
        bag = batch.bags[feature]
    encoded = bag.items.dictionary_encode()
    codes, order = encoded.indices.to_numpy(), pc.sort_indices(encoded.dictionary).to_numpy()
    order = order[np.bincount(codes, minlength=len(order))[order] > 1]
    columns = np.full(len(encoded.dictionary), -1, np.int32)
    columns[order] = np.arange(len(order))
    kept = columns[codes] >= 0
    entries = (bag.weights[kept].astype(np.float32), (bag.rows[kept], columns[codes][kept]))
    return sparse.csr_array(entries, (batch.size, len(order))), encoded.dictionary.take(order)
