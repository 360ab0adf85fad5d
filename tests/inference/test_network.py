import itertools
import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prmdb.errors import PrmdbError
from prmdb.inference import evidence
from prmdb.inference.network import Network
from prmdb.inference.node import Node

WET = """network lawn { property author "a; b" ; }
variable rain { type discrete [ 2 ] { yes, no }; }
variable wet { type discrete [ 3 ] { <5, 5-12, 12+ }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( wet | rain ) {
  (yes) 0.1, 0.3, 0.6;
  (no) 0.7, 0.3, 0.0;
}
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "n.bif").write_text(text, encoding="utf-8")
        return Network.read(tmp_path / "n.bif")

    return from_text


def random_network(seed, count=7):
    random, nodes = np.random.default_rng(seed), []
    for number in range(count):
        parents = [nodes[i] for i in random.permutation(number)[: random.integers(4)]]
        states = tuple("abcd"[: random.integers(1, 5)])
        table = random.dirichlet([1] * len(states), [len(parent.states) for parent in parents])
        nodes.append(Node(f"v{number}", states, tuple(parent.name for parent in parents), table))
    return Network(nodes)


def hidden_rows(network, count):
    random = np.random.default_rng(0)
    rows = network.sample(count).to_pylist()
    return [{name: state if random.random() < 0.4 else None for name, state in row.items()} for row in rows]


def enumerate_posteriors(network, row):
    options = [
        range(len(s)) if row[name] is None else [s.index(row[name])] for name, s in network.states.items()
    ]
    worlds = dict(zip(network.states, np.array(list(itertools.product(*options))).T, strict=True))
    tables = [
        node.table[tuple(worlds[name] for name in (*node.parents, node.name))]
        for node in network.nodes.values()
    ]
    weights = np.prod(tables, axis=0)
    return {
        name: np.bincount(worlds[name], weights, len(s)) / weights.sum() for name, s in network.states.items()
    }


@pytest.fixture(params=["lanes", "row by row"])
def route(request, monkeypatch):
    monkeypatch.setattr(evidence, "FEWEST_ROWS", 1 if request.param == "lanes" else 10**9)


@pytest.mark.parametrize("seed", range(5))
def test_posteriors_equal_enumeration(seed, route):
    network = random_network(seed)
    rows = hidden_rows(network, 70)
    for row, answer in zip(rows, network.posteriors(pa.Table.from_pylist(rows)).to_pylist(), strict=True):
        for name, expected in enumerate_posteriors(network, row).items():
            assert np.abs(answer[name] - expected).max() < 1e-9


def test_too_little_memory_falls_back_to_sampling(budget):
    budget(1)
    network = random_network(0)
    (row,) = hidden_rows(network, 1)
    result = network.posteriors(pa.Table.from_pylist([row]))
    assert result.schema.metadata[b"prmdb.method"] == b"gibbs"
    for name, expected in enumerate_posteriors(network, row).items():
        assert result[name][0].as_py() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("size", [10**9, 1])
def test_impossible_evidence_gives_nulls_for_that_row_only(read, route, size, budget, caplog):
    budget(size)
    network = read(WET + "variable c { type discrete [2] {u, v}; } probability (c | wet) { default 1 0; }")
    rows = {"rain": ["no", None, None], "wet": ["12+", "12+", None], "c": [None, None, "v"]}
    with caplog.at_level(logging.WARNING, "prmdb"):
        result = network.posteriors(rows)
    assert result["rain"].to_pylist() == [None, pytest.approx([1, 0]), None]
    assert "2 of 3 rows" in caplog.text


def test_evidence_too_improbable_for_floats_is_still_answered(route):
    noisy = np.array([[0.9, 0.1], [0.1, 0.9]])
    children = [Node(f"c{i}", ("a", "b"), ("root",), noisy) for i in range(701)]
    network = Network([Node("root", ("a", "b"), (), np.array([0.5, 0.5])), *children])
    result = network.posteriors({f"c{i}": ["ab"[i >= 350]] for i in range(701)})
    assert result["root"][0].as_py() == pytest.approx([0.1, 0.9])


def test_rows_may_be_a_data_frame_or_empty(read):
    network = read(WET)
    frame = pd.DataFrame({"WET": pd.Categorical(["<5", None]), "rain": np.nan}, index=[7, 3])
    expected = [pytest.approx([0.02 / 0.58, 0.56 / 0.58]), pytest.approx([0.2, 0.8])]
    assert network.posteriors(frame)["rain"].to_pylist() == expected
    assert network.posteriors(frame[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"rain": ["maybe"]}, "rain has no state 'maybe'. Its states are: yes, no"),
        ({"rian": ["yes"]}, "Did you mean rain"),
        (3, "expected a table"),
    ],
)
def test_bad_evidence_is_named(read, rows, message):
    with pytest.raises(PrmdbError, match=message):
        read(WET).posteriors(rows)


def test_samples_follow_the_network_and_the_seed(read):
    network = read(WET)
    rows = network.sample(20_000, seed=1)
    assert rows.equals(network.sample(20_000, seed=1))
    assert rows["wet"].to_pylist().count("12+") / 20_000 == pytest.approx(0.12, abs=0.01)
    assert network.edges == [("rain", "wet")]


@pytest.mark.parametrize(
    "block",
    [
        "probability (wet | rain) { // by aGrUM\n (yes) 0.1 0.3 0.6; (no) 7e-1 0.3 0; }",
        'probability ( "wet" "rain" ) { table 0.1 0.7 0.3 0.3 0.6 0.0; /* child slowest */ }',
        "probability (wet|rain) { default 0.7, 0.3, 0; ( yes ) 0.1, 0.3, 0.6; }",
    ],
)
def test_dialects_read_alike(read, block):
    network = read(WET[: WET.index("probability ( wet")] + block)
    assert network.states["wet"] == ["<5", "5-12", "12+"]
    assert network.nodes["wet"].table == pytest.approx(np.array([[0.1, 0.3, 0.6], [0.7, 0.3, 0]]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[ 3 ]", "[ 4 ]", "line 3: wet declares 4 states"),
        ("(no)", "(never)", "line 7: rain has no state 'never'"),
        ("0.3, 0.6;", "0.3;", "line 6: expected 3 probabilities"),
        ("0.3, 0.6;", "0.3, 0.1;", "line 6: the probabilities of wet do not sum to 1"),
        ("0.2, 0.8", "nan, 0.8", "line 4: a probability is not between"),
        ("0.2, 0.8", "0.2, x", "line 4: expected a probability"),
        ("  (no) 0.7, 0.3, 0.0;\n", "", r"line 5: wet has no probabilities for \(no\)"),
        ("| rain", "| rian", "line 5: 'rian' is not a variable"),
        (
            "( rain ) { table 0.2, 0.8; }",
            "( rain | wet ) { default 0.2, 0.8; }",
            r"line \d: the network has a cycle",
        ),
        ("probability ( rain ) { table 0.2, 0.8; }", "", "line 2: rain has no probability block"),
        ("0.0;\n}", "0.0;", "line 7: .* the end of the file"),
        (WET, "", "line 1: the file declares no variable"),
    ],
)
def test_a_malformed_file_gets_its_line(read, old, new, message):
    with pytest.raises(PrmdbError, match=message):
        read(WET.replace(old, new))


def test_a_huge_declared_table_is_refused(read):
    names = [f"v{i}" for i in range(29)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}\n" for name in names)
    with pytest.raises(PrmdbError, match=r"line 30: .* limit"):
        read(text + f"probability (v0 | {', '.join(names[1:])}) {{ default 0.5 0.5; }}")


def test_awkward_names_are_written_so_that_pyagrum_reads_them(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")
    states = ("<5", ">5", "a b", "a-b", "", "1", "01", "table", "é")
    table = np.array([1e-9, *[1 / 8] * 8])
    network = Network(
        [Node("t.x", states, (), table), Node("t x", ("1", "2"), ("t.x",), np.full((9, 2), 0.5))]
    )
    for filename in ("n.bif", "n.bif.gz"):
        network.write(tmp_path / filename)
        assert Network.read(tmp_path / filename).nodes["t_x"].table == pytest.approx(table)
    assert pyagrum.loadBN(str(tmp_path / "n.bif")).cpt("t_x").tolist() == pytest.approx(table)
