"""`predict` as one SQL query, for every row of the target's table."""

from prmdb.engines.sql import Pipeline, literal, name
from prmdb.features.feature import Feature
from prmdb.features.query import Roots
from prmdb.features.rows import Rows
from prmdb.model.cpd import CPD
from prmdb.model.evidence import evidence_query, numbered
from prmdb.model.fitted import Fitted
from prmdb.model.scoring import ScoreQuery, Stored, normalised
from prmdb.progress import log
from prmdb.schema.attributes import Attribute
from prmdb.schema.classes import Layout
from prmdb.tasks.columns import key_columns, probability_columns, typed_sql


def prediction_query(
    fitted: Fitted, attribute: Attribute, pipeline: Pipeline, stored: Stored, rows: Rows | None = None
) -> str:
    """The query, in DuckDB's dialect, over the relations of `fitted.layout`: for every row, or for stored `rows`."""
    layout, table = fitted.layout, attribute.table
    roots = rows.relation if rows else layout.relation(table)
    if children := children_of(fitted, attribute):
        layout = layout.with_relation(table, numbered(layout, pipeline, table))
        roots = layout.relation(table)
        if rows:
            roots = f"(SELECT * FROM {roots} AS {name(table)} WHERE {rows.where})"
    query = ScoreQuery(layout, Roots(table, roots), pipeline, stored)
    keys = key_columns(layout[table], attribute)
    kept = {f"k{i}": query.keep(f"r.{name(column)}", column) for i, column in enumerate(keys)}
    parts = [cpd.sql(query) for cpd in fitted.cpds_of(attribute)]
    if children:
        step = pipeline.add("evidence", evidence_query(layout, pipeline, stored, attribute, children))
        alias = query.join(step, "_prm_target", query.keep("r._prm_row"))
        correlation = literal(fitted.correlations.get(attribute.name, 0.0))
        discount = f"(1 + {correlation} * greatest({alias}.children - 1, 0))"
        parts.append([f"coalesce({alias}.e{i} / {discount}, 0)" for i in range(attribute.domain.size)])
    step = normalised(query, kept, [" + ".join(scores) for scores in zip(*parts, strict=True)])
    columns = dict(zip(keys.values(), kept, strict=True)) | _prediction_columns(layout, attribute)
    listed = ", ".join(f"{value} AS {name(title)}" for title, value in columns.items())
    step = pipeline.add("decisions", f"SELECT t.*, {_decision(attribute)} AS code FROM {step} AS t")
    return pipeline.finish(f"SELECT {listed} FROM {step}")


def children_of(fitted: Fitted, attribute: Attribute) -> dict[CPD, list[Feature]]:
    """Each CPD that passes evidence back to an attribute, with the parents that carry it."""
    if not fitted.joint:
        return {}
    from prmdb.inference.lowering import Lowered

    parents = {cpd: [parent.feature for parent in Lowered(cpd, {attribute}).parents] for cpd in fitted.cpds}
    return {cpd: features for cpd, features in parents.items() if features}


def _decision(attribute: Attribute) -> str:
    """`prmdb.model.metrics.decide`, which never chooses the pooled labels."""
    shares = [f"p{code}" for code in range(len(attribute.domain.labels))]
    if len(shares) == 1:
        return "0"
    if attribute.domain.ordered:
        tests = [f"{' + '.join(shares[: code + 1])} >= 0.5" for code in range(len(shares) - 1)]
        subject = ""
    else:
        tests, subject = shares[:-1], f"greatest({', '.join(shares)})"
    cases = " ".join(f"WHEN {test} THEN {code}" for code, test in enumerate(tests))
    return f"CASE {subject} {cases} ELSE {len(tests)} END"


def _prediction_columns(layout: Layout, attribute: Attribute) -> dict[str, str]:
    def chosen(values: list[str]) -> str:
        return f"CASE code {' '.join(f'WHEN {code} THEN {value}' for code, value in enumerate(values))} END"

    domain = attribute.domain
    shares = [f"p{code}" for code in range(domain.size)]
    columns = {
        "prediction": chosen(typed_sql(layout, attribute, list(domain.labels))),
        "probability": chosen(shares),
    }
    if domain.numbers:
        columns["expected"] = " + ".join(
            f"{p} * {literal(n)}" for p, n in zip(shares, domain.numbers, strict=True)
        )
    return columns | dict(zip(probability_columns(attribute), shares, strict=True))


def note_differences(fitted: Fitted, attribute: Attribute) -> None:
    """Say where the query cannot do what `predict` does."""
    if not fitted.joint:
        reading = dict.fromkeys(f.group_name for f in fitted.features_of(attribute) if f.protected)
        if reading and fitted.settings.get("collective"):
            log.warning(
                f"This model is collective: predict first estimates the unknown {attribute.name} of related rows, "
                f"in several rounds, and SQL cannot. In the query, these read known values only: {', '.join(reading)}. "
                "So it equals predict --no-collective, and differs from predict in rows that reach an unknown one."
            )
        return
    families = [*fitted.cpds_of(attribute), *children_of(fitted, attribute)]
    read = [feature.attribute for cpd in families for feature in cpd.features] + [
        cpd.attribute for cpd in families
    ]
    is_own_neighbour = any(
        f.attribute == attribute and (f.chain and not f.forward) for c in families for f in c.features
    )
    neighbours = {other.name for other in read if other and other != attribute and other in fitted.attributes}
    neighbours |= {f"{attribute.name} in related rows"} if is_own_neighbour else set()
    if neighbours:
        log.info(
            f"The query equals predict where a row's neighbours are known: {', '.join(sorted(neighbours))}. "
            "It skips one that is NULL, whereas predict sums over that cell's possible values."
        )
