"""A comparison as tables and sentences, and in each output format but HTML."""

from collections.abc import Sequence
from typing import Any

from pytest_birdinteract.reports import markdown, terminal
from pytest_birdinteract.reports.comparison import Change, Comparison, Move, run_warnings
from pytest_birdinteract.reports.facts import cost_of, cost_per_item
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.notes import provenance_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Note, Table, with_interval
from pytest_birdinteract.reports.text import dollars, escape_controls_in
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.codec import to_plain
from pytest_birdinteract.support.phrases import counted, some_of

COMPARISON_FORMAT_VERSION = 1
_MOST_NAMES = 30


def comparison_lines(comparisons: Sequence[Comparison]) -> list[str]:
    blocks = [
        block
        for each in comparisons
        for block in (
            terminal.note_lines([*run_notes(each), *warning_notes(each)]),
            terminal.table_lines(change_table(each)),
            terminal.note_lines(result_notes(each)),
        )
    ]
    return terminal.paragraphs(*blocks)


def comparison_markdown(comparisons: Sequence[Comparison]) -> str:
    return "\n".join(
        markdown.document(
            f"{each.candidate.path} against {each.baseline.path}",
            warning_notes(each),
            [change_table(each)],
            [*result_notes(each), *run_notes(each), *provenance_notes(each.candidate)],
        )
        for each in comparisons
    )


def comparison_json(comparisons: Sequence[Comparison]) -> Any:
    entries = [
        {
            "baseline": _side_json(each.baseline, _sides(each)[0]),
            "run": _side_json(each.candidate, _sides(each)[1]),
            "paired": len(each.pairs),
            "figures": {name: _change_json(change) for name, change in each.changes.items()},
            "won": [move.name for move in each.won],
            "lost": [move.name for move in each.lost],
            "warnings": [note.text for note in warning_notes(each)],
        }
        for each in comparisons
    ]
    return escape_controls_in(to_plain({"format_version": COMPARISON_FORMAT_VERSION, "comparisons": entries}))


def run_notes(comparison: Comparison) -> list[Note]:
    logs = {"Baseline": comparison.baseline, "Run": comparison.candidate}
    return [Note(label, f"{log.path}: {summary_of(log).title}") for label, log in logs.items()]


def warning_notes(comparison: Comparison) -> list[Note]:
    texts = [*comparison.warnings, *run_warnings(comparison.baseline), *run_warnings(comparison.candidate)]
    return [Note("Warning", f"{text}.") for text in texts]


def change_table(comparison: Comparison) -> Table:
    rows = [
        [
            c.label,
            f"{c.baseline:.2f}",
            f"{c.candidate:.2f}",
            with_interval(c.difference, "+"),
            f"yes, {c.direction}" if c.direction else "no",
        ]
        for c in comparison.changes.values()
    ]
    provenances = comparison.baseline.manifest.provenance, comparison.candidate.manifest.provenance
    noun = summary_of(comparison.baseline).noun
    for label, cost in (("Cost", cost_of), (f"Cost a {noun}", cost_per_item)):
        before, after = map(cost, _sides(comparison), provenances)
        rows.append([label, dollars(before), dollars(after), _more_dollars(before, after), ""])
    paired = counted(len(comparison.pairs), f"paired {noun}")
    return Table((paired, "baseline", "run", "difference [95% interval]", "significant"), rows)


def result_notes(comparison: Comparison) -> list[Note]:
    same = len(comparison.pairs) - len(comparison.won) - len(comparison.lost)
    return [
        *(Note("Result", conclusion(change)) for change in comparison.changes.values() if change.gated),
        Note("Won", _moves(comparison.won)),
        Note("Lost", _moves(comparison.lost)),
        Note("Unchanged", f"{same:,}"),
    ]


def conclusion(change: Change) -> str:
    if change.direction:
        return f"{change.label} is significantly {change.direction} than the baseline's."
    return f"{change.label} does not differ significantly from the baseline's."


def _moves(moves: Sequence[Move]) -> str:
    names = [move.name + " (not scored)" * move.unscored for move in moves]
    return f"{len(moves):,} ({some_of(names, _MOST_NAMES)})" if moves else "0"


def _more_dollars(before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return dollars(None)
    more = round(after - before, 9)
    return ("-" if more < 0 else "+") + dollars(abs(more))


def _sides(comparison: Comparison) -> tuple[list[ItemResult], list[ItemResult]]:
    pairs = comparison.pairs
    return [r for pair in pairs for r in pair.baseline], [r for pair in pairs for r in pair.candidate]


def _side_json(log: RunLog, results: Sequence[ItemResult]) -> dict[str, Any]:
    return {
        "id": log.manifest.id,
        "path": log.path,
        "cost_usd": cost_of(results, log.manifest.provenance),
        "not_comparable": summary_of(log).not_comparable(),
    }


def _change_json(change: Change) -> dict[str, Any]:
    return {
        "baseline": change.baseline,
        "run": change.candidate,
        "difference": change.difference.value,
        "interval": [change.difference.low, change.difference.high],
        "significant": change.direction is not None,
    }
