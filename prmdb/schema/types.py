"""What a column's type and name say about it."""

import re
from typing import Literal

Family = Literal["boolean", "integer", "real", "text", "date", "timestamp", "other"]

_FAMILIES: dict[Family, str] = {
    "boolean": r"BOOLEAN",
    "integer": r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)",
    "real": r"FLOAT|DOUBLE|DECIMAL\(.*\)",
    "text": r"VARCHAR( COLLATE .*)?|UUID|ENUM\(.*\)",
    "date": r"DATE",
    "timestamp": r"TIMESTAMP[A-Z_ ]*",
}
NUMBERS = ("integer", "real")
DATES = ("date", "timestamp")


def family(sql_type: str) -> Family:
    """The group of types that are modelled alike."""
    for found, pattern in _FAMILIES.items():
        if re.fullmatch(pattern, sql_type, flags=re.DOTALL):
            return found
    return "other"


def fits_int64(sql_type: str) -> bool:
    return family(sql_type) == "integer" and sql_type not in ("UBIGINT", "HUGEINT", "UHUGEINT")


def words(identifier: str) -> list[str]:
    """The lower-case words of `snake_case`, `camelCase` or `Spaced Names`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", identifier).lower())


def id_stem(column: str) -> str | None:
    """`user` for `user_id` or `userId`, the empty string for `id`, and None for any other name."""
    *stem, last = words(column) or [""]
    return "_".join(stem) if last in ("id", "uuid", "guid") else None
