"""Run the manual's examples, each page from top to bottom in a folder of its own, and follow its links."""

import re
import shlex
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from prmdb.bench import generated
from prmdb.cli import main
from tests.commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    run(f"demo {folder}/demo.duckdb")
    (folder / "exports").mkdir()
    with duckdb.connect(folder / "demo.duckdb") as con:
        for (table,) in con.sql("SHOW TABLES").fetchall():
            con.table(table).write_csv(f"{folder}/exports/{table}.csv")
    with duckdb.connect(folder / "ml.duckdb") as con:
        for table, columns in generated.votes(np.random.default_rng(0)).items():
            con.from_arrow(pa.table(columns)).create(table)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, start, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(start, tmp_path / "page"))
    namespace, database = {}, "demo.duckdb"
    for skipped, language, text in BLOCK.findall(page.read_text()):
        if skipped:
            continue
        if language == "python":
            exec(text, namespace)
        elif language == "toml":
            Path("schema.toml").write_text(text)
        elif language == "sql":
            with duckdb.connect(database) as con:
                con.execute(text).fetchall()
        elif language == "sh":
            for line in re.findall(r"^prmdb (.*)", text.replace("\\\n", ""), re.MULTILINE):
                words = shlex.split(line, comments=True)
                database = next((word for word in words if word.endswith(".duckdb")), database)
                end = next((i for i, word in enumerate(words) if word in (">", "|")), None)
                run(shlex.join(words[:end]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        assert (ROOT / path).exists() or (ROOT / "prmdb" / path).exists()


def test_the_reference_has_every_command():
    reference = (ROOT / "docs/cli.md").read_text()
    assert [name for name in main.commands if f"`{name}" not in reference] == []
