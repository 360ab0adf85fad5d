"""The loss of maximum-margin matrix factorisation, a baseline in the slides' experiments."""

from prmdb.arrays import Floats, Ints
from prmdb.kernels.jit import kernel


@kernel(reorder=True)
def margin_loss(votes: Ints, left: Floats, right: Floats, cuts: Floats, slopes: tuple[Floats, ...]) -> float:
    """The smooth hinge loss over all thresholds, of Rennie and Srebro (2005). Its gradient is added to `slopes`.

    votes: [votes, 3], as person, movie and label; left, right: [members, rank]; cuts: [people, labels - 1];
    slopes: shaped as left, right and cuts.
    """
    left_slopes, right_slopes, cut_slopes = slopes
    loss = 0.0
    for i in range(len(votes)):
        person, movie, label = votes[i, 0], votes[i, 1], votes[i, 2]
        product, pull = 0.0, 0.0
        for k in range(left.shape[1]):
            product += left[person, k] * right[movie, k]
        for cut in range(cuts.shape[1]):
            sign = 2.0 * (cut >= label) - 1
            shortfall = max(1 - sign * (cuts[person, cut] - product), 0.0)
            slope = min(shortfall, 1.0)
            loss += slope * (shortfall - slope / 2)
            cut_slopes[person, cut] -= sign * slope
            pull += sign * slope
        for k in range(left.shape[1]):
            left_slopes[person, k] += pull * right[movie, k]
            right_slopes[movie, k] += pull * left[person, k]
    return loss
