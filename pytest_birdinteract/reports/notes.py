"""The summary's sentences, shared by the terminal, Markdown and HTML."""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.reports.caveats import accepted_errors_notice, lacked_the_official_copy
from pytest_birdinteract.reports.figures.facts import RunFacts, agent_pays_elsewhere, total_usage
from pytest_birdinteract.reports.figures.projection import projection_notes
from pytest_birdinteract.reports.figures.scores import repeats_of
from pytest_birdinteract.reports.item_results import (
    Completion,
    ItemResult,
    is_sweep,
)
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import Summary
from pytest_birdinteract.reports.tables import Note
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.store.differences import differences
from pytest_birdinteract.runs.store.log import RunLog

_MUST_MATCH = ("data", "grading", "clock", "model")
_NO_OFFICIAL_COPY = (
    "with no official copy to read, this run followed the native protocol, whose prompts and rules are not "
    "those of any published score."
)


def alerts_of(log: RunLog, baseline: RunLog | None = None) -> list[Note]:
    """What a reader must know before the score."""
    summary, alerts = summary_of(log), []
    if log.running:
        alerts.append(_running_alert(summary))
    elif notice := summary.completion.notice:
        remedy = "; --birdi-resume plays them" if log.manifest.resumable and not log.needs_a_new_run else ""
        alerts.append(Note("Incomplete", f"{notice}. The rest count as 0{remedy}."))
    if notice := accepted_errors_notice(summary.results):
        alerts.append(Note("Accepted errors", f"{notice}."))
    if notice := summary.subset_notice():
        alerts.append(Note("Subset", f"this score is for a subset: {notice}."))
    if lacked_the_official_copy(log.manifest):
        alerts.append(Note("Not comparable", _NO_OFFICIAL_COPY))
    if log.manifest.written_in_yaml:
        alerts += [Note("Caveat", f"{caveat}.") for caveat in summary.score_caveats()]
    if baseline and (problems := baseline_problems(log, baseline)):
        alerts.append(Note("Baseline", f"the single-turn run does not match: {'; '.join(problems)}."))
    return alerts


def _running_alert(summary: Summary) -> Note:
    completion = summary.completion
    played = (
        f"{completion.planned - completion.not_played:,} of {counted(completion.planned, 'planned item')}"
    )
    errors = f", where {counted(completion.errors, 'ERROR counts', 'ERRORs count')} as 0" * bool(
        completion.errors
    )
    return Note(
        "Still running", f"{played} played. These are the scores so far, over what was played{errors}."
    )


def fact_notes(log: RunLog) -> list[Note]:
    summary = summary_of(log)
    results, facts = summary.results, summary.facts
    notes = [] if log.running else [_complete_note(summary.completion)]
    notes += [*_error_notes(results, facts), *projection_notes(summary)]
    notes += [*_repeat_notes(summary.headline, summary.noun), *summary.notes(facts)]
    notes += _counted_notes(facts)
    if log.manifest.settings.agent_cmd:
        notes += _program_notes(results)
    notes.append(Note("Other grading", _other_grading(facts, log.manifest.settings.grading)))
    notes += _cost_notes(results, log.manifest)
    return [note for note in notes if note.text]


def provenance_notes(log: RunLog) -> list[Note]:
    summary = summary_of(log)
    setup = "; ".join(f"{name}={value}" for name, value in summary.setup().items())
    notes = [
        Note("Produced by", f"{setup.removesuffix('.')}."),
        *(Note("Warning", text) for text in log.manifest.warnings),
    ]
    return [*notes, Note("Leaderboard", summary.comparability())]


def _complete_note(completion: Completion) -> Note:
    """An incomplete run has an alert in its place."""
    planned = completion.planned
    items = "the one planned item was" if planned == 1 else f"all {planned:,} planned items were"
    return Note("Complete", f"{items} scored." if completion.complete and planned else "")


def _repeat_notes(results: Sequence[ItemResult], noun: str) -> Iterator[Note]:
    repeats = repeats_of(results)
    if repeats is None:
        return
    most = max(repeats.pass_at_k)
    ks = [k for k in repeats.pass_at_k if k in (1, 2, 3, 5, most)]
    figures = [f"pass@{k} {repeats.pass_at_k[k]:.2f}" for k in ks]
    figures += [f"pass^{k} {repeats.pass_all_k[k]:.2f}" for k in ks[1:]]
    yield Note("Repeats", ", ".join(figures))
    flips = counted(len(repeats.flips), f"{noun} flips", f"{noun}s flip") + " between pass and fail"
    yield Note("Flips", f"{flips}: {some_of(repeats.flips, 5)}" if repeats.flips else flips)


def _error_notes(results: Sequence[ItemResult], facts: RunFacts) -> Iterator[Note]:
    for cause, number in facts.error_causes.items():
        group = [result for result in results if result.status == "error" and result.cause == cause]
        names = some_of([result.item.id for result in group], 3)
        yield Note("Errors", f"{number:,} {cause} ({names}): {one_line(group[0].explanation or '', 200)}")


def _counted_notes(facts: RunFacts) -> Iterator[Note]:
    replies = counted(facts.simulator_replies, "simulator reply", "simulator replies")
    sentences = (
        ("Context overflow", facts.context_overflows, "episode", None, "outgrew the model's context window"),
        ("Cut off", facts.cut_off_replies, "reply was", "replies were", "cut off at the token limit"),
        ("Predictions", facts.phases_without_prediction, "phase has", "phases have", "no prediction"),
        ("Broken tasks", facts.broken_phases, "phase", None, "failed because the gold or a test is broken"),
        ("Warnings", facts.episodes_with_warnings, "episode has", "episodes have", "a warning on record"),
    )
    for label, number, singular, plural, rest in sentences:
        if number:
            yield Note(label, f"{counted(number, singular, plural)} {rest}.")
    if facts.simulator_replies:
        yield Note("Leak check", f"{facts.flagged_replies:,} of {replies} flagged.")


def _program_notes(results: Sequence[ItemResult]) -> Iterator[Note]:
    failed = [result.record for result in results if result.record and result.record.status == "failed"]
    if idle := sum(all(step.kind == "output" for step in record.steps) for record in failed):
        yield Note(
            "Program",
            f"it called no tool in {counted(idle, 'episode')}. Check that it connects to the MCP server, and "
            "may call its tools without asking. Its output is in the transcripts.",
        )


def _other_grading(facts: RunFacts, grading: Grading) -> str:
    if not facts.rejected_but_other_accepts and not facts.accepted_but_other_rejects:
        return ""
    other = "corrected" if grading == "official" else "official"
    changes = (
        ("accept", facts.rejected_but_other_accepts, "rejected answer"),
        ("reject", facts.accepted_but_other_rejects, "accepted answer"),
    )
    parts = (f"{verb} {counted(number, noun)}" for verb, number, noun in changes if number)
    return f"{other} rules would {' and '.join(parts)}."


def _cost_notes(results: Sequence[ItemResult], manifest: Manifest) -> Iterator[Note]:
    if total_usage(results).cost_usd is None:
        yield Note("Cost", "unknown, because a model has no known price. Give it with --birdi-price.")
    elif agent_pays_elsewhere(results, manifest.provenance):
        yield Note("Cost", "what the agent spent outside this run is unknown, and not counted.")


def check_baseline(sweep: RunLog, baseline: RunLog) -> None:
    if not is_sweep(sweep.manifest):
        raise UsageError(
            f"--baseline adds a line to a patience sweep, and {sweep.path} is none. "
            "To set two runs side by side, use `birdi compare`."
        )
    if not summary_of(baseline).is_single_turn:
        raise UsageError(f"{baseline.path} is no baseline. Name a run made with --birdi-mode=single.")


def baseline_problems(sweep: RunLog, baseline: RunLog) -> list[str]:
    """How a single-turn run differs from the sweep, so that its line in the plot may mislead."""
    problems = [
        str(each) for each in differences(baseline.manifest, sweep.manifest) if each.name in _MUST_MATCH
    ]
    ours, theirs = ({item.instance_id for item in log.manifest.planned} for log in (sweep, baseline))
    if ours != theirs:
        problems.append("it covers other tasks than the sweep")
    if notice := summary_of(baseline).completion.notice:
        problems.append(f"it is incomplete, with {notice}")
    return problems
