"""The PRM learner, against planted structures and scores worked out by hand."""

import math
from collections import Counter

import numpy as np
import pytest

import prmdb
from prmdb.arrays import softmax
from prmdb.engines.duck import open_engine
from prmdb.features.batch import Batch, fetch_batch
from prmdb.features.counts import Counts
from prmdb.features.feature import Feature, own
from prmdb.features.rows import select_rows
from prmdb.learn.joint.digits import count_features
from prmdb.learn.joint.legality import is_legal
from prmdb.learn.joint.scores import IMAGINED_ROWS, ClassCounts, Family
from prmdb.learn.joint.tables import nested_tables
from prmdb.model.table import Axis
from prmdb.schema.attributes import Attribute, Domain, Field
from prmdb.schema.reading import read_layout
from tests.tables import coin, database, days, shares


def axes(*sizes):
    return [
        Axis(own(Attribute("t", Field(f"c{i}", "integer"), Domain(tuple(range(n))))))
        for i, n in enumerate(sizes)
    ]


def noisy(random, values, labels):
    return np.where(random.random(len(values)) < 0.75, values, random.integers(labels, size=len(values)))


def planted(seed, dependent=True):
    """A school's grade follows its classes' median level, its kind its pupils' mode, and a class's size their count."""
    random = np.random.default_rng(seed)
    school, room = np.repeat(np.arange(1500), 5), random.integers(7500, size=20_000)
    level = random.integers(5, size=7500)
    sport = random.integers(3, size=20_000)
    pupils = np.bincount(room, minlength=7500)
    median = np.sort(level.reshape(-1, 5), axis=1)[:, 2]
    mode = np.bincount(school[room] * 3 + sport, minlength=4500).reshape(-1, 3).argmax(axis=1)
    mix = (lambda values: values) if dependent else random.permutation
    return database(
        school={
            "school_id": np.arange(1500),
            "grade": mix(noisy(random, median, 5)),
            "kind": mix(noisy(random, mode, 3)).astype(str),
        },
        room={
            "room_id": np.arange(7500),
            "school_id": school,
            "level": level,
            "crowded": mix(coin(random, 2.0 * (pupils - 3))),
        },
        pupil={"pupil_id": np.arange(20_000), "room_id": room, "sport": sport.astype(str)},
    )


def test_planted_dependencies_are_found_with_their_aggregates():
    assert {(edge.parent, edge.child) for edge in prmdb.fit(planted(0), kind="prm").edges} == {
        ("median(school.room.level)", "school.grade"),
        ("mode(school.room.pupil.sport)", "school.kind"),
        ("count(room.pupil)", "room.crowded"),
    }


def test_independent_data_gives_no_edge():
    assert prmdb.fit(planted(1, dependent=False), kind="prm").edges == []


def test_a_searched_sample_gives_the_tables_of_all_rows(budget):
    con = planted(2)
    whole = prmdb.fit(con, "room.crowded", kind="prm", max_chain=1)
    budget(1_000_000)
    sampled = prmdb.fit(con, "room.crowded", kind="prm", max_chain=1)
    budget(10**9)
    assert "chosen on a sample" in " ".join(sampled.summary.notes)
    for model in (whole, sampled):
        assert ("count(room.pupil)", "room.crowded") in {(edge.parent, edge.child) for edge in model.edges}
    np.testing.assert_allclose(
        *(shares(model.predict(where="room_id < 50")) for model in (whole, sampled)), atol=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_the_bayesian_dirichlet_formula(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 9, size=4)
    digits = np.array([random.integers(n + 1, size=400) for n in sizes], np.uint16)
    table = ClassCounts(axes(*sizes), Counts(digits, random.integers(1, 4, size=400).astype(float)), True)
    family = Family(table, 0, {1: 1, 2: 1, 3: 1}, 5, 1)
    strength, cells, rows = IMAGINED_ROWS / math.prod(sizes[1:] + 1), Counter(), Counter()
    for (child, *parents), weight in zip(digits.T.tolist(), table.counts.weights, strict=True):
        if child:
            cells[child, *parents] += weight
            rows[tuple(parents)] += weight
    wanted = sum(
        math.lgamma(n + strength / sizes[0]) - math.lgamma(strength / sizes[0]) for n in cells.values()
    )
    wanted += (
        sum(math.lgamma(strength) - math.lgamma(n + strength) for n in rows.values()) - family.costs[1:].sum()
    )
    assert family.additions((1, 2), np.array([3]))[0] == pytest.approx(wanted)
    assert family.score((1, 2, 3)) == pytest.approx(wanted)


def test_an_unseen_combination_backs_off_to_the_coarser_table():
    parents = tuple(axes(2, 2))
    digits = np.array([[1, 2, 1, 2, 1, 2], [1, 1, 2, 2, 2, 2], [1, 1, 1, 1, 2, 2]], np.uint16)
    terms = nested_tables(2, parents, Counts(digits, np.array([9e9, 1e9, 3e9, 7e9, 5e9, 5e9])))
    batch = Batch(
        3, {parents[0].feature: np.array([0.0, 1, 1]), parents[1].feature: np.array([1.0, 0, np.nan])}
    )
    np.testing.assert_allclose(
        softmax(sum(term.scores(batch) for term in terms))[:, 0], [0.9, 0.3, 0.4], atol=1e-5
    )


@pytest.mark.parametrize(
    ("edges", "legal"),
    [
        ("ab:yellow bc:red", True),
        ("ab:yellow ba:yellow", False),
        ("aa:green ab:red", True),
        ("ab:yellow ba:green", True),
        ("ab:red ba:green", False),
        ("ab:green bc:yellow ca:red", False),
    ],
)
def test_every_cycle_needs_a_green_edge_and_no_red_one(edges, legal):
    assert is_legal((edge[0], edge[1], edge[3:]) for edge in edges.split()) is legal


def test_an_attribute_may_follow_its_own_earlier_values():
    random = np.random.default_rng(0)
    user = random.integers(300, size=4000)
    con = database(
        visit={
            "user_id": user,
            "date": days(random.integers(999, size=4000)),
            "paid": coin(random, 6 * (user % 2) - 3.0),
        }
    )
    assert "mode(visit.user.visit.paid)" in [edge.parent for edge in prmdb.fit(con, kind="prm").edges]


def test_a_mostly_unknown_parent_does_not_win_by_dropping_rows():
    random = np.random.default_rng(0)
    x = random.integers(2, size=3000)
    sparse = np.ma.array(random.integers(2, size=3000), mask=random.random(3000) < 0.95)
    edges = prmdb.fit(database(t={"x": x, "y": noisy(random, x, 2), "sparse": sparse}), kind="prm").edges
    assert [{edge.parent, edge.child} for edge in edges] == [{"t.x", "t.y"}]


def test_a_count_of_paths_may_pass_32_bits():
    con = database(
        hub={"hub_id": [0, 1]}, spoke={"hub_id": np.arange(140_000) // 70_000, "x": np.arange(140_000) % 2}
    )
    with open_engine(con) as engine:
        layout = read_layout(engine)
        (down,) = layout.slots("hub")
        paths = Feature("hub", (down, down.reverse, down), aggregate="count")
        assert count_features(engine, layout, "hub", [paths])[1].weights.tolist() == [2]
        assert (
            fetch_batch(engine, layout, select_rows(engine, layout, "hub"), [paths]).numbers[paths][0]
            == 70_000**2
        )
