"""The settings of joint models."""

from dataclasses import dataclass

from prmdb.settings.common import MAX_CHAIN, Settings, check_range, option


@dataclass(frozen=True, kw_only=True)
class PRMSettings(Settings):
    """A probabilistic relational model: a CPD for every attribute, in a legal structure."""

    max_chain: int | None = option(None, "The most slots in a chain. Default: by effort, from 2 to 4.")
    max_parents: int = option(5, "PRM: the most parents of one attribute.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("max_chain", self.max_chain, 0, MAX_CHAIN)
        check_range("max_parents", self.max_parents, 0, 8)
