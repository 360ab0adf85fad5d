"""The Bayesian Interchange Format, in the dialects of bnlearn, pgmpy and pyAgrum."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from prmdb.arrays import Floats
from prmdb.errors import PrmdbError, suggest
from prmdb.inference.node import Node

MAX_CELLS = 50_000_000
MAX_PARENTS = 30
ROUNDING = 0.02  # Published tables are rounded to as few as two decimals.

_PUNCTUATION = frozenset("{}()[]|,;")
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z)
    | ( "[^"\n]*" | [{}()\[\]|,;] | (?:[^\s{}()\[\]|,;/] | /(?![/*]))+ )""",
    re.VERBOSE | re.DOTALL,
)
_PROPERTY = re.compile(r'(?:"[^"\n]*"|[^;])*')
_KEYWORDS = {"default", "discrete", "network", "probability", "property", "table", "type", "variable"}


class _Tokens:
    """A cursor over the text, whose errors give the line."""

    def __init__(self, text: str, source: str) -> None:
        self._text, self._source = text, source
        self.position = self._end = 0

    def error(self, message: str, position: int | None = None) -> PrmdbError:
        line = self._text.count("\n", 0, self.position if position is None else position) + 1
        return PrmdbError(f"{self._source}, line {line}: {message}")

    def next(self) -> str | None:
        while found := _TOKEN.search(self._text, self._end):
            self.position, self._end = found.span()
            if found[1]:
                return found[1]
        return None

    def take(self, *expected: str) -> str:
        token = self.next()
        if token is None or (expected and token not in expected):
            wanted = " or ".join(map(repr, expected)) or "more"
            found = "the end of the file" if token is None else repr(token[:40])
            raise self.error(f"expected {wanted}, but found {found}.")
        return token

    def words(self, *ends: str) -> tuple[list[list[str]], str]:
        """The words before one of `ends`, split at commas, and that end."""
        pieces: list[list[str]] = [[]]
        while (token := self.take()) not in ends:
            if token == ",":
                pieces.append([])
            elif token in _PUNCTUATION:
                raise self.error(f"expected {ends[-1]!r}, but found {token!r}.")
            else:
                pieces[-1].append(token.strip('"'))
        return pieces, token

    def names(self, end: str, count: int | None = None) -> list[str]:
        """A list of names. Commas or spaces separate them; where commas do, a name may hold spaces."""
        pieces, _ = self.words(end)
        return [" ".join(piece) for piece in pieces] if len(pieces) > 1 or count == 1 else pieces[0]

    def numbers(self, count: int) -> Floats:
        start, numbers = self.position, []
        for word in itertools.chain(*self.words(";")[0]):
            try:
                numbers.append(float(word))
            except ValueError:
                raise self.error(f"expected a probability or ';', but found {word[:40]!r}.", start) from None
        if len(numbers) != count:
            raise self.error(f"expected {count} probabilities, but found {len(numbers)}.", start)
        if not all(0 <= number <= 1 + ROUNDING for number in numbers):
            raise self.error("a probability is not between 0 and 1.", start)
        return np.array(numbers)

    def statements(self, *openers: str) -> Iterator[str]:
        """The first token of each statement up to the closing brace, apart from properties."""
        while (token := self.take(*openers, "property", "}")) != "}":
            if token == "property":
                self._end += len(_PROPERTY.findall(self._text[self._end : self._end + 10_000])[0])
                self.take(";")
            else:
                yield token


def parse(text: str, source: str) -> list[Node]:
    """The nodes of a network, in the order declared. `source` names the text in errors."""
    tokens = _Tokens(text, source)
    states: dict[str, tuple[str, ...]] = {}
    nodes: dict[str, Node] = {}
    positions: dict[str, int] = {}
    room = MAX_CELLS
    while token := tokens.next():
        start = tokens.position
        if token == "network":
            tokens.words("{")
            list(tokens.statements())
        elif token == "variable":
            name = tokens.names("{", 1)[0]
            if name in states:
                raise tokens.error(f"{name} is declared twice.")
            states[name], positions[name] = _states(tokens, name), start
        elif token == "probability":
            node = _node(tokens, states, room)
            if node.name in nodes:
                raise tokens.error(f"{node.name} has two probability blocks.", start)
            nodes[node.name], positions[node.name] = node, start
            room -= node.table.size
        elif token != ";":
            raise tokens.error(f"expected 'network', 'variable' or 'probability', but found {token[:40]!r}.")
    if not states:
        raise tokens.error("the file declares no variable.")
    for name in states:
        if name not in nodes:
            raise tokens.error(f"{name} has no probability block.", positions[name])
    try:
        TopologicalSorter({name: node.parents for name, node in nodes.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise tokens.error(f"the network has a cycle: {' -> '.join(cycle)}.", positions[cycle[0]]) from None
    return [nodes[name] for name in states]


def _states(tokens: _Tokens, name: str) -> tuple[str, ...]:
    states: list[str] = []
    for _ in tokens.statements("type"):
        tokens.take("discrete")
        tokens.take("[")
        count = tokens.take()
        tokens.take("]")
        tokens.take("{")
        states = tokens.names("}", 1 if count == "1" else None)
        if count != str(len(states)) or len(set(states)) != len(states):
            raise tokens.error(f"{name} declares {count} states, but lists {len(set(states))} distinct ones.")
        tokens.take(";")
    if not states:
        raise tokens.error(f"{name} has no states. Add: type discrete [ 2 ] {{ yes, no }};")
    return tuple(states)


def _family(tokens: _Tokens, states: dict[str, tuple[str, ...]]) -> list[str]:
    """The child and its parents, from `(child | a, b)` or the older `("child" "a" "b")`."""
    tokens.take("(")
    pieces, end = tokens.words("|", ")")
    if end == "|":
        pieces += tokens.words(")")[0]
    family = []
    for piece in pieces:
        family += [" ".join(piece)] if " ".join(piece) in states or not piece else piece
    for name in family:
        if name not in states:
            raise tokens.error(f"{name!r} is not a variable declared above. {suggest(name, states)}")
    if len(set(family)) != len(family):
        raise tokens.error(f"the probability block of {family[0]} names a variable twice.")
    return family


def _node(tokens: _Tokens, states: dict[str, tuple[str, ...]], room: int) -> Node:
    name, *parents = _family(tokens, states)
    start, labels = tokens.position, len(states[name])
    shape = [len(states[parent]) for parent in parents]
    if math.prod(shape) * labels > room or len(parents) > MAX_PARENTS:
        raise tokens.error(
            f"{name} passes the limit of {MAX_PARENTS} parents or {MAX_CELLS:,} probabilities."
        )
    table = np.full([*shape, labels], np.nan)
    default = np.full(labels, np.nan)
    tokens.take("{")
    for token in tokens.statements("(", "table", "default"):
        line = tokens.position
        if token == "table":  # Here the child's state varies slowest.
            given = table[...] = tokens.numbers(table.size).reshape(labels, -1).T.reshape(table.shape)
        elif token == "default":
            given = default = tokens.numbers(labels)
        else:
            cell = _cell(tokens, parents, states)
            given = table[cell] = tokens.numbers(labels)
        if np.abs(given.sum(axis=-1) - 1).max() > ROUNDING + 1e-9:
            raise tokens.error(f"the probabilities of {name} do not sum to 1.", line)
    table = np.where(np.isnan(table), default, table)
    if np.isnan(table).any():
        gap = np.unravel_index(np.isnan(table).argmax(), table.shape)
        row = ", ".join(states[parent][state] for parent, state in zip(parents, gap, strict=False))
        raise tokens.error(f"{name} has no probabilities for ({row}).", start)
    return Node(name, states[name], tuple(parents), table / table.sum(axis=-1, keepdims=True))


def _cell(tokens: _Tokens, parents: list[str], states: dict[str, tuple[str, ...]]) -> tuple[int, ...]:
    row = tokens.names(")", len(parents))
    if len(row) != len(parents):
        raise tokens.error(f"expected the states of {len(parents)} parents, but found {len(row)}.")
    for parent, state in zip(parents, row, strict=True):
        if state not in states[parent]:
            raise tokens.error(
                f"{parent} has no state {state!r}. Its states are: {', '.join(states[parent])}."
            )
    return tuple(states[parent].index(state) for parent, state in zip(parents, row, strict=True))


def identifiers(names: Iterable[str], *, numbers: bool = False) -> list[str]:
    """Distinct spellings that every reader accepts. `numbers` lets whole numbers stay as they are."""
    spelled: dict[str, None] = {}
    for name in names:
        for sign, word in (("<", "lt"), (">", "gt"), ("=", "eq"), ("+", "plus")):
            name = name.replace(sign, f"_{word}_") if sign in name else name
        word = re.sub(r"\W+", "_", name, flags=re.ASCII)
        if not (word.isidentifier() or (numbers and word.isdigit())) or word in _KEYWORDS:
            word = f"_{word}"
        candidates = itertools.chain(
            [word], (f"{'_' * word.isdigit()}{word}_{n}" for n in itertools.count(2))
        )
        spelled[next(candidate for candidate in candidates if candidate not in spelled)] = None
    return list(spelled)


def render(nodes: Sequence[Node]) -> str:
    """The network as BIF text, with names and states respelled by `identifiers`."""
    names = dict(zip((node.name for node in nodes), identifiers(node.name for node in nodes), strict=True))
    states = {node.name: identifiers(node.states, numbers=True) for node in nodes}
    lines = ["network prmdb {", "}"]
    for node in nodes:
        listed = ", ".join(states[node.name])
        lines += [
            f"variable {names[node.name]} {{",
            f"  type discrete [ {len(node.states)} ] {{ {listed} }};",
            "}",
        ]
    for node in nodes:
        given = " | " + ", ".join(names[parent] for parent in node.parents) if node.parents else ""
        lines.append(f"probability ( {names[node.name]}{given} ) {{")
        rows = itertools.product(*(states[parent] for parent in node.parents))
        for row, probabilities in zip(rows, node.table.reshape(-1, len(node.states)).tolist(), strict=True):
            opener = f"({', '.join(row)})" if row else "table"
            # pyAgrum reads an exponent only after a decimal point.
            numbers = (
                np.format_float_scientific(p, trim="0") if 0 < p < 1e-4 else repr(p) for p in probabilities
            )
            lines.append(f"  {opener} {', '.join(numbers)};")
        lines.append("}")
    return "\n".join(lines) + "\n"
