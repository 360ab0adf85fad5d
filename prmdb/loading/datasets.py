"""Public data sets, each read from its own layout by a script in sql/."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from prmdb.engines.base import Key
from prmdb.engines.duck import script
from prmdb.engines.sql import literal, name
from prmdb.errors import PrmdbError, match
from prmdb.loading.batch import Batch
from prmdb.loading.text import uncompressed_name, utf8_file

_FILE = re.compile(r"\{(\w+\.\w+)\}")
_CREATE = re.compile(r"^CREATE (TABLE|TEMPORARY VIEW) (\w+) AS\n(.*?);$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Dataset:
    """Each layout is the scripts that read it, in order."""

    layouts: list[list[str]]
    keys: list[Key]


def _dyad_keys(table: str, **ends: str) -> list[Key]:
    """The keys of a table of pairs. `ends` maps each of its two columns to the table it references."""
    return [
        Key(table, tuple(ends)),
        *(Key(end, (f"{end}_id",)) for end in ends.values()),
        *(Key(table, (column,), end, (f"{end}_id",)) for column, end in ends.items()),
    ]


_VOTE_KEYS = _dyad_keys("vote", person_id="person", movie_id="movie")
DATASETS = {
    "movielens": Dataset(
        [["movielens_100k"], ["movielens_1m", "movielens_movie"], ["movielens_csv", "movielens_movie"]],
        _VOTE_KEYS,
    ),
    "eachmovie": Dataset([["eachmovie"]], _VOTE_KEYS),
    "kinship": Dataset([["kinship"]], _dyad_keys("kinship", person_id="person", relative_id="person")),
    "usps": Dataset([["usps"]], _dyad_keys("pixel", image_id="image", position_id="position")),
}


def load_dataset(batch: Batch, folder: Path, dataset: str) -> None:
    dataset = match(dataset, DATASETS, "data set")
    if not folder.is_dir():
        raise PrmdbError(f"{folder}: not a folder. --dataset takes the folder that holds the set's files.")
    present = {uncompressed_name(path).name.lower(): path for path in sorted(folder.iterdir(), reverse=True)}
    layouts = ["\n".join(script(f"{part}.sql") for part in parts) for parts in DATASETS[dataset].layouts]
    text = next((text for text in layouts if set(_FILE.findall(text)) <= set(present)), None)
    if text is None:
        wanted = "; or ".join(", ".join(_FILE.findall(text)) for text in layouts)
        raise PrmdbError(f"{folder}: not the {dataset} data set, whose folder holds {wanted}.")
    with ExitStack() as stack:
        paths = {
            file: stack.enter_context(utf8_file(present[file], batch.reading.encoding))
            for file in _FILE.findall(text)
        }
        _run(batch, _FILE.sub(lambda file: literal(str(paths[file[1]])), text), folder)
    batch.keys += DATASETS[dataset].keys


def _run(batch: Batch, text: str, folder: Path) -> None:
    """Run a script's statements. Later queries read its views and tables as steps, which hide no user's table."""
    statements = _CREATE.findall(text)
    for kind, table, _ in statements:
        if kind == "TABLE":
            batch.check(table, folder)
    steps: list[str] = []
    for kind, table, query in statements:
        if kind != "TABLE":
            steps.append(f"{table} AS ({query})")
            continue
        relation = batch.create(table, f"WITH {', '.join(steps)} {query}" if steps else query, folder)
        steps.append(f"{name(table)} AS (FROM {relation})")
        # A field that this copy of the set lacks has been read as a column of NULLs.
        for column, (known,) in (
            batch.engine.fetch(f"SELECT count(COLUMNS(*)) FROM {relation}").to_pydict().items()
        ):
            if not known and batch.engine.count(relation):
                batch.engine.execute(f"ALTER TABLE {relation} DROP COLUMN {column}")
