"""`load`: sources of any kind become tables, all or nothing."""

from pathlib import Path
from typing import Any

from prmdb.engines.duck import Connection, open_engine
from prmdb.engines.sql import literal
from prmdb.loading.batch import Batch
from prmdb.loading.datasets import load_dataset
from prmdb.settings.reading import Reading


def load(
    con: Connection,
    *sources: str | Path,
    dataset: str | None = None,
    replace: bool = False,
    execute: bool = False,
    **reading: Any,
) -> dict[str, int]:
    """Make tables from files and folders, and return each table's row count."""
    with open_engine(con) as engine, engine.transaction():
        batch = Batch(engine, Reading(**reading), replace=replace)
        for source in map(Path, sources):
            if dataset:
                load_dataset(batch, source, dataset)
                continue
            for path in sorted(source.iterdir()) if source.is_dir() else [source]:
                if path.suffix in (".csv", ".parquet"):
                    batch.create(path.stem, f"FROM {literal(str(path))}", path)
        return batch.finish()
