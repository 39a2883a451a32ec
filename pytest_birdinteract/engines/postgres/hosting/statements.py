"""Splits a PostgreSQL dump into statements, as psql would.

A tokenizer in Python is too slow for 100 MB of INSERTs, so patterns skip whole stretches of text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_birdinteract.engines.dump_files import Dump
from pytest_birdinteract.sql.tokens import comment_end

_STANDARD_STRING = r"'[^']*+'"
_ESCAPE_STRING = r"'(?:[^'\\]++|\\.|'')*+'"


def _stretch(string: str) -> re.Pattern[str]:
    """Matches up to a semicolon, a dollar sign, a block comment or an unclosed quote."""
    return re.compile(
        rf"""(?:[^;'"$/-]++|(?<=[eE])(?<![\w$][eE]){_ESCAPE_STRING}|{string}|"[^"]*+"|--[^\n]*+|-|/(?!\*))*+""",
        re.DOTALL,
    )


_STRETCH = {True: _stretch(_STANDARD_STRING), False: _stretch(_ESCAPE_STRING)}
_GAP = re.compile(r"(?:[\s;\ufeff]++|--[^\n]*+)*+")
_DOLLAR_TAG = re.compile(r"(?<![\w$])\$(?:[^\W\d]\w*)?\$")
_HAS_BODY = re.compile(r"CREATE\s+(?:OR\s+REPLACE\s+)?(?:FUNCTION|PROCEDURE|RULE)\b", re.IGNORECASE)
_BODY_TOKEN = re.compile(
    rf"""\bE{_ESCAPE_STRING}|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(\$\w*\$).*?\1"""
    r"|(?P<opens>\(|\bBEGIN\s+ATOMIC\b|\bCASE\b)|(?P<closes>\)|\bEND\b)",
    re.IGNORECASE | re.DOTALL,
)
_COPY_IN = re.compile(r"COPY\s.*?\bFROM\s+STDIN\b", re.IGNORECASE | re.DOTALL)
_COPY_END = re.compile(r"\n\\\.\r?(?:\n|\Z)")
_STRING_SETTING = re.compile(r"SET\s+standard_conforming_strings\s*(?:=|TO)\s*'?(\w+)", re.IGNORECASE)


class Statement(NamedTuple):
    """SQL or a psql command, without its semicolon. `data` is what a COPY reads."""

    offset: int
    text: str
    data: str | None = None


def split_dump(dump: Dump) -> Iterator[Statement]:
    text, end, standard_strings = dump.text, 0, True
    while (start := _skip_gap(dump, end)) < len(text):
        if text[start] == "\\":
            end = _line_end(text, start)
        else:
            end = _statement_end(text, start, _STRETCH[standard_strings])
        statement = text[start:end]
        if _COPY_IN.match(statement):
            data_start = _line_end(text, end)
            if not (mark := _COPY_END.search(text, data_start)):
                raise dump.error(start, statement, "the file is cut off before the \\. that ends this COPY")
            yield Statement(start, statement, text[data_start + 1 : mark.start() + 1])
            end = mark.end()
            continue
        if setting := _STRING_SETTING.match(statement):
            standard_strings = setting[1].lower() not in ("off", "false")
        yield Statement(start, statement)


def _skip_gap(dump: Dump, position: int) -> int:
    while gap := _GAP.match(dump.text, position):
        position = gap.end()
        if not dump.text.startswith("/*", position):
            break
        if not (end := comment_end(dump.text, position)):
            raise dump.error(position, dump.text[position:], "this comment is never closed")
        position = end
    return position


def _statement_end(text: str, start: int, stretch: re.Pattern[str]) -> int:
    """Where a statement ends. An unclosed one takes the rest of the file, and the server reports it."""
    position = start
    while (match := stretch.match(text, position)) and (position := match.end()) < len(text):
        if text[position] == ";":
            if not (_HAS_BODY.match(text, start) and _body_is_open(text[start:position])):
                return position
            position += 1
        elif text[position] == "$":
            position = _dollar_end(text, position)
        elif text[position] == "/":
            position = comment_end(text, position) or len(text)
        else:
            break
    return len(text)


def _body_is_open(statement: str) -> bool:
    """Whether the text ends inside BEGIN ATOMIC or a rule's actions, where a semicolon ends nothing."""
    return sum(bool(t["opens"]) - bool(t["closes"]) for t in _BODY_TOKEN.finditer(statement)) > 0


def _dollar_end(text: str, position: int) -> int:
    if not (tag := _DOLLAR_TAG.match(text, position)):
        return position + 1
    closing = text.find(tag[0], tag.end())
    return len(text) if closing < 0 else closing + len(tag[0])


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
