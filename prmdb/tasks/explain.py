"""What moved each row's prediction, as contributions that add up to its log-odds."""

import numpy as np
import pyarrow as pa

from prmdb.arrays import Floats, Ints, softmax
from prmdb.engines.base import Engine
from prmdb.engines.sql import Value
from prmdb.errors import PrmdbError, match
from prmdb.features.batch import fetch_batch
from prmdb.features.rows import Rows
from prmdb.model.fitted import Fitted
from prmdb.model.metrics import decide
from prmdb.schema.attributes import Attribute, spell
from prmdb.settings.common import Settings, check_range
from prmdb.tasks.columns import distinct_names, fetch_keys, typed
from prmdb.tasks.predict import probabilities

BASELINE, REST, EVIDENCE = "baseline", "other terms", "evidence"
_REASONS = {
    BASELINE: "what is typical of every row",
    REST: "the weaker terms together",
    EVIDENCE: "the cells that depend on this one, and the likely values of unknown ones",
}
_BYTES_PER_LINE = 400


def explain(
    engine: Engine,
    fitted: Fitted,
    attribute: Attribute,
    rows: Rows,
    settings: Settings,
    label: Value | None,
    top: int | None,
) -> pa.Table:
    """A line for each row and term: the baseline, then the strongest first.

    A row's contributions sum to log(p / (1 - p)), where p is the probability of `label`, or of its prediction.
    With more than two labels, a term is measured against the other labels, weighed by their probabilities.
    """
    check_range("top", top, 1, 10**6)
    cpds, domain = fitted.cpds_of(attribute), attribute.domain
    most = settings.budget // (_BYTES_PER_LINE * sum(len(cpd.terms) for cpd in cpds))
    if rows.count > most:
        raise PrmdbError(
            f"That is {rows.count:,} rows to explain, and {most:,} fit in memory. Choose some with --where."
        )
    p = np.concatenate([found for _, found in probabilities(engine, fitted, attribute, rows, settings)])
    codes = (
        decide(domain, p[:, : len(domain.labels)])
        if label is None
        else np.full(rows.count, _code(attribute, label))
    )
    batch = fetch_batch(engine, fitted.layout, rows, fitted.features_of(attribute))
    scores = fitted.scores(attribute, batch)
    contrast = np.eye(domain.size)[codes] - softmax(_others(scores, codes))
    amounts = {BASELINE: _log_odds(scores, codes) - (scores * contrast).sum(axis=1)}
    values, reasons = {}, _REASONS | fitted.reasons()
    for cpd in cpds:
        inside = batch.passes(cpd.subclass) if cpd.subclass else np.ones(rows.count, bool)
        for term in cpd.terms:
            amount = np.where(inside, (term.scores(batch) * contrast).sum(axis=1), np.nan)
            so_far = amounts.get(term.name, np.full(rows.count, np.nan))
            amounts[term.name] = np.where(inside, np.nan_to_num(so_far) + amount, so_far)
            if term.name not in values and term.features:
                values[term.name] = term.values(batch)
    rest = _log_odds(np.log(np.maximum(p, 1e-300)), codes) - _log_odds(scores, codes)
    if np.abs(rest).max(initial=0) > 1e-9:
        amounts[EVIDENCE] = rest
    owners, titles, contributions = _lines(amounts, top)
    columns = {
        "label": typed(engine, fitted.layout, attribute, list(domain.labels)).take(codes[owners]),
        "probability": p[owners, codes[owners]],
        "term": pa.array(titles, pa.string()),
        "reason": pa.array([reasons[title] for title in titles], pa.string()),
        "value": pa.array(
            [values[t][row] if t in values else None for t, row in zip(titles, owners, strict=True)],
            pa.string(),
        ),
        "contribution": contributions,
    }
    keys = fetch_keys(engine, fitted.layout, attribute, rows).take(owners)
    return pa.table(
        [*keys.columns, *columns.values()],
        names=[*distinct_names(keys.column_names, tuple(columns)), *columns],
    )


def _code(attribute: Attribute, label: Value) -> int:
    names = attribute.domain.names[: len(attribute.domain.labels)]
    return names.index(match(spell(label), names, f"label of {attribute.name}"))


def _others(scores: Floats, codes: Ints) -> Floats:
    return np.where(np.arange(scores.shape[1]) == codes[:, None], -np.inf, scores)


def _log_odds(scores: Floats, codes: Ints) -> Floats:
    return scores[np.arange(len(codes)), codes] - np.logaddexp.reduce(_others(scores, codes), axis=1)  # type: ignore[no-any-return]


def _lines(amounts: dict[str, Floats], top: int | None) -> tuple[Ints, list[str], Floats]:
    """Each line's row, term and amount. NaN marks a term of another subclass. Past `top`, terms are summed."""
    table, titles = np.column_stack(list(amounts.values())), np.array([*amounts, REST], object)
    order = np.column_stack(
        [np.zeros(len(table), int), 1 + np.argsort(-np.abs(table[:, 1:]), axis=1, kind="stable")]
    )
    table = np.take_along_axis(table, order, axis=1)
    if top is not None and table.shape[1] > top + 1:
        table = np.column_stack([table[:, : top + 1], np.nansum(table[:, top + 1 :], axis=1)])
        order = np.column_stack([order[:, : top + 1], np.full(len(table), len(amounts))])
    shown = ~np.isnan(table)
    return np.nonzero(shown)[0], titles[order[shown]].tolist(), table[shown]
