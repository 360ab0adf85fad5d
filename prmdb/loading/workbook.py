"""Spreadsheets. A sheet is read as delimited text is, since it too may have a title, gaps and mixed cells."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prmdb.engines.duck import DuckEngine
from prmdb.errors import PrmdbError, import_extra
from prmdb.loading.delimited import delimited_query
from prmdb.progress import log
from prmdb.settings.reading import Reading


def sheet_queries(
    engine: DuckEngine, path: Path, reading: Reading, text: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A table for each sheet that holds anything. A lone sheet takes the file's name."""
    fastexcel = import_extra("fastexcel", "excel", "Reading a workbook")
    with TemporaryDirectory(prefix="prmdb") as folder:
        try:
            book = fastexcel.read_excel(path)
            files = {sheet: Path(folder, str(index)) for index, sheet in enumerate(book.sheet_names)}
            files = {sheet: file for sheet, file in files.items() if _write_sheet(book, sheet, file)}
        except fastexcel.FastExcelError as error:
            cause = str(error).splitlines()[0]
            raise PrmdbError(f"{path}: not a readable workbook ({cause}). Save it again as .xlsx.") from error
        for sheet, file in files.items():
            origin = path if len(files) == 1 else Path(f"{path} ({sheet})")
            with delimited_query(
                engine, file, origin, replace(reading, delimiter=",", decimal=None), text
            ) as query:
                yield path.stem if len(files) == 1 else sheet, query


def _write_sheet(book: Any, sheet: str, file: Path) -> bool:
    """Write a sheet as CSV, a row to a line. Returns whether it had any cells to show."""
    shown, exact = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind) for kind in ("string", "float")
    )
    if shown.visible != "visible":
        log.info(f"Skipped the hidden sheet {sheet}.")
        return False
    pairs = zip(shown.to_arrow().columns, exact.to_arrow().columns, strict=True)
    columns = [
        map(_cell, texts.to_pylist(), numbers.to_pylist())
        for texts, numbers in pairs
        if texts.null_count < len(texts)
    ]
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return bool(columns)


def _cell(text: str | None, number: float | None) -> str | None:
    """The library rounds numbers that it shows as text, and shows every date or time as a timestamp."""
    if text is None or text in ("true", "false"):
        return text
    if number is not None:
        return text if float(text) == number else repr(number)
    if text.startswith("1899-12-31 "):
        return text[11:]
    return text.removesuffix(" 00:00:00")
