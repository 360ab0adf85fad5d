"""What a user can say about files that do not speak for themselves."""

import codecs
from dataclasses import dataclass

from prmdb.errors import PrmdbError, match
from prmdb.settings.common import as_tuple, check_range, option


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read files. What is left as None is worked out from each file."""

    encoding: str | None = option(None, "The text encoding, if not UTF-8, UTF-16 or Windows-1252.")
    delimiter: str | None = option(None, "What separates fields, such as ';', 'tab' or 'space'.")
    header: int | None = option(None, "The line that names the columns, or 0 if none does.")
    decimal: str | None = option(None, "The decimal mark: point or comma.")
    dates: str | None = option(None, "The order of a date such as 01/02/2024: dmy or mdy.")
    null: tuple[str, ...] = option((), "A further text that stands for NULL, such as -999.")
    text: tuple[str, ...] = option((), "A column to keep as text, exactly as written.")

    def __post_init__(self) -> None:
        check_range("header", self.header, 0, 1000)
        object.__setattr__(self, "text", as_tuple(self.text))
        object.__setattr__(self, "null", as_tuple(self.null))
        if self.decimal:
            mark = {".": "point", ",": "comma"}.get(self.decimal, self.decimal)
            object.__setattr__(self, "decimal", match(mark, ["point", "comma"], "decimal mark"))
        if self.dates:
            object.__setattr__(self, "dates", match(self.dates, ["dmy", "mdy"], "order of dates"))
        if self.delimiter:
            delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter, self.delimiter)
            if len(delimiter) != 1 and delimiter != "::":
                raise PrmdbError(f"{delimiter}: not a delimiter. Give one character, '::', tab or space.")
            object.__setattr__(self, "delimiter", delimiter)
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise PrmdbError(
                f"{self.encoding}: no such encoding. Try latin-1, cp1250 or shift-jis."
            ) from None
