"""`birdi regrade`: grades a finished run's submissions again, and shows what changes."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.settings import STRICT_GRADINGS, Grading, Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.entry.cli.arguments import load_recorded_set, recorded_settings
from pytest_birdinteract.reports.concluding import write_report
from pytest_birdinteract.reports.figures.scores import METRICS, scores_of, shown_metrics
from pytest_birdinteract.reports.formats.terminal import table_lines
from pytest_birdinteract.reports.item_results import (
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.output import json_text, write_chosen_file
from pytest_birdinteract.reports.tables import Table
from pytest_birdinteract.review.recorded_runs import require_submissions
from pytest_birdinteract.review.regrade import ChangedVerdict, Regraded, regrade, write_run
from pytest_birdinteract.runs.store.destination import require_expendable
from pytest_birdinteract.runs.store.log import RunLog, read_run
from pytest_birdinteract.runs.store.writer import is_unused, read_with_lock_state

_FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the folder of a run")
    parser.add_argument(
        "--grading",
        choices=get_args(Grading),
        help="today's rules of this grading (default: a strict run's own rules, else strict if the set says "
        "so, else corrected)",
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="keep the regraded run in this new folder")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the scores and changes as JSON")
    parser.epilog = "The set, the gold and the database options default to those of the run."


def run(args: argparse.Namespace) -> int:
    log = read_with_lock_state(args.run, with_gold=True)
    require_submissions(log)
    _check_outputs(args)
    settings = recorded_settings(args, log, "regrade", "grading")
    if args.json:
        require_expendable(args.json, settings)
    task_set = load_recorded_set(settings)
    if not args.grading:
        settings = _with_default_grading(settings, log, task_set)
    regraded = regrade(log, task_set, settings)
    print("\n".join(_lines(log, regraded)), flush=True)
    if args.out:
        write_run(regraded, args.out)
        write_report(read_run(args.out))
        print(f"The regraded run is in {args.out}.")
    if args.json:
        write_chosen_file(args.json, json_text(_as_json(log, regraded)), logs=())
    return 0


def _with_default_grading(settings: Settings, log: RunLog, task_set: TaskSet) -> Settings:
    if settings.grading in STRICT_GRADINGS:
        return replace(settings, grading_revision=log.manifest.provenance.grading_revision)
    own = task_set.grading
    return replace(settings, grading=own if own and own in STRICT_GRADINGS else "corrected")


def _check_outputs(args: argparse.Namespace) -> None:
    for path in filter(None, (args.out, args.json)):
        if path.resolve().is_relative_to(args.run.resolve()):
            raise UsageError(
                f"{path} is inside the run, which regrading leaves as it is. Name another place."
            )
    if args.out and not is_unused(args.out):
        raise UsageError(f"{args.out} already exists and is not empty. Name a new folder.")


def _scores(log: RunLog) -> dict[str, float]:
    return {
        name: estimate.value if estimate else 0.0 for name, estimate in scores_of(results_at(log)).items()
    }


def _is_lower_bound(log: RunLog, regraded: Regraded) -> bool:
    return (
        bool(log.manifest.regraded_from or regraded.revised)
        or regraded.log.manifest.settings.grading != log.manifest.settings.grading
    )


def _as_json(log: RunLog, regraded: Regraded) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "run": log.manifest.id,
        "recorded": {"grading": log.manifest.settings.grading, **_scores(log)},
        "regraded": {"grading": regraded.log.manifest.settings.grading, **_scores(regraded.log)},
        "lower_bound": _is_lower_bound(log, regraded),
        "complete": completion_of(results_of(log)).complete,
        "subset": log.manifest.subset,
        "unplayed_follow_ups": regraded.unplayed_follow_ups,
        "revised_verdicts": len(regraded.revised),
        "changes": [
            {
                "item": change.item_id,
                "instance_id": regraded.tasks[change.item_id].instance_id,
                "phase": change.phase,
                "attempt": change.attempt,
                "passed_before": change.before.passed,
                "passed": not change.before.passed,
                "rule": _rule_and_reason(change, log, regraded)[0],
                "reason": _rule_and_reason(change, log, regraded)[1],
            }
            for change in regraded.changes
        ],
    }


def _rule_and_reason(change: ChangedVerdict, log: RunLog, regraded: Regraded) -> tuple[str | None, str]:
    if change.after is None:
        return None, "An earlier phase now fails, so this phase no longer opens."
    old, new = log.manifest.settings.grading, regraded.log.manifest.settings.grading
    why = change.after.explanation or f"It failed before: {change.before.explanation}"
    if any(each.place == change.place for each in regraded.revised):
        return "revised", f"The rules of {old} grading have been mended since the run. {why}"
    # A disagreement is between official and corrected grading, and so says nothing of strict.
    if old in STRICT_GRADINGS or new in STRICT_GRADINGS:
        return None, why
    if change.after.disagreement:
        return change.after.disagreement.rule, change.after.disagreement.reason
    return (
        None,
        change.after.explanation or "It passes on the state that an earlier phase's new answer leaves.",
    )


def _lines(log: RunLog, regraded: Regraded) -> Iterator[str]:
    old, new = log.manifest.settings.grading, regraded.log.manifest.settings.grading
    yield f"Reproduced the {counted(regraded.reproduced, 'recorded verdict')} of run {log.manifest.id}."
    if regraded.revised:
        yield (
            f"That took an earlier release's rules: {old} grading has been mended since, and now decides "
            f"{counted(len(regraded.revised), 'verdict')} differently."
        )
    yield f"{counted(len(regraded.changes), 'verdict changes', 'verdicts change')} under {new} grading."
    for change in regraded.changes:
        rule, reason = _rule_and_reason(change, log, regraded)
        turn = "passed -> failed" if change.before.passed else "failed -> passed"
        yield (
            f"  {change.item_id}, phase {change.phase}, attempt {change.attempt}: {turn}"
            + f" ({rule})" * bool(rule)
        )
        yield f"    {reason}"
    yield ""
    before, after = _scores(log), _scores(regraded.log)
    bound = "lower bound" if _is_lower_bound(log, regraded) else "regraded"
    names = shown_metrics(results_at(log))
    rows = [(METRICS[name].label, f"{before[name]:.2f}", f"{after[name]:.2f}") for name in names]
    yield from table_lines(Table(("Score", f"{old} (recorded)", f"{new} ({bound})"), rows))
    yield from _caveats(log, regraded)


def _caveats(log: RunLog, regraded: Regraded) -> Iterator[str]:
    if _is_lower_bound(log, regraded):
        yield ""
        yield "The new score is a lower bound: the agent could not react to the new verdicts."
    if regraded.unplayed_follow_ups:
        yield f"A phase only now passes, so the next never opened: {some_of(regraded.unplayed_follow_ups)}."
    if is_sweep(log.manifest):
        yield f"The scores are those at patience {headline_patience(log.manifest)}."
    if log.manifest.subset:
        yield f"The run is a subset of its set ({', '.join(log.manifest.subset)})."
    if not (completion := completion_of(results_of(log))).complete:
        scored = f"{completion.scored} of {completion.planned} episodes were scored"
        yield f"The run is {log.why_unfinished}: {scored}."
