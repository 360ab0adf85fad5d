"""Point predictions from probabilities, and scores of both against the truth."""

import numpy as np

from prmdb.arrays import Floats, Ints, log_losses
from prmdb.model.fitted import Reliability, Scores
from prmdb.schema.attributes import Domain

_CALIBRATION_BINS = 10


def quantile(probabilities: Floats, level: float) -> Ints:
    """The first code at which each row's cumulative probability reaches `level`."""
    below: Ints = (probabilities.cumsum(axis=1)[:, :-1] < level).sum(axis=1)
    return below


def decide(domain: Domain, probabilities: Floats) -> Ints:
    """The median of ordered labels, and otherwise the most probable one."""
    return quantile(probabilities, 0.5) if domain.ordered else probabilities.argmax(axis=1)


def score(
    domain: Domain, probabilities: Floats, codes: Ints, baseline: Floats, truth: Floats | None = None
) -> Scores:
    """Score predictions beside `baseline`: frequencies, [labels] or [rows, labels], from the training rows.

    `truth` holds a numeric target's own values. Without it, a row's value is that of its code.
    """
    trivial = np.broadcast_to(baseline, probabilities.shape)
    model, reference = (measures(domain, p, codes, truth) for p in (probabilities, trivial))
    reference |= {"auc": 0.5} if "auc" in model else {}  # Folds' frequencies differ, but rank no row.
    return Scores(len(codes), model, reference, reliability(probabilities, codes))


def measures(
    domain: Domain, probabilities: Floats, codes: Ints, truth: Floats | None = None
) -> dict[str, float]:
    curve = reliability(probabilities, codes)
    decided = decide(domain, probabilities)
    found = {
        "log_loss": log_losses(probabilities, codes).mean(),
        "calibration_error": sum(abs(p.predicted - p.observed) * p.rows for p in curve) / len(codes),
    }
    if not domain.cuts:
        found["accuracy"] = np.mean(decided == codes)
    if domain.size == 2 and 0 < codes.sum() < len(codes):
        found["auc"] = auc(probabilities[:, 1], codes == 1)
    if domain.numbers and domain.size > 2:
        numbers = np.array(domain.numbers)
        truth = numbers[codes] if truth is None else truth
        found["mae"] = np.abs(numbers[decided] - truth).mean()
        found["rmse"] = np.hypot.reduce((probabilities @ numbers - truth) / np.sqrt(len(truth)))
    return {measure: float(value) for measure, value in found.items()}


def reliability(probabilities: Floats, codes: Ints) -> tuple[Reliability, ...]:
    """For two labels, of the second one's probability. For more, of the most probable label's."""
    labels = np.ones_like(codes) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    claimed = probabilities[np.arange(len(codes)), labels]
    bins = np.minimum(claimed * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    rows, predicted, observed = (np.bincount(bins, weights) for weights in (None, claimed, labels == codes))
    return tuple(
        Reliability(float(predicted[i] / rows[i]), float(observed[i] / rows[i]), int(rows[i]))
        for i in np.flatnonzero(rows)
    )


def auc(scores: Floats, positive: Ints) -> float:
    """The chance that a positive row outscores a negative one. Ties count half."""
    _, group = np.unique(scores, return_inverse=True)
    positives, negatives = np.bincount(group, positive), np.bincount(group, np.logical_not(positive))
    return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))
