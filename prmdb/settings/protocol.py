"""The settings of `evaluate`."""

from dataclasses import dataclass
from datetime import date

from prmdb.errors import PrmdbError
from prmdb.settings.common import check_range, option


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How to hold rows out. Rows that have a time are held out in order of time, unless told otherwise."""

    folds: int = option(5, "The number of blocks of rows to hold out in turn.")
    group_by: str | None = option(None, "Keep the rows that share a value of this column (T.C) in one fold.")
    split_at: str | date | None = option(None, "Learn from the rows before this date, and test on the rest.")
    shuffle: bool = option(False, "Draw folds at random even though the rows have a time.")

    def __post_init__(self) -> None:
        check_range("folds", self.folds, 2, 1000)
        if self.split_at is not None and (self.group_by or self.shuffle):
            raise PrmdbError("split_at holds out by time, so it goes with neither group_by nor shuffle.")
