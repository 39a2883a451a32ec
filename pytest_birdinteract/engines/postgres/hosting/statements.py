"""Splits a PostgreSQL dump into statements, as psql would.

A tokenizer in Python is too slow for 100 MB of INSERTs, so patterns skip whole stretches of text.
"""

import re
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from pytest_birdinteract.engines.dump_files import PIECE_BYTES, Dump, Reader
from pytest_birdinteract.sql.tokens import comment_end

_STANDARD_STRING = r"'[^']*+'"
_ESCAPE_STRING = r"'(?:[^'\\]++|\\.|'')*+'"


def _stretch(string: str) -> re.Pattern[str]:
    """Matches up to a semicolon, a dollar sign, a block comment or an unclosed quote."""
    after_e = r"(?<=[eE])(?<![\w$][eE])"
    return re.compile(
        rf"""(?:[^;'"$/-]++|{after_e}{_ESCAPE_STRING}|(?!{after_e}){string}|"[^"]*+"|--[^\n]*+|-|/(?!\*))*+""",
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
_COPY_END_LENGTH = 4
_STRING_SETTING = re.compile(r"SET\s+standard_conforming_strings\s*(?:=|TO)\s*'?(\w+)", re.IGNORECASE)


class Statement(NamedTuple):
    """SQL or a psql command, without its semicolon. `data` is what a COPY reads, in a temporary file."""

    line: int
    text: str
    data: IO[bytes] | None = None


def split_dump(dump: Dump) -> Iterator[Statement]:
    """A COPY's `data` lasts until the statement after it is asked for."""
    reader, standard_strings = Reader(dump), True
    while statement := _next_statement(reader, _STRETCH[standard_strings]):
        if _COPY_IN.match(statement.text):
            with SpooledTemporaryFile(PIECE_BYTES) as data:
                try:
                    _read_rows(reader, statement, data)
                except OSError as error:
                    fix = "Free some space in the temporary folder, or set TMPDIR to another."
                    raise dump.error(statement.line, statement.text, str(error), fix) from None
                yield statement._replace(data=data)
            continue
        if setting := _STRING_SETTING.match(statement.text):
            standard_strings = setting[1].lower() not in ("off", "false")
        yield statement


def _next_statement(reader: Reader, stretch: re.Pattern[str]) -> Statement | None:
    """One that reaches the end of what has been read may go on, so it is split again with more."""
    while True:
        text = reader.text
        start = end = _skip_gap(reader)
        if start < len(text):
            reader.move_to(start)
            end = _line_end(text, start) if text[start] == "\\" else _statement_end(text, start, stretch)
        if end < len(text) or not reader.read_on():
            break
    statement = Statement(reader.line, text[start:end])
    if text.startswith("/*", start):
        raise reader.dump.error(reader.line, statement.text, "this comment is never closed")
    reader.move_to(end)
    return statement if start < len(text) else None


def _skip_gap(reader: Reader) -> int:
    """The position of the next statement, or of a comment that is not closed."""
    text, position = reader.text, reader.start
    while gap := _GAP.match(text, position):
        position = gap.end()
        if not (text.startswith("/*", position) and (end := comment_end(text, position))):
            break
        position = end
    return position


def _read_rows(reader: Reader, copy: Statement, data: IO[bytes]) -> None:
    while reader.text.find("\n", reader.start) < 0 and reader.read_on():
        pass
    reader.move_to(_line_end(reader.text, reader.start))
    # `start` stays on the last character that has been dealt with, since the mark begins with a line break.
    while True:
        mark = _COPY_END.search(reader.text, reader.start)
        end = mark.start() if mark else max(reader.start, len(reader.text) - _COPY_END_LENGTH)
        data.write(reader.text[reader.start + 1 : end + 1].encode())
        reader.move_to(end)
        if mark and mark[0].endswith("\n"):
            break
        if not reader.read_on():
            if mark:
                break
            raise reader.dump.error(
                copy.line, copy.text, "the file is cut off before the \\. that ends this COPY"
            )
    reader.move_to(mark.end())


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
