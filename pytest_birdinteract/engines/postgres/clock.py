"""Where PostgreSQL's SQL reads the clock: `reads_clock` finds it, and `pin` rewrites it."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from pytest_birdinteract.engines.postgres.bodies import is_code, rewrite_body
from pytest_birdinteract.engines.running import pinned_moment
from pytest_birdinteract.sql.tokens import (
    Token,
    call_arguments,
    code_tokens,
    is_being_named,
    key_at,
    with_replacements,
)

# The schema of the stand-in functions. They bear the real ones' names, so result columns keep theirs.
CLOCK_SCHEMA = "birdi_clock"
_KEYWORDS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")

_ARGUMENT_COUNTS = {
    **dict.fromkeys(("now", "transaction_timestamp", "statement_timestamp", "clock_timestamp"), 0),
    "timeofday": 0,
    "age": 1,
}
_TIME_TYPES = frozenset({"date", "time", "timetz", "timestamp", "timestamptz"})
_TYPE_FILLERS = frozenset({"(", ")", "with", "without", "time", "zone"})
_CAST_FILLERS = frozenset({"::", "as", ")", "text", "varchar", "pg_catalog", "."})
_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MOVING_LITERAL = re.compile(
    r"(?:e?'|\$\w*\$)\s*(?:[\d:.]+\s+)?(now|today|tomorrow|yesterday)(?:\s+[\d:.+-]+)?\s*(?:'|\$\w*\$)",
    re.IGNORECASE,
)
_CLOCK_WORD = re.compile(r"now|to(?:day|morrow)|yesterday|current_|time|age", re.IGNORECASE)
_STAND_IN = re.compile(rf'{CLOCK_SCHEMA}\.(?:"({"|".join(_KEYWORDS)})"(?:\(\))?)?')


def reads_clock(sql: str) -> bool:
    tokens = code_tokens(sql, "postgresql")
    ranged = (
        _MOVING_LITERAL.fullmatch(token.text) and _is_range_bound(tokens, index)
        for index, token in enumerate(tokens)
    )
    return pin(sql, date(2000, 1, 1)) != sql or any(ranged)


def pin(sql: str, today: date) -> str:
    """PostgreSQL's SQL with every reading of the clock replaced, in the bodies of routines too."""
    if not _CLOCK_WORD.search(sql):
        return sql
    return with_replacements(sql, _replacements(code_tokens(sql, "postgresql"), today))


def unpin(text: str) -> str:
    """Text that quotes pinned SQL, such as an error or a column's default, as it would read without."""
    return _STAND_IN.sub(lambda match: (match[1] or "").upper(), text) if CLOCK_SCHEMA in text else text


def pinned_literal(token: Token, today: date) -> str | None:
    """The fixed form of a string such as 'today', whether or not it is used as a time."""
    if token.kind != "string" or not (match := _MOVING_LITERAL.fullmatch(token.text)):
        return None
    offset = _DAY_OFFSETS.get(match[1].lower())
    fixed = f"{pinned_moment(today)}+08" if offset is None else (today + timedelta(offset)).isoformat()
    return token.text[: match.start(1)] + fixed + token.text[match.end(1) :]


def _replacements(tokens: Sequence[Token], today: date) -> Iterator[tuple[int, int, str]]:
    for index, token in enumerate(tokens):
        if token.key in _KEYWORDS and key_at(tokens, index - 1) not in (".", "as"):
            brackets = "" if key_at(tokens, index + 1) == "(" else "()"
            yield token.start, token.end, f'{CLOCK_SCHEMA}."{token.key}"{brackets}'
        elif token.name in _ARGUMENT_COUNTS and _calls_clock(tokens, index):
            first = tokens[index - 2] if key_at(tokens, index - 1) == "." else token
            yield first.start, token.start, f"{CLOCK_SCHEMA}."
        elif (literal := pinned_literal(token, today)) and _is_typed_as_time(tokens, index):
            yield token.start, token.end, literal
        elif token.kind == "string" and is_code(tokens, index):
            yield token.start, token.end, rewrite_body(token.text, lambda body: pin(body, today))


def _calls_clock(tokens: Sequence[Token], index: int) -> bool:
    if key_at(tokens, index + 1) != "(" or not (call := call_arguments(tokens, index + 1)):
        return False
    arguments, closing = call
    if key_at(tokens, index - 1) == ".":
        is_call = key_at(tokens, index - 2) in ("pg_catalog", '"pg_catalog"')
    else:
        is_call = not is_being_named(tokens, index, closing)
    return is_call and len(arguments) == _ARGUMENT_COUNTS[tokens[index].name or ""]


def _is_typed_as_time(tokens: Sequence[Token], index: int) -> bool:
    """As in `DATE 'today'`, `date('now')`, `'now'::timestamp` and `CAST('now' AS date)`."""
    before = index - 1
    while key_at(tokens, before) not in _TIME_TYPES and before >= 0:
        if key_at(tokens, before) not in _TYPE_FILLERS and tokens[before].kind != "number":
            break
        before -= 1
    if key_at(tokens, before) in _TIME_TYPES and key_at(tokens, before - 1) != "at":
        return True
    after = index + 1
    while key_at(tokens, after) in _CAST_FILLERS:
        after += 1
    if key_at(tokens, after) not in _TIME_TYPES:
        return False
    is_cast = (key_at(tokens, index - 2), key_at(tokens, index - 1)) == ("cast", "(")
    return key_at(tokens, after - 1) in ("::", ".") or (is_cast and after == index + 2)


def _is_range_bound(tokens: Sequence[Token], index: int) -> bool:
    before = key_at(tokens, index - 2) + key_at(tokens, index - 1)
    is_ordered = before.endswith(("<", ">", "<=", ">=")) and not before.endswith(("<>", "->", ">>", "=>"))
    after = key_at(tokens, index + 1) + key_at(tokens, index + 2)
    is_ordered |= after.startswith(("<", ">")) and not after.startswith(("<>", "<@"))
    return is_ordered or "between" in (key_at(tokens, index - 1), key_at(tokens, index - 3))
