"""The names, literals and comparisons in some SQL, each with its place in the text.

It reads tokens, since it is given agents' SQL and the bodies of routines, and `trees` can read neither.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.effects import only_reads
from pytest_birdinteract.sql.rounding import places_kept
from pytest_birdinteract.sql.tokens import (
    Edit,
    Token,
    code_tokens,
    key_at,
    outermost,
    paired,
    with_replacements,
)

# fmt: off
_ENDS_AN_OPERAND = frozenset({
    "select", "from", "where", "and", "or", "not", "when", "then", "else", "on", "having", "by", "set", "as",
    "distinct", "group", "order", "limit", "union", "intersect", "except", "join", "left", "right", "inner",
    "cross", "full", "window", "is", "between", "if", "elsif", "return", "returning", "begin", "loop",
    "while", "asc", "desc", "execute", "into", "end", ",", ";", "=", "<", ">", "<=", ">=", "<>", "!=", ":=",
})
# fmt: on
_OPERATOR = re.compile(r"->>|->|#>>|#>|@>|<@|<=|>=|<>|!=|:=|=>|<<|>>|\|\|")
_PATH_STEP = re.compile(r"\w+")
_DAYS = re.compile(r"interval '(\d+) days?'", re.IGNORECASE)
_NEARBY = 5
_RUNNING_CLOCKS = ("clock_timestamp", "statement_timestamp")


@dataclass(frozen=True)
class Predicate:
    """Two operands, as ranges of tokens, and the operator between them. A BETWEEN gives two."""

    left: range
    operator: str
    right: range


class SqlText:
    """One SQL string, as tokens. The body of a routine is read as SQL too, and `>=` is one token."""

    def __init__(self, sql: str, dialect: DialectName) -> None:
        self.sql = sql
        self.dialect = dialect
        self.tokens = paired(_tokens(sql, dialect, 0))
        self.keys = [token.key for token in self.tokens]

    @cached_property
    def words(self) -> list[str]:
        """For each token, the name in lower case that it may stand for, or else the empty string."""
        return [_word(token) for token in self.tokens]

    @cached_property
    def only_reads(self) -> bool:
        return only_reads(self.sql, self.dialect)

    @cached_property
    def comparisons(self) -> list[Predicate]:
        found = []
        for index, key in enumerate(self.keys):
            if key in ("<", ">", "<=", ">=", "=", "<>", "!="):
                found.append(Predicate(self.operand_before(index), key, self.operand_after(index)))
            elif key == "between":
                left = self.operand_before(index - (self.key(index - 1) == "not"))
                low = self.operand_after(index)
                found += [Predicate(left, ">=", low), Predicate(left, "<=", self.operand_after(low.stop))]
        return [each for each in found if each.left and each.right and "preceding" not in self.of(each.right)]

    @cached_property
    def operand_pairs(self) -> list[tuple[range, range]]:
        """Each operand of a comparison, with the one that it is compared with."""
        return [
            pair for each in self.comparisons for pair in ((each.left, each.right), (each.right, each.left))
        ]

    @property
    def rounding(self) -> set[int]:
        """The numbers of places that its calls of ROUND keep."""
        return places_kept(self.tokens)

    def key(self, index: int) -> str:
        return key_at(self.tokens, index)

    def of(self, span: range) -> tuple[str, ...]:
        """The keys of these tokens."""
        return tuple(self.keys[span.start : span.stop])

    def text(self, span: range) -> str:
        return self.sql[self.tokens[span.start].start : self.tokens[span[-1]].end]

    def number(self, span: range) -> float | None:
        """The value of an operand that is just a number, or an interval of some days."""
        if days := _DAYS.fullmatch(" ".join(self.of(span)[:3])):
            return float(days[1]) if len(span) == 2 else None
        if len(span) <= 2 and self.tokens[span[-1]].kind == "number" and self.of(span)[:-1] in ((), ("-",)):
            return float("".join(self.of(span)))
        return None

    def operand_before(self, index: int) -> range:
        return range(self.run_until(self._ends_an_operand, index, -1) + 1, index)

    def operand_after(self, index: int) -> range:
        return range(index + 1, self.run_until(self._ends_an_operand, index))

    def run_until(self, is_end: Callable[[int], bool], index: int, step: int = 1) -> int:
        """The next index that `is_end`, outside inner brackets, or else that of the enclosing bracket."""
        for position in outermost(self.tokens, index + step, step):
            if not self.tokens[position].reach and is_end(position):
                return position
            index = position
        return index + step

    def sources(self, span: Iterable[int]) -> set[str]:
        """The names in these tokens, and those in the definition of each one that is an alias."""
        return self.behind({self.words[index] for index in span} - {""})

    def behind(self, words: Iterable[str]) -> set[str]:
        """These names, and those in the definitions of the aliases, variables and functions among them."""
        names = set(words)
        waiting = set(names)
        while waiting:
            found = {self.words[i] for part in self._aliases.get(waiting.pop(), ()) for i in part} - {""}
            waiting |= found - names
            names |= found
        return names

    def definitions_of(self, alias: str) -> list[range]:
        return self._aliases.get(alias, [])

    def with_edits(self, edits: Iterable[Edit]) -> str:
        return with_replacements(self.sql, sorted(edits, key=lambda edit: edit[0]))

    @cached_property
    def _aliases(self) -> dict[str, list[range]]:
        found: dict[str, list[range]] = {}
        for index, key in enumerate(self.keys[:-1]):
            if key in ("as", "into") and self.words[index + 1]:
                found.setdefault(self.words[index + 1], []).append(self.operand_before(index))
            elif key == ":=" and self.words[index - 1]:
                found.setdefault(self.words[index - 1], []).append(self.operand_after(index))
            elif key == "function" and (name := self._routine_name(index)):
                found.setdefault(name, []).append(self._body_after(index))
        return found

    def _routine_name(self, index: int) -> str:
        if self.key(index - 1) not in ("create", "replace") or "(" not in self.keys[index:]:
            return ""
        return self.words[self.keys.index("(", index) - 1]

    def _body_after(self, index: int) -> range:
        quotes = (n for n in range(index, len(self.keys)) if self.sql[self.tokens[n].start] == "$")
        marks = [n for n in quotes if self.keys[n] == ";"]
        return range(*marks[:2]) if len(marks) > 1 else range(index, len(self.keys))

    def _ends_an_operand(self, index: int) -> bool:
        key = self.keys[index]
        is_call = key in ("left", "right") and self.key(index + 1) == "("
        return key in _ENDS_AN_OPERAND and not is_call and (self.key(index - 1), key) != ("within", "group")


def texts_of(sqls: Iterable[str], dialect: DialectName) -> list[SqlText]:
    return [SqlText(sql, dialect) for sql in sqls]


def with_one_clock(text: SqlText) -> SqlText:
    """With `now()` for each of PostgreSQL's clocks that runs on inside a transaction."""
    clocks = (t for n, t in enumerate(text.tokens) if t.key in _RUNNING_CLOCKS and text.key(n + 1) == "(")
    edits = [(token.start, token.end, "now") for token in clocks]
    return SqlText(text.with_edits(edits), text.dialect) if edits else text


def keys_of(texts: Iterable[SqlText]) -> list[str]:
    return [key for text in texts for key in text.keys if key != ";"]


def words_of(texts: Iterable[SqlText]) -> set[str]:
    """Every name, and every step of a string that may be a JSON path."""
    strings = (token.text for text in texts for token in text.tokens if token.kind == "string")
    steps = {step.lower() for string in strings for step in _PATH_STEP.findall(string)}
    return ({word for text in texts for word in text.words} | steps) - {""}


def where_they_differ(first: Sequence[SqlText], second: Sequence[SqlText]) -> set[str]:
    """The names at and around the places where two texts differ, and in the comparisons there."""
    sides = [
        [(text, index) for text in texts for index in range(len(text.keys))] for texts in (first, second)
    ]
    ours, theirs = ([text.keys[index] for text, index in side] for side in sides)
    names: set[str] = set()
    for tag, *ends in SequenceMatcher(None, ours, theirs, autojunk=len(ours) > 600).get_opcodes():
        for side, start, stop in zip(sides, ends[::2], ends[1::2], strict=True) if tag != "equal" else ():
            for text, index in side[max(start - _NEARBY, 0) : stop + _NEARBY]:
                names |= text.sources([index])
            for text, index in side[start:stop][:_NEARBY]:
                for each in (each for each in text.comparisons if index in each.left or index in each.right):
                    names |= text.sources([*each.left, *each.right])
    return names


def string_value(token: Token) -> str:
    return token.text[token.text.find("'") + 1 : -1].replace("''", "'")


def _word(token: Token) -> str:
    if token.kind == "string":
        # The last step of a JSON path names a value as a column's name does.
        return "".join(_PATH_STEP.findall(token.text)[-1:]).lower()
    return (token.name or "").lower()


def _tokens(sql: str, dialect: DialectName, offset: int) -> Iterator[Token]:
    position = 0
    for token in code_tokens(sql, dialect):
        if token.start < position:
            continue
        operator = token.kind == "symbol" and _OPERATOR.match(sql, token.start)
        text, key = (operator[0], operator[0]) if operator else (token.text, token.key)
        position = token.start + len(text)
        if token.kind == "string" and text.startswith("$"):
            # A semicolon stands for each of the quotes around a routine's body.
            tag = text.index("$", 1) + 1
            yield Token("symbol", ";", offset + token.start + tag - 1, ";")
            yield from _tokens(text[tag:-tag], dialect, offset + token.start + tag)
            yield Token("symbol", ";", offset + token.end - tag, ";")
        else:
            yield Token(token.kind, text, offset + token.start, key)
