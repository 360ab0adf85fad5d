"""The settings of the conditional learner."""

from dataclasses import dataclass

from prmdb.settings.common import MAX_CHAIN, Settings, as_tuple, check_range, option


@dataclass(frozen=True, kw_only=True)
class ConditionalSettings(Settings):
    """The most accurate model of one column. Features go by the names that `show` prints."""

    max_chain: int | None = option(None, "The most slots in a chain. Default: by effort, from 2 to 4.")
    require: tuple[str, ...] = option((), "Keep the feature of this name in the model.")
    forbid: tuple[str, ...] = option((), "Keep the features of this name out. A * stands for any text.")
    collective: bool = option(
        False, "Predict the unknown targets together, for when most related rows' are unknown."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("max_chain", self.max_chain, 0, MAX_CHAIN)
        object.__setattr__(self, "require", as_tuple(self.require))
        object.__setattr__(self, "forbid", as_tuple(self.forbid))
