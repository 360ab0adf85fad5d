"""Ridge fits against scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from prmdb.arrays import softmax
from prmdb.learn.ridge import Design, fit_ridge, label_basis
from prmdb.schema.attributes import Domain


@pytest.mark.parametrize("labels", [3, 5, 12])
def test_probabilities_equal_those_of_logistic_regression(labels, monkeypatch):
    monkeypatch.setattr("prmdb.learn.ridge._WORK_PER_CALL", 1)  # The history must outlast each call.
    random = np.random.default_rng(labels)
    dense = random.normal(size=(800, 4))
    bags = sparse.random_array((800, 30), density=0.1, format="csr", rng=random)
    inputs, weights = np.hstack([dense, bags.toarray()]), random.random(800)
    codes = (inputs @ random.normal(size=(34, labels)) + random.gumbel(size=(800, labels))).argmax(axis=1)
    design = Design(dense, bags)
    fit = fit_ridge(
        design, codes, label_basis(Domain(tuple(range(labels)))), 2.0, weights=weights, tolerance=1e-10
    )
    oracle = LogisticRegression(C=0.5, tol=1e-8, max_iter=1000).fit(inputs, codes, weights)
    np.testing.assert_allclose(softmax(fit.scores(design)), oracle.predict_proba(inputs), atol=2e-3)
