"""The ways in which a text file writes numbers, dates and truth values, each as SQL over one cell."""

import re
from dataclasses import dataclass, replace

from prmdb.engines.sql import literal

CELL = "cell"
UNITS = "$€£¥₹%"
RIVALS = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}

# These stand for NULL among numbers and dates. In text they are labels: NA is Namibia.
_MISSING = r"(?i)\s*(|\\N|NA|N/A|N\.A\.|NaN|NaT|<NA>|null|none|nil|\?|\.|--?|–|—|#N/A|#[A-Z/0]+[!?])\s*"
_APOSTROPHE, _MINUS = "\u2019", "\u2212"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_CLOCK = r",?[ T]+(\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?)"
_CLOCK_FORMATS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p"]


@dataclass(frozen=True)
class Spelling:
    """`fits` and `value` are SQL over CELL. A `convention` is one that a rival spelling reverses."""

    noun: str
    fits: str
    value: str
    convention: str | None = None
    note: str = ""


def on(expression: str, column: str) -> str:
    """An expression over CELL, applied to a column."""
    return expression.replace(CELL, column)


def matches(pattern: str) -> str:
    return f"regexp_full_match({CELL}, {literal(pattern)})"


def _cast(noun: str, pattern: str, sql_type: str, convention: str | None = None) -> Spelling:
    """A spelling that DuckDB's own cast reads. The pattern keeps the cast from rounding or cutting."""
    value = f"TRY_CAST({CELL} AS {sql_type})"
    return Spelling(noun, f"{matches(f' *({pattern}) *')} AND {value} IS NOT NULL", value, convention)


def _number(mark: str, unit: str, *, whole: bool) -> Spelling:
    """A number as a spreadsheet shows it: grouped, with a unit, or negative in brackets."""
    point, group = (".", ",") if mark == "point" else (",", ".")
    gap = "[ \xa0\u202f]"
    digits = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(([{group}'{_APOSTROPHE}]|{gap})\d{{3}}){{1,4}})"
    digits += "" if whole else rf"([{point}]\d+([eE][-+]\d\d?)?)?"
    sign = f"({re.escape(unit)}{gap}*)?" if unit else ""
    amount = f"{sign}{digits}" + (f"({gap}*{re.escape(unit)})?" if unit else "")
    pattern = rf" *({sign}[-{_MINUS}]?{amount}|{amount}-|\({amount}\)) *"
    bare = f"replace(regexp_replace({CELL}, '([eE][-+])|[^0-9{point}]', '\\1', 'g'), ',', '.')"
    negative = rf"regexp_matches({CELL}, '^[^0-9]*[-{_MINUS}(]|- *$')"
    number = (
        f"TRY_CAST({bare} AS {'BIGINT' if whole else 'DOUBLE'}) * CASE WHEN {negative} THEN -1 ELSE 1 END"
    )
    note = f"read as numbers, without the {unit} sign" if unit else ""
    return Spelling(
        "a number", matches(pattern), f"CASE WHEN {matches(pattern)} THEN {number} END", mark, note
    )


def _date(order: str, *, timed: bool, short_years: bool) -> Spelling:
    """Dates with the year first, a named month, or day and month in the given order. They may be mixed."""
    year = r"(\d\d|\d{4})" if short_years else r"\d{4}"
    shapes = [
        rf"\d\d?/\d\d?/{year}|\d\d?-\d\d?-\d{{4}}",
        rf"\d\d?[- /][A-Za-z]{{3,9}},?[- /]{year}|[A-Za-z]{{3,9}}\.? \d\d?,? \d{{4}}",
        *([rf"\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.{year}"] if order == "dmy" else []),
    ]
    clock = f"({_CLOCK})?" if timed else ""
    words = f"regexp_replace(regexp_replace(trim({CELL}), '{_CLOCK}', ''), '[-/., ]+', ' ', 'g')"
    days = ["%d %m" if order == "dmy" else "%m %d", "%d %b", "%d %B", "%b %d", "%B %d"]
    formats = [f"{day} {year}" for day in days for year in ("%y", "%Y")]
    year_first = matches(rf" *\d{{4}}[-/.]\d\d?[-/.]\d\d?{clock} *")
    year_last = matches(f" *({'|'.join(shapes)}){clock} *")
    value = f"""CAST(CASE WHEN {year_first} THEN try_strptime({words}, '%Y %m %d')
        WHEN {year_last} THEN try_strptime({words}, {formats}) END AS DATE)"""
    if timed:
        time = f"coalesce(nullif(replace(regexp_extract({CELL}, '{_CLOCK}', 1), ' ', ''), ''), '0:00')"
        value += f" + CAST(try_strptime({time}, {_CLOCK_FORMATS}) AS TIME)"
    note = "two-digit years were read as 1969 to 2068" if short_years else ""
    return Spelling("a date", f"{value} IS NOT NULL", value, order, note)


IS_MISSING = matches(_MISSING)
# Leading zeros mark a code, not a number; so do a plus before many digits, and digits that would be rounded.
WHOLE = r"-?(0|[1-9]\d{0,18})|\+[1-9]\d{0,5}"
_DECIMAL = r"-?(0|[1-9]\d{0,14})|\+[1-9]\d{0,5}|[-+]?((0|[1-9]\d*)\.\d*|\.\d+)([eE][-+]?\d+)?"
_DECIMAL += r"|-?\d+[eE][-+]\d+|-?[1-9][eE]\d\d?|[-+]?(?i:inf|infinity)"
LOOKS_NUMERIC = matches(rf"\s*[-+{UNITS}]?(0|[1-9][\d,]*)(\.\d+)?( ?[{UNITS}]| [^\d\s]{{1,4}})?\s*")

TEXT = Spelling("", "TRUE", f"nullif({CELL}, '\\N')")
NOTHING = Spelling("", "FALSE", TEXT.value)


def _compact(pattern: str, century: str, time: str = "") -> Spelling:
    moment = f"try_strptime('{century}' || {CELL}, '%Y%m%d{time}')"
    value = moment if time else f"CAST({moment} AS DATE)"
    return Spelling(
        "a date", f"{matches(pattern)} AND {value} IS NOT NULL", value, note="read as dates, year first"
    )


# Two digits are surely a year only if no day has them.
_SHORT = "[4-9][0-9]{5}"
COMPACT_DATES = [_compact("(19|20)[0-9]{6}", ""), _compact(_SHORT, "19")]


def spellings(units: str, excluded: set[str]) -> list[Spelling]:
    """Every spelling, the plainest first. Only the given units are tried, and no excluded convention."""
    both, decimal = (False, True), _cast("a number", _DECIMAL, "DOUBLE", "point")
    found = [
        NOTHING,
        _cast("a number", WHOLE, "BIGINT"),
        _cast("a number", rf"({WHOLE})(\.0)?", "BIGINT"),
        replace(decimal, value=f"nullif({decimal.value}, CAST('NaN' AS DOUBLE))"),
        _cast("true or false", "(?i:true|false)", "BOOLEAN"),
        _cast("a date", _ISO_DATE, "DATE"),
        _cast("a date", f"{_ISO_DATE}([ T]{_ISO_TIME})?", "TIMESTAMP"),
        _cast("a date", rf"{_ISO_DATE}[ T]{_ISO_TIME}(Z| UTC|[-+]\d\d(:?\d\d)?)", "TIMESTAMPTZ"),
        _cast("a time", r"\d\d:\d\d:\d\d(\.\d+)?", "TIME"),
        *(
            _number(mark, unit, whole=not fraction)
            for unit in ["", *units]
            for mark in ("point", "comma")
            for fraction in both
        ),
        *(
            _date(order, timed=timed, short_years=short_years)
            for short_years in both
            for timed in both
            for order in ("dmy", "mdy")
        ),
        _compact(rf"{_SHORT} \d\d:\d\d:\d\d", "19", " %H:%M:%S"),
        TEXT,
    ]
    return [spelling for spelling in found if spelling.convention not in excluded]
