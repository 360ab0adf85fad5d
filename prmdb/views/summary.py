"""A fit and its scores, in words and small tables."""

import pyarrow as pa

from prmdb.model.fitted import Fitted, Scores
from prmdb.views.hierarchy import print_hierarchies
from prmdb.views.terminal import print_rows, print_table, say

KINDS = {"prm": "PRM", "hprm": "Hierarchical PRM", "lfl": "LFL model", "conditional": "Conditional model"}
_STRONGEST = 8


def score_table(scores: Scores) -> pa.Table:
    measures = list(scores.model)
    baseline = [scores.baseline.get(measure) for measure in measures]
    return pa.table({"measure": measures, "model": list(scores.model.values()), "baseline": baseline})


def edge_table(fitted: Fitted, *, for_reading: bool = False) -> pa.Table:
    """The dependencies, strongest first. A reader is spared the child, where there is only one."""
    edges, reasons = sorted(fitted.edges, key=lambda edge: -edge.strength), fitted.reasons()
    columns = {
        "parent": pa.array([edge.parent for edge in edges], pa.string()),
        "child": pa.array([edge.child for edge in edges], pa.string()),
        "strength": pa.array([edge.strength for edge in edges], pa.float64()),
        "reason": pa.array([reasons.get(edge.parent, edge.parent) for edge in edges], pa.string()),
    }
    spared = ["reason" if fitted.joint else "child"] if for_reading else []
    return pa.table(columns).drop_columns(spared)


def print_scores(scores: Scores, *, curve: bool = False) -> None:
    say(f"Held out: {scores.rows:,} rows" + (f" ({scores.method})" if scores.method else ""), "bold")
    print_rows(score_table(scores))
    if curve:
        say()
        say("Calibration", "bold")
        print_table(
            ["predicted", "observed", "rows"], [(p.predicted, p.observed, p.rows) for p in scores.reliability]
        )


def print_summary(fitted: Fitted) -> None:
    """The held-out score, the strongest reasons, what was left out, and anything to beware of."""
    summary, subject = fitted.summary, "every attribute" if fitted.joint else fitted.attribute().name
    say(f"{KINDS[fitted.kind]} of {subject}, learned from {summary.rows:,} rows", "bold")
    if summary.held_out:
        say()
        print_scores(summary.held_out)
    if edges := edge_table(fitted, for_reading=True):
        say()
        say(f"The strongest of {len(edges):,} dependencies, in nats a row", "bold")
        print_rows((edges if fitted.joint else edges.select(["reason", "strength"])).slice(0, _STRONGEST))
    print_hierarchies(fitted, parents=False)
    if summary.left_out:
        say()
        say("Left out", "bold")
        for reason in dict.fromkeys(summary.left_out.values()):
            columns = [column for column, why in summary.left_out.items() if why == reason]
            more = f" and {len(columns) - _STRONGEST:,} more" if len(columns) > _STRONGEST else ""
            say(f"{reason}: {', '.join(columns[:_STRONGEST])}{more}")
    if summary.notes:
        say()
        say("Notes", "bold")
        for note in summary.notes:
            say(f"- {note}")
