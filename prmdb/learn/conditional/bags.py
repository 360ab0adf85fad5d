"""Sparse linear terms: a weight for each row that a reference names, or for each item in a bag."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from prmdb.features.batch import Bag, Batch
from prmdb.features.feature import Feature
from prmdb.learn.conditional.part import Part
from prmdb.learn.conditional.path import Chosen, Path
from prmdb.learn.conditional.sample import Sample
from prmdb.learn.ridge import Design
from prmdb.model.cpd import AnyTerm
from prmdb.model.linear import BagTerm, KeyTerm
from prmdb.model.table import constant
from prmdb.model.weights import Weights
from prmdb.settings.common import Deadline


def bag_parts(
    sample: Sample, batch: Batch, features: list[Feature], required: bool, thorough: bool, deadline: Deadline
) -> list[Part]:
    """Fit some keys or bags together. There is no part if no item occurs twice."""
    blocks = {feature: _block(batch, feature) for feature in features}
    blocks = {feature: block for feature, block in blocks.items() if len(block[1])}
    if not blocks:
        return []
    design = Design(
        np.zeros((batch.size, 0), np.float32), sparse.hstack([b[0] for b in blocks.values()], format="csr")
    )
    count = len(sample.splits)
    path = Path(
        sample, [design] * count, [np.ones(sum(len(items) for _, items in blocks.values()))] * count, deadline
    )

    def terms(fit, chosen: Chosen) -> list[list[AnyTerm]]:  # type: ignore[no-untyped-def]
        found = []
        for ridge in path.kept(fit, chosen).values():
            weights, position = ridge.weights, 0
            own: list[AnyTerm] = [constant(ridge.intercept)]
            for feature, (_, items) in blocks.items():
                kind = KeyTerm if feature.aggregate == "key" else BagTerm
                own.append(
                    kind(feature, Weights(weights[position : (position := position + len(items))], items))
                )
            found.append(own)
        return found

    plain = path.search(path.plain, 30.0 if features[0].aggregate == "key" else 3.0)
    parts = [Part(plain.held_out, partial(terms, path.plain, plain), True, 0.25 * required)]
    if thorough and design.inputs[2].size < 20_000 and plain.loss < sample.losses(sample.baseline).mean():
        few = path.search(path.sparse, 1.0, 2.0)
        parts.append(Part(few.held_out, partial(terms, path.sparse, few), True))
    return parts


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
    entries = (bag.weights(batch.size)[kept].astype(np.float32), (bag.rows[kept], columns[codes][kept]))
    return sparse.csr_array(entries, (batch.size, len(order))), encoded.dictionary.take(order)
