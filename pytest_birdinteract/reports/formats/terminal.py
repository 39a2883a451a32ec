"""The summary for a terminal: ASCII, at most 100 columns."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from pytest_birdinteract.reports.notes import alerts_of, fact_notes, provenance_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Note, Table
from pytest_birdinteract.reports.text import escape_controls, no_command, one_line
from pytest_birdinteract.runs.store.log import RunLog

_WIDTH = 100
_NARROWEST = 40


def summary_lines(log: RunLog, baseline: RunLog | None = None) -> list[str]:
    """`baseline` is a single-turn run, to show under a sweep."""
    summary = summary_of(log)
    return paragraphs(
        note_lines([Note("Run", summary.title), *alerts_of(log, baseline)]),
        *map(table_lines, summary.tables(baseline)),
        note_lines([*fact_notes(log), *provenance_notes(log)]),
    )


def paragraphs(*blocks: Sequence[str]) -> list[str]:
    return [line for block in blocks if block for line in ("", *block)][1:]


def table_lines(table: Table) -> list[str]:
    rows = [[_ascii(cell) for cell in row] for row in (table.header, *table.rows)]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    first = min(first, max(_WIDTH - sum(width + 2 for width in others), 12))
    return [
        "  ".join([one_line(name, first).ljust(first), *map(str.rjust, cells, others)]).rstrip()
        for name, *cells in rows
    ]


def note_lines(notes: Iterable[Note], indent: str = "") -> list[str]:
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH
    wrapper = textwrap.TextWrapper(
        min(max(columns, _NARROWEST), _WIDTH),
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_on_hyphens=False,
    )
    return [no_command(line) for note in notes for line in wrapper.wrap(_ascii(f"{note.label}: {note.text}"))]


def code_lines(code: str, indent: str = "") -> list[str]:
    """Code is not wrapped, so that it can be copied."""
    spelled = escape_controls(code.strip()).encode("ascii", "backslashreplace").decode("ascii")
    return [no_command(f"{indent}{line}".rstrip()) for line in spelled.split("\n")]


def _ascii(text: str) -> str:
    return one_line(text).encode("ascii", "backslashreplace").decode("ascii")
