"""The lexer, and the one place that pairs brackets.

It loses nothing (the tokens' texts add up to the SQL) and never raises: an unclosed quote, comment or bracket
runs to the end. It is ours because every statement of an episode passes through it, and sqlglot is too slow.
"""

import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from pytest_birdinteract.core.dialects import DIALECTS, SPACE, DialectName

Kind = Literal["space", "comment", "string", "quoted", "word", "number", "symbol"]
Edit = tuple[int, int, str]
"""A start and an end in some SQL, and the text that takes that place."""

_LONGEST_REMEMBERED = 10_000
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_SETS_REPLICATION_ROLE = re.compile(
    r"""\b(?:set\s+(?:session\s+|local\s+)?"?|set_config\s*\(\s*'+)session_replication_role\b""",
    re.IGNORECASE,
)
_NAMING_WORDS = frozenset(
    {"as", "copy", "exists", "function", "into", "procedure", "recursive", "references", "table", "view"}
)
_PAIRING_KEYS = frozenset({"(", "[", ")", "]", "case", "end", ";"})


@dataclass(slots=True)
class Token:
    """One piece of SQL text, and where it starts.

    `quoted` is a quoted name. A `symbol` is one character, or `::`. `key` is what to compare with a keyword
    or a symbol: a word in lower case, and anything else as written.

    Among code tokens, `reach` says how many tokens away a bracket's partner is, so it holds in a slice too.
    It is negative for a closing bracket, and past the end if there is no partner. CASE and END also pair.
    """

    kind: Kind
    text: str
    start: int
    key: str
    reach: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str | None:
        """The name that a word or a quoted name stands for."""
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[-1] * 2, self.text[-1])
        return self.key if self.kind == "word" else None


def tokenize(sql: str, dialect: DialectName, *, without: Container[Kind] = ()) -> Iterator[Token]:
    next_token, position = _rules(dialect, "space" in without).match, 0
    while match := next_token(sql, position):
        kind: Any = match.lastgroup
        text, position = match[kind], match.start(kind)
        if text == "/*":
            text = sql[position : comment_end(sql, position)]
        if kind not in without:
            yield Token(kind, text, position, text.lower() if kind == "word" else text)
        position += len(text)


@cache
def _rules(dialect: DialectName, skips_space: bool) -> re.Pattern[str]:
    lead = rf"{SPACE}*+" if skips_space else ""
    return re.compile(f"{lead}(?:{DIALECTS[dialect].token_pattern}\n)", re.VERBOSE | re.DOTALL)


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


def _code_tokens(sql: str, dialect: DialectName) -> list[Token]:
    return paired(tokenize(sql, dialect, without=("space", "comment")))


_remembered_tokens = lru_cache(16)(_code_tokens)


def paired(new_tokens: Iterable[Token]) -> list[Token]:
    """Sets the `reach` of tokens that were just made."""
    tokens = list(new_tokens)
    waiting: list[int] = []
    for index, token in enumerate(tokens):
        key = token.key
        if key not in _PAIRING_KEYS or (token.kind == "word" and key_at(tokens, index - 1) in (".", "as")):
            continue
        # A CASE that is still open here was a name, or a statement of a routine.
        while key in (")", "]", ";") and waiting and tokens[waiting[-1]].key == "case":
            waiting.pop()
        if key in ("(", "[", "case"):
            token.reach = 0 if key == "case" else sys.maxsize
            waiting.append(index)
        elif key in (")", "]") and not waiting:
            token.reach = -sys.maxsize
        elif key in (")", "]") or (key == "end" and waiting and tokens[waiting[-1]].key == "case"):
            opening = waiting.pop()
            tokens[opening].reach, token.reach = index - opening, opening - index
    return tokens


def outermost(tokens: Sequence[Token], start: int = 0, step: int = 1) -> Iterator[int]:
    """The indexes from `start` to the bracket that encloses it, backwards if `step` is -1.

    Of an inner pair of brackets it gives both ends, and nothing in between.
    """
    index = start
    while 0 <= index < len(tokens) and (reach := tokens[index].reach) * step >= 0:
        yield index
        index += reach
        if reach and 0 <= index < len(tokens):
            yield index
        index += step


def closing_of(tokens: Sequence[Token], opening: int) -> int | None:
    """The index of the `)` for the `(` at this index. None if there is no `(`, or if it never closes."""
    if key_at(tokens, opening) != "(":
        return None
    closing = opening + tokens[opening].reach
    return closing if key_at(tokens, closing) == ")" else None


def first_comma(tokens: Sequence[Token], opening: int) -> int | None:
    """The index of the first comma directly inside the bracket at index `opening`."""
    return next((index for index in outermost(tokens, opening + 1) if tokens[index].text == ","), None)


def split_at_commas(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    commas = [index for index in outermost(tokens) if tokens[index].text == ","]
    ends = zip([-1, *commas], [*commas, len(tokens)], strict=True)
    return [tokens[before + 1 : after] for before, after in ends] if tokens else []


def split_at_semicolons(tokens: Sequence[Token]) -> list[list[Token]]:
    """The non-empty runs between semicolons. The body of a trigger or of BEGIN ATOMIC is cut too."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ";":
            runs.append([])
        else:
            runs[-1].append(token)
    return [run for run in runs if run]


def statements_in(sql: str, dialect: DialectName) -> list[list[Token]]:
    return split_at_semicolons(code_tokens(sql, dialect))


def call_arguments(tokens: Sequence[Token], opening: int) -> tuple[list[Sequence[Token]], int] | None:
    """The arguments after the `(` at index `opening`, and the index of its `)`. None if it never closes."""
    closing = closing_of(tokens, opening)
    return None if closing is None else (split_at_commas(tokens[opening + 1 : closing]), closing)


def key_at(tokens: Sequence[Token], index: int) -> str:
    """The empty string beyond either end."""
    return tokens[index].key if 0 <= index < len(tokens) else ""


def is_being_named(tokens: Sequence[Token], name: int, closing: int) -> bool:
    """Whether `name (...)`, between these indexes, names a relation, an alias or a routine."""
    before = key_at(tokens, name - 1)
    after = [key_at(tokens, closing + ahead) for ahead in range(1, 5)]
    is_cte = [key for key in after if key not in ("not", "materialized")][:2] == ["as", "("]
    if before in _NAMING_WORDS or is_cte:
        return True
    if before == ")":
        return key_at(tokens, name + tokens[name - 1].reach - 2) not in ("on", "operator")
    return before == "on" and {"create", "index"} <= {key_at(tokens, name - back) for back in range(2, 10)}


def sets_replication_role(text: str, dialect: DialectName) -> bool:
    """It looks inside strings too, which may be a routine's body or the SQL in a task's Python test."""
    if not DIALECTS[dialect].has_replication_role or "session_replication_role" not in text.lower():
        return False
    return bool(_SETS_REPLICATION_ROLE.search(" ".join(token.text for token in code_tokens(text, dialect))))


def with_replacements(sql: str, replacements: Iterable[Edit]) -> str:
    """They come in the SQL's order. One that starts inside an earlier one is dropped."""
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
