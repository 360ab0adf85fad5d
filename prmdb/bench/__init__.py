"""The papers' experiments. Each is a module with `run(request: Request) -> Report`, listed here."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from prmdb.errors import match

if TYPE_CHECKING:
    from prmdb.bench.experiment import Report


@dataclass(frozen=True)
class Experiment:
    module: str
    about: str
    source: str  # the real data set, and where it is found


_MOVIELENS = "from https://grouplens.org/datasets/movielens/"

EXPERIMENTS = {
    "newton-greiner": Experiment(
        "newton_greiner",
        "Compare PRMs and hierarchical PRMs with four collaborative filters.",
        f"EachMovie, which is no longer distributed, or MovieLens, {_MOVIELENS}",
    ),
    "usps": Experiment(
        "usps",
        "Complete the hidden lower half of handwritten digits.",
        "the USPS digits, zip.train.gz and zip.test.gz, from https://hastie.su.domains/ElemStatLearn/",
    ),
    "kinship": Experiment(
        "kinship",
        "Predict the kinship term that one person uses for another.",
        "the Alyawarra kinship terms of Denham (1973), as prepared by Kemp et al. (2006), in kinship.tsv",
    ),
    "cold-start": Experiment(
        "cold_start", "Predict the votes of new people, and for new movies.", f"MovieLens 100K, {_MOVIELENS}"
    ),
    "mmmf": Experiment(
        "mmmf", "Compare LFL with maximum-margin matrix factorisation.", f"MovieLens 1M, {_MOVIELENS}"
    ),
}


def run(experiment: str, **options: Any) -> "Report":
    """Run an experiment. `options` are the fields of `prmdb.bench.experiment.Request`."""
    from prmdb.bench.experiment import Report, Request

    chosen, request = EXPERIMENTS[match(experiment, EXPERIMENTS, "experiment")], Request(**options)
    report: Report = import_module(f"prmdb.bench.{chosen.module}").run(request)
    if request.data is not None:
        return report
    warning = f"This ran on generated data, so the published figures do not apply. For {chosen.source}, give --data."
    return Report(report.table, [*report.notes, warning])
