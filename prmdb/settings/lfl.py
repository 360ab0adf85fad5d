"""The settings of the latent feature log-linear model."""

from dataclasses import dataclass
from typing import Literal, get_args

from prmdb.errors import PrmdbError, match
from prmdb.settings.common import Settings, as_tuple, check_range, option

Form = Literal["auto", "stereotype", "label", "matrix"]
Objective = Literal["likelihood", "mse"]
Vectors = Literal["auto", "tied", "directed"]


@dataclass(frozen=True, kw_only=True)
class LFLSettings(Settings):
    """A setting left at None or `auto` is chosen on held-out rows."""

    form: Form = option(
        "auto", "LFL: vectors shared by the labels, a vector per label, or a matrix per label."
    )
    between: tuple[str, ...] = option((), "LFL: the two references to use, where the table has more.")
    rank: int | None = option(None, "LFL: latent features in a vector. 0 is the simple log-linear model.")
    components: int | None = option(None, "LFL: the number of factorisations, L, in the stereotype form.")
    base_class: bool = option(False, "LFL: fix the first label's score at zero.")
    vectors: Vectors = option("auto", "LFL: for two references to one table, one vector a row or one a role.")
    objective: Objective = option("likelihood", "LFL: train on log-likelihood, or the mean's squared error.")
    regularization: float | None = option(None, "LFL: the strength of the L2 penalty. 1 is typical.")
    learning_rate: float | None = option(None, "LFL: the size of the first steps. 1 is typical.")
    epochs: int | None = option(None, "LFL: passes over the rows. Giving it turns early stopping off.")
    fits: int | None = option(None, "LFL: the number of fits to average.")
    side_information: bool | None = option(
        None, "LFL: use the attributes of the dyad and its members, and time."
    )
    pooling: bool | None = option(
        None, "LFL: centre each member's vector on the pooled vectors of its partners."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting, choices in {"form": Form, "objective": Objective, "vectors": Vectors}.items():
            object.__setattr__(self, setting, match(str(getattr(self, setting)), get_args(choices), setting))
        object.__setattr__(self, "between", as_tuple(self.between))
        check_range("rank", self.rank, 0, 1024)
        check_range("components", self.components, 1, 256)
        check_range("regularization", self.regularization, 0, 10**6, whole=False)
        check_range("learning_rate", self.learning_rate, 1e-6, 10**6, whole=False)
        check_range("epochs", self.epochs, 1, 100_000)
        check_range("fits", self.fits, 1, 64)
        if self.components and self.form not in ("auto", "stereotype"):
            raise PrmdbError(f"components: the {self.form} form has none. Use the stereotype form.")
