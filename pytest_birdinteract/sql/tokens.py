"""A small SQL lexer, because importing sqlglot would slow the start of every worker.

It loses nothing (the tokens' texts add up to the SQL) and never raises: an unclosed quote or comment runs
to the end.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, cast

from pytest_birdinteract.core.dialects import DIALECTS, DialectName

Kind = Literal["space", "comment", "string", "quoted", "word", "number", "symbol"]

_LONGEST_REMEMBERED = 10_000
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_NAMING_WORDS = frozenset(
    {"as", "copy", "exists", "function", "into", "procedure", "recursive", "references", "table", "view"}
)
_SETS_REPLICATION_ROLE = re.compile(
    r"""\b(?:set\s+(?:session\s+|local\s+)?"?|set_config\s*\(\s*'+)session_replication_role\b""",
    re.IGNORECASE,
)


class Token(NamedTuple):
    """One piece of SQL text, and where it starts.

    `quoted` is a quoted name. A `symbol` is one character, or `::`.
    """

    kind: Kind
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """What to compare with a keyword or a symbol: a word in lower case, anything else as written."""
        return self.text.lower() if self.kind == "word" else self.text

    @property
    def name(self) -> str | None:
        """The name that a word or a quoted name stands for."""
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[-1] * 2, self.text[-1])
        return self.key if self.kind == "word" else None


def tokenize(sql: str, dialect: DialectName) -> Iterator[Token]:
    rules = re.compile(DIALECTS[dialect].token_pattern, re.VERBOSE | re.DOTALL)
    position = 0
    while match := rules.match(sql, position):
        end = (comment_end(sql, position) or len(sql)) if match[0] == "/*" else match.end()
        yield Token(cast(Kind, match.lastgroup), sql[position:end], position)
        position = end


def comment_end(text: str, position: int) -> int | None:
    """Where a block comment ends, with those nested in it. None if it is never closed."""
    depth = 0
    for mark in _COMMENT_EDGE.finditer(text, position):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def code_tokens(sql: str, dialect: DialectName) -> list[Token]:
    """The tokens without white space and comments."""
    # One grade reads the same few strings many times.
    return list((_remembered_tokens if len(sql) <= _LONGEST_REMEMBERED else _code_tokens)(sql, dialect))


def _code_tokens(sql: str, dialect: DialectName) -> tuple[Token, ...]:
    return tuple(token for token in tokenize(sql, dialect) if token.kind not in ("space", "comment"))


_remembered_tokens = lru_cache(16)(_code_tokens)


def split_at_semicolons(tokens: Sequence[Token]) -> list[list[Token]]:
    """The non-empty runs between semicolons. The body of a trigger or of BEGIN ATOMIC is cut too."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ";":
            runs.append([])
        else:
            runs[-1].append(token)
    return [run for run in runs if run]


def call_arguments(tokens: Sequence[Token], opening: int) -> tuple[list[list[Token]], int] | None:
    """The arguments after the `(` at index `opening`, and the index of its `)`. None if it never closes."""
    arguments: list[list[Token]] = [[]]
    depth = 0
    for index in range(opening + 1, len(tokens)):
        text = tokens[index].text
        if depth == 0 and text == ")":
            return (arguments if arguments != [[]] else []), index
        depth += (text in ("(", "[")) - (text in (")", "]"))
        if depth == 0 and text == ",":
            arguments.append([])
        else:
            arguments[-1].append(tokens[index])
    return None


def key_at(tokens: Sequence[Token], index: int) -> str:
    """The empty string beyond either end."""
    return tokens[index].key if 0 <= index < len(tokens) else ""


def is_being_named(tokens: Sequence[Token], name: int, closing: int) -> bool:
    """Whether `name (...)`, between these indexes, names a relation, an alias or a routine."""
    before = key_at(tokens, name - 1)
    after = [key_at(tokens, closing + ahead) for ahead in range(1, 5)]
    if before in _NAMING_WORDS or [key for key in after if key not in ("not", "materialized")][:2] == [
        "as",
        "(",
    ]:
        return True
    if before == ")":
        return key_at(tokens, _opening_of(tokens, name - 1) - 1) not in ("on", "operator")
    return before == "on" and {"create", "index"} <= {key_at(tokens, name - back) for back in range(2, 10)}


def sets_replication_role(text: str, dialect: DialectName) -> bool:
    """It looks inside strings too, which may be a routine's body or the SQL in a task's Python test."""
    if not DIALECTS[dialect].has_replication_role or "session_replication_role" not in text.lower():
        return False
    return bool(_SETS_REPLICATION_ROLE.search(" ".join(token.text for token in code_tokens(text, dialect))))


def with_replacements(sql: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Each is a start, an end and the new text, in the SQL's order. One inside an earlier one is dropped."""
    pieces, position = [], 0
    for start, end, text in replacements:
        if start >= position:
            pieces += [sql[position:start], text]
            position = end
    return "".join([*pieces, sql[position:]])


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _opening_of(tokens: Sequence[Token], closing: int) -> int:
    depth = 0
    for index in range(closing, -1, -1):
        depth += (tokens[index].text == ")") - (tokens[index].text == "(")
        if depth == 0:
            return index
    return 0
