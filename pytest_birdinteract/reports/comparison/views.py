"""A comparison as tables and sentences, and in each output format but HTML."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.reports.caveats import follow_up_notice
from pytest_birdinteract.reports.comparison.alerts import review_notes
from pytest_birdinteract.reports.comparison.baseline_file import BaselineFile, is_from_file
from pytest_birdinteract.reports.comparison.gates import losses
from pytest_birdinteract.reports.comparison.moves import Loss, Move, loss_of
from pytest_birdinteract.reports.comparison.overview import overview_of
from pytest_birdinteract.reports.comparison.pairing import Change, Comparison, run_names
from pytest_birdinteract.reports.comparison.warnings import warnings_of
from pytest_birdinteract.reports.figures.facts import cost_of, cost_per_item
from pytest_birdinteract.reports.figures.scores import estimate
from pytest_birdinteract.reports.formats import markdown, terminal
from pytest_birdinteract.reports.item_results import ItemResult, is_sweep
from pytest_birdinteract.reports.notes import provenance_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Note, Table, with_interval
from pytest_birdinteract.reports.text import dollars, escape_controls_in
from pytest_birdinteract.runs.store.log import RunLog

COMPARISON_FORMAT_VERSION = 1
_MOST_NAMES = 30
_LOSSES_WITHOUT_GATE = 5
_LONGEST_SQL = 3000
# A comment on GitHub holds 65,536 characters, and the tables need some of them.
_MARKDOWN_FOR_LOSSES = 50_000


def comparison_lines(comparisons: Sequence[Comparison], *, gated: bool = False) -> list[str]:
    """`gated` says that a lost task fails CI, so that each one is explained."""
    overview = overview_of(comparisons)
    blocks = [terminal.table_lines(overview.table)] if overview else []
    for each in comparisons:
        explained = _explained(each)
        shown = explained if gated else explained[:_LOSSES_WITHOUT_GATE]
        blocks += [
            terminal.note_lines([*run_notes(each), *warning_notes(each)]),
            terminal.table_lines(change_table(each)),
            terminal.note_lines(result_notes(each)),
            *(_loss_lines(each, move) for move in shown),
            terminal.note_lines(_rest_notes(len(explained) - len(shown))),
        ]
    return terminal.paragraphs(*blocks)


def comparison_markdown(comparisons: Sequence[Comparison], *, gated: bool = False) -> str:
    """`gated` puts the verdict of the gate on lost tasks at the top."""
    overview = overview_of(comparisons)
    title = f"{len(comparisons) + 1} runs compared"
    parts = [markdown.document(title, [], [overview.table], [])] if overview else []
    for each in comparisons:
        baseline, candidate = run_names([each.baseline, each.candidate])
        parts.append(
            markdown.document(
                f"{candidate} against {baseline}",
                [*(_gate_notes(each) if gated else ()), *warning_notes(each)],
                [change_table(each)],
                [*result_notes(each), *run_notes(each), *setup_notes(each.candidate)],
            )
        )
        parts += _losses_markdown(each, _MARKDOWN_FOR_LOSSES // len(comparisons))
    return "\n".join(parts)


def comparison_json(comparisons: Sequence[Comparison]) -> Any:
    entries = [
        {
            "baseline": _side_json(each.baseline, each.sides[0], each.patience[0]),
            "run": _side_json(each.candidate, each.sides[1], each.patience[1]),
            "paired": len(each.pairs),
            "figures": {name: _change_json(change) for name, change in each.changes.items()},
            "won": [move.name for move in each.won],
            "lost": [move.name for move in each.lost],
            "losses": [_loss_json(each, move) for move in each.lost],
            "not_compared": each.not_compared,
            "new": each.new,
            "new_and_failing": each.new_and_failing,
            "removed": each.removed,
            "edited": each.edited,
            "warnings": [note.text for note in warning_notes(each)],
        }
        for each in comparisons
    ]
    return escape_controls_in(to_plain({"format_version": COMPARISON_FORMAT_VERSION, "comparisons": entries}))


def run_notes(comparison: Comparison) -> list[Note]:
    logs = {"Baseline": comparison.baseline, "Run": comparison.candidate}
    return [Note(side, f"{_place(log)}: {description(log)}") for side, log in logs.items()]


def setup_notes(log: RunLog) -> list[Note]:
    return [] if isinstance(log, BaselineFile) else provenance_notes(log)


def description(log: RunLog) -> str:
    if isinstance(log, BaselineFile):
        return f"{log.manifest.set_name}, a baseline file"
    commit = log.manifest.provenance.commit_text
    return summary_of(log).subtitle + (f", commit {commit}" if commit else "")


def warning_notes(comparison: Comparison) -> list[Note]:
    return [Note("Warning", f"{text}.") for text in warnings_of(comparison)]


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
        before, after = map(cost, comparison.sides, provenances)
        rows.append([label, dollars(before), dollars(after), _more_dollars(before, after), ""])
    paired = counted(len(comparison.pairs), f"paired {noun}")
    sides = {"baseline": comparison.baseline, "run": comparison.candidate}
    names = [name + at_patience(comparison, log) for name, log in sides.items()]
    # Said once where both agree, which leaves the terminal room for the rows' names.
    if len(patiences := {at_patience(comparison, log) for log in sides.values()}) == 1:
        paired, names = paired + patiences.pop(), list(sides)
    return Table((paired, *names, "difference [95% interval]", "significant"), rows)


def at_patience(comparison: Comparison, log: RunLog) -> str:
    """Says which part of a sweep the figures are for."""
    swept = is_sweep(comparison.baseline.manifest) or is_sweep(comparison.candidate.manifest)
    shown = swept and summary_of(log).ruleset.asks_user
    patience = comparison.patience[0 if log is comparison.baseline else 1]
    return f", patience {patience}" if shown else ""


def result_notes(comparison: Comparison) -> list[Note]:
    changes = [*comparison.changes.values(), *(each for each in comparison.other_changes if each.direction)]
    return [
        *(Note("Result", conclusion(change)) for change in changes if change.gated),
        Note("Won", _moves(comparison.won)),
        Note("Lost", _moves(comparison.lost)),
        *(
            [Note("Within luck", _luck_text(comparison))]
            if comparison.lost and not losses(comparison)
            else []
        ),
        Note("Unchanged", f"{len(unchanged(comparison)):,}"),
        *scope_notes(comparison),
    ]


def unchanged(comparison: Comparison) -> list[str]:
    """The tasks that earn what they did, and were not edited."""
    moved = {move.name for move in (*comparison.won, *comparison.lost)}
    same = (pair for pair in comparison.all_pairs if pair.name not in moved)
    return [pair.name for pair in same if pair.candidate[0].subject not in comparison.edited]


def scope_notes(comparison: Comparison) -> list[Note]:
    """What the figures leave out. A task is not called new or removed if the other run is a subset."""
    notes = []
    if unscored := comparison.not_compared:
        notes.append(Note("Not compared", f"{_listed(unscored)}, for which the baseline has no score."))
    for label, names, other in (
        ("New", comparison.new, comparison.baseline),
        ("Removed", comparison.removed, comparison.candidate),
    ):
        if set(other.manifest.subset) - {"shard"}:
            label = "Only in the run" if other is comparison.baseline else "Only in the baseline"
        notes += [Note(label, _listed(names))] if names else []
    notes += review_notes(comparison)
    # A comparison's figures weigh each task alike, however often it was played.
    once_each = [pair.candidate[0] for pair in comparison.pairs]
    notice = follow_up_notice(once_each) if "phase2" in comparison.changes else None
    return [*notes, Note("Phase 2", f"{notice}.")] if notice else notes


def loss_notes(comparison: Comparison, move: Move) -> list[Note]:
    """For a task that was won, these say what the baseline had lost."""
    loss = _loss_of(comparison, move)
    cause, asked = ("Cause", "No longer asked") if move.is_loss else ("Cause before", "Newly asked")
    return [
        Note(cause, loss.cause),
        *(Note("Edited", f"its {part} is not the baseline's.") for part in move.edited),
        *(Note(asked, question) for question in loss.no_longer_asked),
    ]


def sql_notes(move: Move) -> list[Note]:
    """Each run's submission in the phase that decided the change. The text has line breaks."""
    loss = loss_of(*move.better_and_worse)
    if loss.phase is None:
        return []
    sqls = (loss.sql_before, loss.sql_after) if move.is_loss else (loss.sql_after, loss.sql_before)
    return [
        Note(f"SQL {when}", "-- nothing was submitted" if sql is None else sql)
        for when, sql, result in zip(("before", "after"), sqls, (move.before, move.after), strict=True)
        if not is_from_file(result)
    ]


def conclusion(change: Change) -> str:
    if change.direction:
        return f"{change.label} is significantly {change.direction} than the baseline's."
    return f"{change.label} does not differ significantly from the baseline's."


def _place(log: RunLog) -> str:
    label = log.manifest.settings.label
    return f"{label} ({log.path})" if label and label != str(log.path) else str(log.path)


def _loss_of(comparison: Comparison, move: Move) -> Loss:
    """A baseline file has no questions, so the terms that they were about stand in for them."""
    better, worse = move.better_and_worse
    loss, log = loss_of(better, worse), comparison.baseline if move.is_loss else comparison.candidate
    if not isinstance(log, BaselineFile) or not worse.scored_phases or not worse.record:
        return loss
    still = {term for step in worse.record.steps for term in step.terms}
    gone = [f'about "{term}"' for term in log.asked[better.subject].terms if term not in still]
    return replace(loss, no_longer_asked=gone)


def _gate_notes(comparison: Comparison) -> list[Note]:
    if failures := losses(comparison):
        return [Note("Gate failed", failure) for failure in failures]
    noun = summary_of(comparison.baseline).noun
    if comparison.lost:
        return [Note("Gate passed", _luck_text(comparison))]
    before, after = (
        estimate(summary.headline, summary.score)
        for summary in map(summary_of, (comparison.baseline, comparison.candidate))
    )
    fell = before and after and after.value < before.value
    label = "Gate passed" if fell or review_notes(comparison) else "No loss"
    return [Note(label, f"no {noun} that was compared earns less than in the baseline.")]


def _luck_text(comparison: Comparison) -> str:
    noun = summary_of(comparison.baseline).noun
    earn = counted(len(comparison.lost), f"{noun} earns", f"{noun}s earn")
    return f"{earn} less, but the repeats vary so much that this may be luck. More repeats would tell."


def _explained(comparison: Comparison) -> list[Move]:
    """The lost tasks that were played, with those first that fail a gate."""
    return sorted((move for move in comparison.lost if move.after.record), key=lambda move: bool(move.mark))


def _heading(move: Move) -> str:
    return f"{_marked(move)}: {move.baseline:.2f} -> {move.candidate:.2f}"


def _loss_lines(comparison: Comparison, move: Move) -> list[str]:
    lines = terminal.note_lines(loss_notes(comparison, move), indent="  ")
    for label, sql in sql_notes(move):
        lines += [f"  {label}:", *terminal.code_lines(_shortened(sql), indent="    ")]
    return [*terminal.code_lines(_heading(move)), *lines]


def _losses_markdown(comparison: Comparison, room: int) -> Iterator[str]:
    moves = _explained(comparison)
    for done, move in enumerate(moves):
        code = [Note(label, _shortened(sql)) for label, sql in sql_notes(move)]
        text = markdown.section(_heading(move), loss_notes(comparison, move), code)
        if (room := room - len(text)) < 0:
            yield markdown.section("The rest", _rest_notes(len(moves) - done), [])
            return
        yield text


def _rest_notes(count: int) -> list[Note]:
    text = f"{count:,} more that were lost. `birdi compare --html FILE` explains them all."
    return [Note("Not shown", text)] if count else []


def _shortened(sql: str) -> str:
    more = len(sql) - _LONGEST_SQL
    return f"{sql[:_LONGEST_SQL]}\n... and {counted(more, 'more character')}" if more > 0 else sql


def _moves(moves: Sequence[Move]) -> str:
    return _listed(list(map(_marked, moves)))


def _marked(move: Move) -> str:
    return f"{move.name} ({move.mark})" if move.mark else move.name


def _listed(names: Sequence[str]) -> str:
    return f"{len(names):,} ({some_of(names, _MOST_NAMES)})" if names else "0"


def _more_dollars(before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return dollars(None)
    more = round(after - before, 9)
    return ("-" if more < 0 else "+") + dollars(abs(more))


def _side_json(log: RunLog, results: Sequence[ItemResult], patience: int) -> dict[str, Any]:
    return {
        "id": log.manifest.id,
        "path": log.path,
        "label": log.manifest.settings.label,
        "commit": log.manifest.provenance.commit,
        "patience": patience,
        "cost_usd": cost_of(results, log.manifest.provenance),
        "not_comparable": summary_of(log).not_comparable(),
    }


def _loss_json(comparison: Comparison, move: Move) -> dict[str, Any]:
    scores = {"name": move.name, "baseline": move.baseline, "run": move.candidate}
    marks = {"flaky": move.flaky, "scored": not move.unscored, "request_changed": "request" in move.edited}
    return {**scores, **marks, **to_plain(_loss_of(comparison, move))}


def _change_json(change: Change) -> dict[str, Any]:
    return {
        "baseline": change.baseline,
        "run": change.candidate,
        "difference": change.difference.value,
        "interval": [change.difference.low, change.difference.high],
        "significant": change.direction is not None,
    }
