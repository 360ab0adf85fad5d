"""Loading and key discovery: python benchmarks/loading.py [DATA] [--megabytes 1000]

DATA is a folder with these public sets, each in a folder of its own. Without it only the large file is timed.

    chinook    github.com/lerocha/chinook-database: Chinook_Sqlite.sqlite and Chinook_Sqlite.sql
    northwind  github.com/pthom/northwind_psql: northwind.sql
    f1         the Ergast Formula 1 CSV files
    financial  the PKDD'99 bank data's .asc files
    hepatitis  the PKDD'02 hepatitis data, as FactorBase's MySQL dumps
"""

import argparse
import csv
import re
import sqlite3
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import literal, name
from prmdb.loading.load import load
from prmdb.schema.discovery import discover

# From each set's own documentation.
DOCUMENTED = {
    "f1": """races.circuitId>circuits results.raceId>races results.driverId>drivers results.statusId>status
        results.constructorId>constructors qualifying.raceId>races qualifying.driverId>drivers
        qualifying.constructorId>constructors""",
    "financial": """account.district_id>district client.district_id>district disp.client_id>client
        disp.account_id>account card.disp_id>disp loan.account_id>account order.account_id>account""",
}
ROWS = """
    SELECT i AS id, hash(i) % 50000 AS customer_id, round((hash(i, 1) % 100000) / 100, 2) AS amount,
        DATE '2020-01-01' + CAST(hash(i, 2) % 1500 AS INTEGER) AS day, hash(i, 3) % 2 = 0 AS paid,
        ['north', 'south', 'east', 'west'][CAST(1 + hash(i, 4) % 4 AS INTEGER)] AS region,
        printf('%05d', hash(i, 5) % 100000) AS zip, md5(CAST(i AS VARCHAR)) AS note,
        nullif(hash(i, 6) % 10, 0) AS quantity, (hash(i, 7) % 1000000) / 1e6 AS share
    FROM range({}) AS t(i)"""
BYTES_PER_ROW = 91


def show(work, measured, goal):
    print(f"{work:<44}{measured:<52}{goal}", flush=True)


def references(keys):
    return {f"{key.table}.{key.columns[0]}>{key.target}" for key in keys if key.target}


def expected(source):
    """The rows and keys that a source holds, counted without prmdb."""
    if source.suffix == ".sqlite" or "Sqlite" in source.name:
        database = sqlite3.connect(f"{source.with_suffix('.sqlite').absolute().as_uri()}?mode=ro", uri=True)
        tables = database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = sum(
            database.execute(f"SELECT count(*) FROM {name(table)}").fetchone()[0] for table, _ in tables
        )
        return rows, sum(len(re.findall("(PRIMARY|FOREIGN) KEY", sql)) for _, sql in tables)
    rows = keys = 0
    for file in source.iterdir():
        text = file.read_text(encoding="utf-8", errors="replace")
        if file.suffix == ".sql":
            rows += text.count("INSERT INTO") + text.count("),(")
            keys += len(re.findall("(PRIMARY|FOREIGN) KEY", text))
        elif file.suffix in (".csv", ".asc"):
            rows += sum(map(bool, csv.reader(text.splitlines()))) - 1
    return rows, keys


def public_sets(data, scratch):
    folders = [data / folder for folder in ("northwind", "hepatitis", "f1", "financial")]
    for source in [*sorted((data / "chinook").glob("*.sql*")), *folders]:
        connection = duckdb.connect()
        counts, engine = load(connection, source), DuckEngine(connection)
        goal = "{:,} rows, {} keys"
        show(
            f"Load {source.name}",
            goal.format(sum(counts.values()), len(engine.keys())),
            goal.format(*expected(source)),
        )
        true = references(engine.keys()) or set(DOCUMENTED[source.name].split())
        if engine.keys():
            bare = scratch / source.name
            bare.mkdir()
            for table in counts:
                connection.execute(f"COPY {name(table)} TO {literal(str(bare / table) + '.csv')}")
            engine = DuckEngine(duckdb.connect())
            load(engine.connection, bare)
        found = references(key for key, _ in discover(engine, engine.tables(), []))
        measured = f"{len(found & true)} of {len(true)} found, {len(found - true)} false"
        show("    references, from bare CSV", measured, "90% found, none false")


def timed(scratch, statement):
    """Seconds and peak gigabytes for a statement, in a new process that writes a new database."""
    database = scratch / "timed.duckdb"
    database.unlink(missing_ok=True)
    program = f"""
import duckdb, resource, time
from prmdb.loading.load import load
con, start = duckdb.connect({str(database)!r}), time.perf_counter()
{statement}
con.close()
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)"""
    output = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True)
    return map(float, output.stdout.split()[-2:])


def large_file(scratch, megabytes):
    file = scratch / "large.csv"
    duckdb.execute(f"COPY ({ROWS.format(megabytes * 10**6 // BYTES_PER_ROW)}) TO {literal(str(file))}")
    read = f"CREATE TABLE large AS FROM read_csv({literal(str(file))}, sample_size = -1)"
    theirs, _ = timed(scratch, f"con.execute({read!r})")
    ours, peak = timed(scratch, f"load(con, {str(file)!r})")
    size = f"{file.stat().st_size / 1e9:.2f} GB CSV"
    show(f"{size}, time", f"{ours:.1f} s, {ours / theirs:.2f} times DuckDB's {theirs:.1f} s", "2 times")
    show(f"{size}, peak memory", f"{peak:.2f} GB", "2 GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    arguments = parser.parse_args()
    show("Work", "Measured", "Goal")
    with TemporaryDirectory() as folder:
        if arguments.data:
            public_sets(arguments.data, Path(folder))
        large_file(Path(folder), arguments.megabytes)


if __name__ == "__main__":
    main()
