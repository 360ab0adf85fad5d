"""Run a user's own DuckDB script, inside the load's transaction."""

import re
from pathlib import Path

import duckdb

from prmdb.errors import PrmdbError
from prmdb.loading.batch import Batch
from prmdb.loading.text import utf8_file

_COMMENT = re.compile(r"(?s)--[^\n]*|/\*.*?\*/")
_CREATE = re.compile(r'(?i)\s*CREATE\s+(?:TABLE|VIEW)\s+(?:main\.)?(?:"((?:[^"]|"")+)"|(\w+))(?!\.)')


def run_script(batch: Batch, path: Path) -> None:
    """Paths in the script are looked for beside it too. Without `replace`, it may drop no existing table."""
    batch.publish()
    engine, before = batch.engine, batch.catalog()
    with utf8_file(path, batch.reading.encoding) as file:
        text = file.read_text(encoding="utf-8")
    with engine.setting("file_search_path", str(path.parent.absolute())):
        for statement in engine.connection.extract_statements(text):
            sql = _COMMENT.sub(" ", statement.query)
            if statement.type == duckdb.StatementType.TRANSACTION:
                if re.match(r"(?i)\s*(ROLLBACK|ABORT)", sql):
                    raise PrmdbError(f"{path}: a load is one transaction, so its script cannot use ROLLBACK.")
                continue
            if (made := _CREATE.match(sql)) and (
                table := made[2] or made[1].replace('""', '"')
            ).lower() in before:
                batch.check(table, path)
                batch.drop(table)
            engine.connection.execute(statement).fetchall()
    after = batch.catalog()
    for folded, (table, _, identity) in (before | after).items():
        if folded not in before or folded not in after or identity != before[folded][2]:
            batch.check(table)
            if folded in after:
                batch.adopt(table, path)
