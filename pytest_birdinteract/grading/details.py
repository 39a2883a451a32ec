"""The text of `Verdict.gold_detail`, which only a user who asks for the gold sees."""

from collections.abc import Sequence
from textwrap import indent

from pytest_birdinteract.databases.interface import Row

_ROWS_SHOWN = 5
_CELL_CHARACTERS = 60
_SECTION_CHARACTERS = 4000


def gold_detail(gold: Sequence[str], *sections: str) -> str:
    return "\n".join(["Gold SQL:", *(indent(sql.strip(), "  ") for sql in gold), *filter(None, sections)])


def section(title: str, text: str | None) -> str:
    """Nothing, when there is no text."""
    text = (text or "").strip()
    return text and f"{title}:\n{indent(_shorten(text, _SECTION_CHARACTERS), '  ')}"


def diff_lines(sign: str, numbered_rows: Sequence[tuple[int, Row]]) -> list[str]:
    lines = [
        f"{sign} row {number}: {' | '.join(map(_show_cell, row))}"
        for number, row in numbered_rows[:_ROWS_SHOWN]
    ]
    if len(numbered_rows) > _ROWS_SHOWN:
        lines.append(f"{sign} and {len(numbered_rows) - _ROWS_SHOWN:,} more")
    return lines


def _show_cell(value: object) -> str:
    if isinstance(value, memoryview):
        value = value.tobytes()
    try:
        text = "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)
    except (RecursionError, ValueError):
        text = "(too large to show)"
    return _shorten(text, _CELL_CHARACTERS)


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
