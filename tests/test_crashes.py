"""A command that is killed, or runs out of disk, leaves the database as it was or as it would have become.

PRMDB_TEST_KILLS sets the number of kills in all.
"""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

import prmdb
from prmdb.cli import main
from tests.serving.shop import shop

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

KILLS = int(os.environ.get("PRMDB_TEST_KILLS", "4"))
COMMANDS = {
    "load": "extra.csv more.csv --replace",
    "fit": "--model m --target order.stars --kind lfl --rank 3 --effort fast",
    "deploy": "--model joint --target person.tier --view scores",
    "impute": "--model joint --into filled",
}
USERS_TABLES = ["main.person", "main.item", "main.order"]
REFUSED, CRASHED = 1, 70


def state(path):
    """The rows of every table and view but prmdb's own, and what each stored model predicts."""

    def rows(relation):
        return sorted(
            repr([round(v, 5) if isinstance(v, float) else v for v in row]) for row in relation.fetchall()
        )

    with duckdb.connect(path, config={"threads": 1}) as con:
        listed = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema NOT LIKE 'prmdb%'"
        found = {f"{s}.{t}": rows(con.sql(f'FROM "{s}"."{t}"')) for s, t in con.sql(listed).fetchall()}
        for name in ("m", "joint"):
            found[name] = rows(con.from_arrow(prmdb.load_model(con, name).predict(target="order.stars")))
        return found


def child(command, path, most_bytes):
    os.chdir(path.parent.parent)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    result = CliRunner().invoke(main, [command, str(path), *COMMANDS[command].split(), "--threads", "1"])
    is_said = isinstance(result.exception, SystemExit) and "Error: " in result.stderr
    sys.exit(0 if not result.exit_code else REFUSED if is_said else CRASHED)


class Trial:
    """Runs one command on fresh copies of a database. A forked child spends its time on the work, not on imports."""

    def __init__(self, template: Path, before: dict, command: str):
        self.template, self.before, self.command = template, before, command
        assert self.run() == 0
        self.seconds, self.after = self.took, state(self.path)
        assert self.after != before
        assert all(self.after[table] == before[table] for table in USERS_TABLES)

    def run(self, *, kill_after=None, most_bytes=None):
        folder = self.template.parent / "trial"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.path = Path(shutil.copy(self.template, folder))
        process = multiprocessing.get_context("fork").Process(
            target=child, args=(self.command, self.path, most_bytes)
        )
        start = time.monotonic()
        process.start()
        process.join(kill_after or 120)
        process.kill()
        process.join()
        self.took = time.monotonic() - start
        return process.exitcode


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    with shop(folder / "shop.duckdb") as con:
        con.execute('UPDATE "order" SET stars = NULL WHERE id % 400 = 7')
        prmdb.fit(con, kind="prm", effort="fast", max_chain=1).save("joint")
        model = prmdb.fit(con, "order.stars", kind="lfl", rank=2, effort="fast")
        model.save("m")
        model.deploy("scores")
        con.execute("CREATE TABLE extra AS SELECT 1 AS old")
        for title in ("extra", "more"):
            con.execute(f"COPY (SELECT i, md5(i::TEXT) AS s FROM range(3000) t(i)) TO '{folder / title}.csv'")
    return folder / "shop.duckdb", state(folder / "shop.duckdb")


@pytest.fixture(scope="module", params=COMMANDS)
def trial(template, request):
    return Trial(*template, request.param)


def test_a_kill_leaves_the_old_state_or_the_new(trial):
    chance, killed = random.Random(0), 0
    while killed < KILLS / len(COMMANDS):
        # Writing comes last, so late moments are favoured. A run that finishes first does not count.
        status = trial.run(kill_after=trial.seconds * chance.random() ** 0.5)
        assert status in (0, -signal.SIGKILL)
        assert state(trial.path) in (trial.before, trial.after)
        killed += status != 0


def test_a_full_disk_gets_a_message_and_changes_nothing(trial):
    assert trial.run(most_bytes=1000) == REFUSED
    assert state(trial.path) == trial.before


def test_a_disk_that_fills_later_leaves_the_old_state_or_the_new(trial):
    """There is room for the log of the change, but not for the database to take it in."""
    assert trial.run(most_bytes=trial.template.stat().st_size // 2) in (0, REFUSED)
    assert state(trial.path) in (trial.before, trial.after)
