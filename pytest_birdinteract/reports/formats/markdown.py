"""The summary as Markdown, short enough for a CI job summary."""

import re
from collections.abc import Iterable

from pytest_birdinteract.reports.item_results import results_of
from pytest_birdinteract.reports.notes import alerts_of, fact_notes, provenance_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Note, Table
from pytest_birdinteract.reports.text import escape_controls, no_command, one_line
from pytest_birdinteract.runs.store.log import RunLog

_MOST_FAILURES = 50
# An underscore inside a word is plain text. A "$" before a digit stays, so that costs read well.
_MARKUP = re.compile(r"[\\`*|~]|(?<![^\W_])_|_(?![^\W_])|\$(?!\d)|(?<=\])[(\[:]|:(?=//)|(?<=www)\.|\B@")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_report(log: RunLog, baseline: RunLog | None = None) -> str:
    summary = summary_of(log)
    return document(
        summary.title,
        alerts_of(log, baseline),
        summary.tables(baseline),
        [*fact_notes(log), *provenance_notes(log)],
    ) + _failures(log)


def document(title: str, alerts: Iterable[Note], tables: Iterable[Table], notes: Iterable[Note]) -> str:
    quoted = (f"> {_note(alert)}" for alert in alerts)
    return _paragraphs(f"## BIRD-Interact: {_escaped(title)}", *quoted, *map(_table, tables), _list(notes))


def section(title: str, notes: Iterable[Note], sql: Iterable[Note]) -> str:
    code = (f"{_escaped(label)}:\n\n{_sql_block(text)}" for label, text in sql)
    return _paragraphs(f"### {_escaped(title)}", _list(notes), *code)


def _paragraphs(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _list(notes: Iterable[Note]) -> str:
    return "\n".join(f"- {_note(note)}" for note in notes)


def _sql_block(sql: str) -> str:
    """The fence is longer than any run of backticks in the SQL, which therefore cannot close it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", sql))])
    return "\n".join([f"{fence}sql", *map(no_command, escape_controls(sql.strip()).split("\n")), fence])


def _failures(log: RunLog) -> str:
    missed = [result for result in results_of(log) if result.record and not result.passed]
    if not missed:
        return ""
    missed.sort(key=lambda result: result.status != "error")
    header = ("Item", "Status", "Reason", *["Not asked"] * any(result.not_asked for result in missed))
    rows = [
        (r.item.id, r.status, one_line(r.conclusion, 200), one_line(r.not_asked, 200))[: len(header)]
        for r in missed
    ]
    cut = f", the first {_MOST_FAILURES} shown" if len(rows) > _MOST_FAILURES else ""
    table = _table(Table(header, rows[:_MOST_FAILURES]), align=":--")
    return f"\n<details><summary>{len(rows):,} did not pass{cut}</summary>\n\n{table}\n\n</details>\n"


def _table(table: Table, align: str = "--:") -> str:
    header, *rows = ([_escaped(cell) for cell in row] for row in (table.header, *table.rows))
    rule = [":--", *[align] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def _note(note: Note) -> str:
    return f"**{_escaped(note.label)}:** {_escaped(note.text)}"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
