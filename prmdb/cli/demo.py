"""`prmdb demo`."""

import shlex
from pathlib import Path

import click

from prmdb.cli.options import FILE
from prmdb.errors import PrmdbError

_MARK = "Made by prmdb demo."
_TABLES = ("loan", "bill", "customer", "district")
_NEXT = {
    "predict {}": "every open loan",
    "explain {} --where 'loan_id = 3100'": "the reasons for one",
    "schema {}": "what prmdb made of each column",
    "deploy {} --view loan_risk": "a view that needs no Python",
    "load my.duckdb FOLDER": "start on your own tables",
}


@click.command()
@click.argument("db", type=FILE, default="demo.duckdb")
def demo(db: Path) -> None:
    """Build a small database, fit it, and show predictions with their reasons."""
    from prmdb.api import fit
    from prmdb.engines.duck import connect, open_engine, script
    from prmdb.engines.sql import literal
    from prmdb.views.explanation import print_explanations
    from prmdb.views.summary import print_summary
    from prmdb.views.terminal import print_rows, print_table, say

    with connect(db, create=True) as con:
        with open_engine(con) as engine:
            if not engine.tables():
                with engine.transaction():
                    engine.execute(f"{script('demo.sql')} COMMENT ON TABLE loan IS {literal(_MARK)}")
            elif not engine.row(f"SELECT count(*) FROM duckdb_tables() WHERE comment = {literal(_MARK)}")[0]:
                raise PrmdbError(f"{db} holds other tables. Name a new file: prmdb demo NEW.duckdb")
            sizes = ", ".join(f"{table} ({engine.count(table):,} rows)" for table in _TABLES)
        say(f"{db} holds a generated lender: {sizes}. Which open loans will default?")
        say()
        say(f"$ prmdb fit {shlex.quote(str(db))} --target loan.status", "cyan")
        model = fit(con, "loan.status")
        model.save()
        print_summary(model.fitted)
        riskiest = model.predict().sort_by([("p_default", "descending")]).slice(0, 5)
        say()
        say("The riskiest open loans", "bold")
        print_rows(riskiest)
        say()
        print_explanations(model.explain(f"loan_id = {riskiest['loan_id'][0]}", top=5), "loan.status")
    print_table(
        ["Try next", ""], [(f"prmdb {line.format(shlex.quote(str(db)))}", why) for line, why in _NEXT.items()]
    )
