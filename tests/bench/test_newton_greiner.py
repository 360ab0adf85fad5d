"""The protocol and the baselines against plain NumPy, and the experiment as a whole."""

import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

from prmdb.bench import generated
from prmdb.bench.baselines import Clusters, Neighbours, Trees
from prmdb.bench.protocol import Trial, Votes
from prmdb.cli import main

VALUES = np.array([1.0, 2.0, 3.0])


def as_votes(table):
    """From [people, items], with 0 for no vote."""
    people, items = np.nonzero(table)
    return Votes(people, items, table[people, items] - 1, table.shape[1], VALUES)


def test_deviation_is_averaged_per_person():
    trial = Trial.given(as_votes(np.array([[1, 0, 0], [2, 2, 3]])), None, None)
    assert trial.deviations(np.tile([0.2, 0.2, 0.6], (4, 1))) == pytest.approx(
        [(2 + 2 / 3) / 2, (1.4 + 1.4 / 3) / 2]
    )


def test_folds_keep_people_whole_and_given_leaves_so_many_votes():
    random = np.random.default_rng(0)
    votes = as_votes(random.integers(4, size=(20, 30)))
    folds, trial = votes.folds(5, random), Trial.given(votes, 2, random)
    assert [len(set(votes.people[folds == fold])) for fold in range(5)] == [4] * 5
    assert np.bincount(votes.people, trial.known).tolist() == [2] * 20


@pytest.mark.parametrize("given", [3, None])
@pytest.mark.parametrize("amplify", [False, True])
@pytest.mark.parametrize("correlate", [False, True])
def test_neighbours_follow_the_papers_formulas(correlate, amplify, given):
    random = np.random.default_rng(1)
    others = random.integers(4, size=(25, 12))
    trial = Trial.given(as_votes(random.integers(4, size=(3, 12))), given, random)
    voted, votes = others > 0, trial.votes
    offsets = (others - others.mean(axis=1, where=voted, keepdims=True)) * voted
    rarity = np.log(26 / (voted.sum(axis=0) + 1))
    expected = []
    for v in np.flatnonzero(trial.asked):
        seen = trial.known & (votes.people == votes.people[v]) & (np.arange(len(votes)) != v)
        items, scores = votes.items[seen], votes.scores[seen]
        if correlate:
            x, y = (scores - scores.mean()) * voted[:, items], offsets[:, items]
            norms = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
        else:
            x, y = scores * rarity[items], (others * rarity)[:, items]
            norms = np.linalg.norm(x) * np.linalg.norm(others * rarity, axis=1)
        weights = (x * y).sum(axis=1) / np.where(norms > 1e-5, norms, np.inf) * voted[:, votes.items[v]]
        weights *= np.abs(weights) ** (1.5 * amplify)
        expected.append(
            scores.mean() + weights @ offsets[:, votes.items[v]] / max(np.abs(weights).sum(), 1e-12)
        )
    found = Neighbours(as_votes(others), amplify, correlate=correlate).predict(trial, 1)
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("learn", [partial(Clusters, count=2), partial(Trees, threads=1)])
def test_models_come_near_bayes_rule_on_two_kinds_of_people(learn):
    """Item 0 has no parent in the network, so only its children can tell of it."""
    random, chances = np.random.default_rng(2), np.array([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
    cumulative = chances.cumsum(axis=1)[random.integers(2, size=20_100), None, :2]
    table = 1 + (random.random((20_100, 4, 1)) > cumulative).sum(axis=2)
    likelihoods = chances.T[table[:100] - 1]
    kinds = likelihoods.prod(axis=1, keepdims=True) / likelihoods
    expected = (kinds / kinds.sum(axis=2, keepdims=True) @ chances).reshape(-1, 3)
    found = learn(as_votes(table[100:])).predict(Trial.given(as_votes(table[:100]), None, random), 1)
    assert np.abs(found - expected).reshape(100, 4, 3).mean(axis=(0, 2)).max() < 0.025


def test_the_experiment_writes_both_tables_as_json(monkeypatch):
    monkeypatch.setattr(generated, "votes", partial(generated.votes, people=150, movies=60, count=5000))
    arguments = "bench newton-greiner --draws 1 --effort fast --format json"
    result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
    rows = {(row["protocol"], row["method"]): row for row in json.loads(result.stdout)}
    assert len(rows) == 15 and rows["Given-2", "PRM"]["published"] == 1.26
    assert rows["All-but-one", "hPRM"]["by_median"] < rows["All-but-one", "PRM"]["by_median"] - 0.05
    assert "not the paper's" in result.stderr
