"""The query that terms write their SQL into."""

import re
from collections.abc import Callable

import numpy as np

from prmdb.engines.sql import Pipeline, equal, literal, name
from prmdb.features.feature import Feature
from prmdb.features.query import FeatureQuery, Roots, bag_entry
from prmdb.features.reduction import select_list
from prmdb.model.weights import Weights
from prmdb.schema.classes import Layout

Stored = Callable[[Weights], str]

_MOST_INLINE = 256
_LONGEST_TITLE = 56  # bytes; PostgreSQL cuts a name at 63
_LOWEST_SCORE = -600  # below the best; PostgreSQL raises an error where exp() underflows


class ScoreQuery:
    """Three steps: `features` holds the features' values, `inputs` adds what terms derive from them, and
    `source` joins the weights to that.

    `stored` gives the relation that holds a table of weights, with the columns `id` or `key`, and `weights`.
    """

    def __init__(self, layout: Layout, roots: Roots, pipeline: Pipeline, stored: Stored) -> None:
        self.pipeline, self.stored = pipeline, stored
        self.features = FeatureQuery(layout, roots, pipeline)
        self._values: dict[str, str] = {}
        self._inputs: dict[str, str] = {}
        self._attached: list[str] = []
        self._joins: list[str] = []

    def keep(self, value: str, title: str = "") -> str:
        """Carry SQL over the root row `r` through to the scores. `title` names it for a reader."""
        title = "_".join(re.findall(r"\w+", title)).encode()[:_LONGEST_TITLE].decode(errors="ignore")
        return "f." + self._values.setdefault(value, name(f"x{len(self._values) + 1}_{title}".rstrip("_")))

    def value(self, feature: Feature) -> str:
        return self.keep(self.features.value(feature), feature.name)

    def let(self, value: str) -> str:
        """Name SQL over features' values, so that it is written once for all the labels."""
        return "f." + self._inputs.setdefault(value, f"i{len(self._inputs) + 1}")

    def attach(self, relation: str, column: str, key: str) -> str:
        """The alias of a relation's row whose `column` is `key`. Only SQL given to `let` may use it."""
        alias = f"a{len(self._attached) + 1}"
        self._attached.append(f"LEFT JOIN {relation} AS {alias} ON {alias}.{column} = {key}")
        return alias

    def lookup(self, weights: Weights, key: str, cells: int | None = None) -> list[str]:
        """Each weight of the row under `key`, or 0. Keys below a small `cells` need no table."""
        if cells is not None and cells * weights.width <= _MOST_INLINE:
            columns = [list(map(literal, column)) for column in weights.lookup(np.arange(cells)).T.tolist()]
            return [column[0] if cells == 1 else f"([{', '.join(column)}])[{key} + 1]" for column in columns]
        row = self.row(weights, key)
        return [f"coalesce(CAST({row}[{i + 1}] AS DOUBLE), 0)" for i in range(weights.width)]

    def row(self, weights: Weights, key: str) -> str:
        """The list of weights under `key`, or NULL."""
        return f"{self.join(self.stored(weights), key_column(weights), key)}.weights"

    def join(self, relation: str, column: str, key: str) -> str:
        """As `attach`, for use in the scores."""
        alias = f"w{len(self._joins) + 1}"
        self._joins.append(f"LEFT JOIN {relation} AS {alias} ON {alias}.{column} = {key}")
        return alias

    def bag(self, feature: Feature, weights: Weights) -> list[str]:
        """Each weight summed over a bag's items, times their numbers."""
        items, on = self.features.bag(feature)
        entry, groups = bag_entry(feature, "b"), ", ".join(f"b.{column}" for column in on)
        sums = {
            f"s{i}": f"sum(w.weights[{i + 1}] * {entry}) / sqrt(CAST(sum(b.t0) AS DOUBLE))"
            for i in range(weights.width)
        }
        weighted = f"{items} AS b LEFT JOIN {self.stored(weights)} AS w ON w.{key_column(weights)} = b._item"
        step = self.pipeline.add(
            "bag", f"SELECT {groups}, {select_list(sums)} FROM {weighted} GROUP BY {groups}"
        )
        alias = f"w{len(self._joins) + 1}"
        condition = equal([f"{alias}.{column}" for column in on], map(self.keep, on.values()))
        self._joins.append(f"LEFT JOIN {step} AS {alias} ON {condition}")
        return [f"coalesce({alias}.{column}, 0)" for column in sums]

    def source(self) -> str:
        """The FROM clause that every expression given out so far is valid over."""
        values = select_list({column: value for value, column in self._values.items()})
        step = self.pipeline.add("features", f"SELECT {values} FROM {self.features.source()}")
        if self._inputs:
            inputs = select_list({column: value for value, column in self._inputs.items()})
            source = " ".join([f"{step} AS f", *self._attached])
            step = self.pipeline.add("inputs", f"SELECT f.*, {inputs} FROM {source}")
        return " ".join([f"{step} AS f", *self._joins])


def normalised(query: ScoreQuery, kept: dict[str, str], scores: list[str]) -> str:
    """A step with the `kept` columns and the softmax of the scores, as `p0`, `p1` and so on."""
    codes, carried, add = range(len(scores)), ", ".join(kept), query.pipeline.add
    columns = kept | {f"s{code}": f"CAST({score} AS DOUBLE)" for code, score in enumerate(scores)}
    step = add("scores", f"SELECT {select_list(columns)} FROM {query.source()}")
    step = add(
        "best", f"SELECT t.*, greatest({', '.join(f's{code}' for code in codes)}) AS best FROM {step} AS t"
    )
    odds = {f"o{code}": f"exp(greatest(s{code} - best, {_LOWEST_SCORE}))" for code in codes}
    step = add("odds", f"SELECT {carried}, {select_list(odds)} FROM {step}")
    step = add("total", f"SELECT t.*, {' + '.join(odds)} AS total FROM {step} AS t")
    shares = {f"p{code}": f"o{code} / total" for code in codes}
    return add("probabilities", f"SELECT {carried}, {select_list(shares)} FROM {step}")


def key_column(weights: Weights) -> str:
    return '"key"' if weights.by_text else "id"
