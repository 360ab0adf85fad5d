"""Where nothing that is known in time predicts the target, no model may claim that something does."""

import numpy as np
import pytest

import prmdb
from tests.tables import database, days

SIZE = 2400


def shuffled_groups(random):
    """Groups of every size, each with attributes that tell it from the others."""
    sizes = np.repeat([1, 2, 3, 5, 16, 50, 400], [300, 150, 100, 60, 25, 8, 1])
    group = np.repeat(np.arange(len(sizes)), sizes)
    return database(
        team={
            "team_id": np.arange(len(sizes)),
            "a": random.normal(size=len(sizes)),
            "b": random.normal(size=len(sizes)),
        },
        t={"t_id": np.arange(SIZE), "team_id": group, "y": random.random(SIZE) < 0.4},
    )


def later_rows(random):
    y, day = random.random(SIZE) < 0.4, random.integers(1000, size=SIZE)
    return database(
        t={"t_id": np.arange(SIZE), "date": days(day), "y": y},
        reminder={"t_id": np.arange(SIZE), "date": days(day + random.integers(30, size=SIZE)), "angry": y},
    )


def same_instant(random):
    """The rows of one basket share their date and their label."""
    basket = np.arange(SIZE) // 4
    y, day = random.random(SIZE // 4) < 0.4, random.integers(1000, size=SIZE // 4)
    return database(
        t={"t_id": np.arange(SIZE), "basket_id": basket, "date": days(day[basket]), "y": y[basket]}
    )


def outcome(random):
    y, is_open = random.random(SIZE) < 0.4, np.arange(SIZE) < 30
    refund = np.ma.array(y + random.random(SIZE), mask=is_open)
    return database(
        t={
            "t_id": np.arange(SIZE),
            "x": random.normal(size=SIZE),
            "refund": refund,
            "y": np.ma.array(y, mask=is_open),
        }
    )


def future_date(random):
    y, day = random.random(SIZE) < 0.4, random.integers(1000, size=SIZE)
    return database(
        t={"t_id": np.arange(SIZE), "ordered": days(day), "delivered": days(day + 2 + 200 * y), "y": y}
    )


@pytest.mark.parametrize("kind", ["auto", "prm"])
@pytest.mark.parametrize("make", [shuffled_groups, later_rows, same_instant, outcome, future_date])
def test_held_out_log_loss_is_the_baselines(make, kind):
    con = make(np.random.default_rng(0))
    scores = prmdb.evaluate(con, "t.y", kind=kind, folds=2)
    assert 0.997 <= scores["log_loss"] / scores.baseline["log_loss"] <= 1.02
    if claimed := prmdb.fit(con, "t.y", kind=kind).summary.held_out:
        assert claimed["log_loss"] >= 0.997 * claimed.baseline["log_loss"]


def test_an_outcome_is_named_as_left_out():
    assert "afterwards" in prmdb.fit(outcome(np.random.default_rng(0)), "t.y").summary.left_out["t.refund"]


def test_a_feature_that_gives_the_target_away_is_named():
    random = np.random.default_rng(0)
    code = random.integers(6, size=500)
    con = database(t={"code": code.astype(str), "x": random.normal(size=500), "y": code < 2})
    assert prmdb.fit(con, "t.y").summary.notes[0].startswith("t.code alone nearly gives t.y away")
