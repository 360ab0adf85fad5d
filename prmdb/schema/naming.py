"""What the names of tables and columns suggest about keys. Values must bear each suggestion out."""

import re
from enum import IntEnum
from functools import cache

Words = tuple[str, ...]

_KEY_WORDS = {"id", "key", "code", "no", "nr", "num", "number", "uuid", "guid", "pk", "fk", "sk", "ref"}
_LINK_WORDS = {"via", "by", "to"}
_TABLE_AFFIXES = {"t", "tb", "tbl", "table", "dim", "fact", "stg", "raw", "data", "dataset", "export", "list"}
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman", "movies": "movie"}
_OWN_KIND = {
    "parent",
    "manager",
    "mgr",
    "supervisor",
    "boss",
    "report",
    "mother",
    "father",
    "reply",
    "referrer",
    "referred",
}
# Roles, and the tables whose rows can play them.
_PLAYERS = [
    (
        {"rep", "representative", "manager", "mgr", "supervisor", "salesperson", "clerk", "cashier"},
        {"employee", "staff"},
    ),
    (
        {"owner", "author", "creator", "created", "updated", "sender", "recipient", "receiver", "assignee"}
        | {"follower", "followee", "friend", "buyer", "seller", "reviewer"},
        {"user", "person", "member"},
    ),
]


class Hint(IntEnum):
    """How a column's name points to a table, the strongest first."""

    TABLE = 0  # customer_id -> customers
    KEY = 1  # sku -> products.sku
    QUALIFIED = 2  # billing_address_id -> addresses
    BARE = 3  # country -> countries
    SHORTENED = 4  # cust_id -> customers
    ROLE = 5  # reports_to -> employees
    NONE = 6  # some_id -> any table, on the evidence of its values alone


@cache
def words(title: str) -> Words:
    """The singular, lower-case words of a name: `OrderDetails` gives (order, detail)."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", title)
    return tuple(map(_singular, re.findall(r"[^\W_]+", spaced.lower()))) or (title,)


def _singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    return re.sub(r"(?<=ss|ch|sh|us)es$|(?<=x)es$|(?<=\w[^su])s$", "", re.sub(r"(?<=\w\w)ies$", "y", word))


@cache
def _subject(table: str) -> str:
    """What one row of a table is, as one word: `dim_order_items` gives orderitem."""
    return "".join(word for word in words(table) if word not in _TABLE_AFFIXES) or "".join(words(table))


def _stem(column: str) -> Words | None:
    """A key-like name without the word that makes it one: (billing, address) for `billing_address_id`."""
    parts = words(column)
    if parts[-1] in _KEY_WORDS:
        return parts[:-1]
    if parts[0] in ("id", "fk"):
        return parts[1:]
    fused = re.fullmatch(r"(.{3,})(?:id|key)", parts[-1])
    return (*parts[:-1], fused[1]) if fused else None


def is_key_like(column: str) -> bool:
    return _stem(column) is not None


def _same(word: str, subject: str) -> bool:
    """Equal but for a last e, which the plural hides: `houses` and `buses` lose the same ending."""
    return word.removesuffix("e") == subject.removesuffix("e")


def own_key(table: str, columns: list[str]) -> str | None:
    """The column that is named as the table's own key: `id`, `order_id`, or a shortened first column."""
    subject = _subject(table)
    stems = {column: "".join(stem) for column in columns if (stem := _stem(column)) is not None}
    named = [column for column, stem in stems.items() if _same(stem, subject)]
    named = [column for column in columns if column.lower() in ("id", "_id", "uuid")] + named
    first = stems.get(columns[0])
    if first is not None and subject.startswith(first):
        named.append(columns[0])
    # A number or a code beside a true id is a label for people.
    return min(named, key=lambda column: not column.lower().endswith("id"), default=None)


def hint(table: str, column: str, target: str, key: str) -> Hint | None:
    """How `table.column` suggests `target.key`, if it does."""
    stem, parts, subject = _stem(column), words(column), _subject(target)
    if stem is None and parts[-1] in _LINK_WORDS and len(parts) > 1:
        stem = parts[:-1]
    elif stem is None:
        if _same("".join(parts), subject) and table != target:
            return Hint.BARE
        if parts == words(key) and table != target:
            return Hint.KEY
        return Hint.ROLE if _plays(parts, table == target, subject) and len(parts) == 1 else None
    if not stem:
        return None
    if table != target and _same("".join(stem), subject):
        return Hint.TABLE
    if table != target and parts == words(key):
        return Hint.KEY
    if any(_same("".join(stem[start:]), subject) for start in range(1, len(stem))):
        return Hint.QUALIFIED
    if _stem(key) and len(parts) > len(words(key)) and parts[-len(words(key)) :] == words(key):
        return Hint.QUALIFIED
    if (
        table != target
        and len(stem[-1]) >= 3
        and subject[:-2].startswith(stem[-1])
        and subject[:-2] != stem[-1]
    ):
        return Hint.SHORTENED
    if _plays(stem, table == target, subject):
        return Hint.ROLE
    return Hint.NONE if table != target else None


def _plays(role: Words, is_own_table: bool, subject: str) -> bool:
    if is_own_table and role[-1] in _OWN_KIND:
        return (
            role[-1] not in _PLAYERS[0][0]
            or any(subject in tables for _, tables in _PLAYERS)
            or subject == "emp"
        )
    return any(role[-1] in roles and subject in tables for roles, tables in _PLAYERS)
