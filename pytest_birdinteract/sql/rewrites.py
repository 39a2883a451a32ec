"""The rewrites of SQL. The official ones are blind to quoting on purpose: verdicts depend on that."""

import re
from collections.abc import Iterator, Sequence

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.sql.tokens import (
    Token,
    call_arguments,
    code_tokens,
    is_being_named,
    with_replacements,
)

# A comment that never ends is matched too, and put back. Searching on inside it would take quadratic time.
_BLOCK_COMMENT = re.compile(r"/\*.*?\*/|(/\*.*)", re.DOTALL)
_LINE_COMMENT = re.compile(r"--[^\r\n]*+(?=[\r\n])|(--.*)")
_BLANK_LINES = re.compile(r"\n\s*\n")
_ROUND_OPENING = re.compile(r"round\s*\(", re.IGNORECASE)
_BRACKET_OR_COMMA = re.compile(r"[(),]")

_CALLS_WITH_FROM = frozenset({"extract", "overlay", "substring", "trim"})


def without_comments(sql: str) -> str:
    return _BLANK_LINES.sub("\n", _LINE_COMMENT.sub(r"\1", _BLOCK_COMMENT.sub(r"\1", sql))).strip()


def without_distinct(sql: str) -> str:
    return " ".join(piece for piece in sql.split(" ") if piece.lower() != "distinct")


def without_round(sql: str) -> str:
    while (opening := _ROUND_OPENING.search(sql)) and (ends := _call_ends(sql, opening.end())):
        argument_end, call_end = ends
        sql = sql[: opening.start()] + sql[opening.end() : argument_end].strip() + sql[call_end:]
    return sql


def _call_ends(sql: str, start: int) -> tuple[int, int] | None:
    """Where the first argument and the whole call end, if its bracket is ever closed."""
    depth = 1
    first_comma = None
    for mark in _BRACKET_OR_COMMA.finditer(sql, start):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth == 0:
            return first_comma or mark.start(), mark.end()
        if mark[0] == "," and depth == 1:
            first_comma = first_comma or mark.start()
    return None


def unwrap_round_calls(sql: str, dialect: DialectName) -> str:
    if "round" not in sql.lower():
        return sql
    spans = sorted(_spans_to_drop(code_tokens(sql, dialect)))
    return with_replacements(sql, ((start, end, "") for start, end in spans))


def _spans_to_drop(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """Each call's name, and all that follows its first argument."""
    keys = [token.key for token in tokens]
    open_calls = [""]
    for index, token in enumerate(tokens):
        if token.text == "(":
            open_calls.append(keys[index - 1])
        elif token.text == ")" and len(open_calls) > 1:
            open_calls.pop()
        if (token.name or "").lower() != "round" or keys[index + 1 : index + 2] != ["("]:
            continue
        arguments, closing = call_arguments(tokens, index + 1) or ([], 0)
        first = index - 2 if index > 1 and keys[index - 1] == "." else index
        if not arguments or not arguments[0] or tokens[first].name not in (token.name, "pg_catalog"):
            continue
        before = keys[max(first - 2, 0) : first]
        if not (is_being_named(tokens, first, closing) or _stands_for_a_table(before, open_calls[-1])):
            yield tokens[first].start, token.end
            yield arguments[0][-1].end, tokens[closing].start


def _stands_for_a_table(before: list[str], inside: str) -> bool:
    """A bare value cannot take such a call's place."""
    if before[-1:] == ["from"]:
        return before[0] != "distinct" and inside not in _CALLS_WITH_FROM
    return before[-1:] in (["join"], ["lateral"])
