"""The slides' experiments, on generated data."""

import struct

import numpy as np
from click.testing import CliRunner
from scipy.optimize import approx_fprime

from prmdb import bench
from prmdb.bench.mmmf import MMMF
from prmdb.cli import main


def test_usps_completes_digits_and_draws_them(tmp_path):
    usual, lfl = bench.run("usps", effort="fast", picture=tmp_path / "digits.png").table.to_pylist()
    assert lfl["log_loss"] < usual["log_loss"] / 2
    assert struct.unpack(">II", (tmp_path / "digits.png").read_bytes()[16:24]) == (15 * 18 * 4, 3 * 18 * 4)


def test_kinship_marks_what_is_quoted_and_what_is_generated():
    output = CliRunner().invoke(main, ["bench", "kinship", "--draws", "1", "--effort", "fast"]).output
    assert "IRM (quoted)" in output
    assert "generated data" in output
    assert float(next(line for line in output.splitlines() if "defaults" in line).split()[-2]) > 0.95


def test_side_information_beats_both_baselines():
    rows = bench.run("cold-start", draws=1).table.to_pylist()
    for setting in {row["setting"] for row in rows}:
        assert (
            min((row for row in rows if row["setting"] == setting), key=lambda row: row["log_loss"])["method"]
            == "LFL"
        )


def test_both_factorisations_learn():
    table = bench.run("mmmf", effort="fast").table
    assert table["rank"].to_pylist() == [2, 2, 5, 5, 10, 10]
    assert max(table["mae_median"].to_pylist()) < 0.68  # Each movie's own median is off by about 0.73.


def test_the_margin_loss_has_the_gradient_it_reports():
    random = np.random.default_rng(0)
    model = MMMF(random.integers([3, 4, 5], size=(30, 3)), np.array([3, 4, 5]), 2, 0.5)
    place = random.normal(size=len(model.weights))
    np.testing.assert_allclose(
        model.loss(place)[1], approx_fprime(place, lambda w: model.loss(w)[0]), atol=1e-4
    )
