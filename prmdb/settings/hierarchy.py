"""The settings of hierarchical joint models."""

from dataclasses import dataclass
from typing import Literal, get_args

from prmdb.errors import match
from prmdb.settings.common import as_tuple, check_range, option
from prmdb.settings.joint import PRMSettings

Learner = Literal["score", "flags"]
Form = Literal["sums", "tables"]

MAX_SUBCLASSES = 64
AUTO_GAIN = 0.01  # `min_gain` where the user did not ask for a hierarchy


@dataclass(frozen=True, kw_only=True)
class HPRMSettings(PRMSettings):
    """A PRM whose classes split into subclasses, each with CPDs of its own."""

    hierarchy: Learner = option(
        "score", "hPRM: split where the score gains, or by the most common flag combinations."
    )
    subclasses: int | None = option(
        None, "hPRM: the most subclasses by attribute. Default: by effort; 12 for flags."
    )
    specialise: tuple[str, ...] = option((), "hPRM: learn a hierarchy for this table only.")
    cpds: Form = option(
        "sums", "hPRM: sums has row tendencies and label shares; tables has medians and modes."
    )
    min_gain: float = option(
        0.0, f"hPRM: nats a row that a learned hierarchy must save; {AUTO_GAIN} under auto."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(
            self, "hierarchy", match(str(self.hierarchy), get_args(Learner), "hierarchy learner")
        )
        object.__setattr__(self, "cpds", match(str(self.cpds), get_args(Form), "form of CPD"))
        object.__setattr__(self, "specialise", as_tuple(self.specialise))
        check_range("subclasses", self.subclasses, 1, MAX_SUBCLASSES)
        check_range("min_gain", self.min_gain, 0, 100, whole=False)
