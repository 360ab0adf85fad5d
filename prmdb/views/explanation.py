"""Explanations for a terminal: a block for each row, with a bar for each term."""

import pyarrow as pa

from prmdb.views.terminal import cell, print_table, say

MOST_ROWS = 10
_BAR = 12


def print_explanations(lines: pa.Table, target: str) -> None:
    keys, blocks = lines.column_names[: lines.column_names.index("label")], []
    starts = [position for position, term in enumerate(lines["term"].to_pylist()) if term == "baseline"]
    for start, stop in list(zip(starts, [*starts[1:], len(lines)], strict=False))[:MOST_ROWS]:
        blocks.append(lines.slice(start, stop - start).to_pylist())
    for block in blocks:
        first, longest = block[0], max(abs(line["contribution"]) for line in block) or 1
        row = ", ".join(f"{key} = {cell(first[key])}" for key in keys)
        say(f"{row}: {target} is {cell(first['label'])} with probability {first['probability']:.1%}", "bold")
        print_table(
            ["reason", "value", "log-odds", ""],
            [
                (
                    line["reason"],
                    line["value"],
                    round(line["contribution"], 4),
                    _bar(line["contribution"] / longest),
                )
                for line in block
            ],
        )
        say()
    if len(starts) > MOST_ROWS:
        say(
            f"... and {len(starts) - MOST_ROWS:,} more rows. Get them all with --output FILE or --format csv.",
            "dim",
        )


def _bar(share: float) -> str:
    return ("+" if share > 0 else "-") * round(abs(share) * _BAR)
