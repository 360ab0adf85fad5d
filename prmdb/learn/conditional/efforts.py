"""What each level of effort allows the conditional learner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    chain: int  # slots
    features: int  # offered to a small table; a larger one is offered more
    work: float  # estimated seconds of SQL for chains beyond one slot, on a small database
    rows: int  # learned from; beyond it, a sample
    cells: int  # rows times features held at once
    folds: int  # of a small table
    small: int  # the rows from which one validation split is enough
    linear: int  # features in one ridge fit
    bags: int
    rate: float  # of boosting
    rounds: int
    thorough: bool  # whether to try the costlier aggregates and fits


EFFORTS = {
    "fast": Effort(2, 120, 0.1, 50_000, 4_000_000, 3, 2_000, 50, 3, 0.3, 200, False),
    "balanced": Effort(4, 400, 2.5, 250_000, 24_000_000, 5, 10_000, 120, 6, 0.15, 800, True),
    "best": Effort(4, 800, 30, 2_000_000, 150_000_000, 10, 50_000, 300, 12, 0.08, 3000, True),
}
