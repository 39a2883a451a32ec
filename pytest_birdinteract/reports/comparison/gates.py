"""The gates that hold a run against a baseline, and the checks that the baseline can serve."""

from collections.abc import Iterable, Sequence

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.reports.comparison.matching import names_in_run, subjects_in, subjects_of
from pytest_birdinteract.reports.comparison.pairing import Comparison, run_names, runs_of
from pytest_birdinteract.reports.item_results import results_of
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.runs.store.log import RunLog


def regressions(comparisons: Sequence[Comparison]) -> list[str]:
    """Why CI should fail. An incomplete run always does, since an error in a baseline can hide a loss."""
    logs = runs_of(comparisons)
    names = run_names(logs)
    failures = [
        f"{name} is {log.why_unfinished}, so a regression cannot be ruled out"
        for name, log in zip(names, logs, strict=True)
        if not summary_of(log).completion.complete
    ]
    for name, comparison in zip(names[1:], comparisons, strict=True):
        failures += [
            f"{name} has a significant regression: {change.label} {change.difference.value:+.2f} points"
            for change in (*comparison.changes.values(), *comparison.other_changes)
            if change.gated and change.direction == "worse"
        ]
        if comparison.uncleared and summary_of(comparison.baseline).completion.complete:
            failures.append(
                f"{names[0]} has no score for {some_of(comparison.uncleared)}, which {name} fails"
            )
    return failures


def losses(comparison: Comparison) -> list[str]:
    """Why the gate on lost tasks fails, in sentences. Empty when it passes."""
    baseline, candidate = comparison.baseline, comparison.candidate
    noun, failures = summary_of(baseline).noun, []
    if notice := summary_of(candidate).completion.notice:
        failures.append(f"The run is {candidate.why_unfinished}: {notice}.")
    if not comparison.all_pairs and not candidate.manifest.other_shards:
        failures.append(f"No {noun} could be compared with the baseline.")
    if lost := comparison.lost_beyond_luck:
        earn = counted(len(lost), f"{noun} earns", f"{noun}s earn")
        failures.append(f"{earn} less than in the baseline: {some_of(lost)}.")
    if names := comparison.uncleared:
        failures.append(
            f"The baseline has no score for {some_of(names)}, where the run earns less than the full reward, "
            "so a loss cannot be ruled out. Finish the baseline, or make a new one."
        )
    return failures


def require_fit_baseline(baseline: RunLog, items: Iterable[Item]) -> None:
    """Raises `UsageError` unless the baseline scored one of these items. Pass those of all shards."""
    noun, subjects = summary_of(baseline).noun, subjects_of(items)
    names = names_in_run(subjects_in(baseline), subjects, by_request=baseline.manifest.written_in_yaml)
    shared = [result for result in results_of(baseline) if names[result.subject] in subjects]
    if not shared:
        raise UsageError(
            f"The baseline {baseline.path} has no {noun} in common with this run. Name a run of the same "
            "set, or give --birdi-against= with no value to play without this gate."
        )
    if not any(result.scored for result in shared):
        raise UsageError(
            f"The baseline {baseline.path} has no score for any {noun} of this run, so there is nothing to "
            f"compare. {baseline.how_to_finish}, or name another run."
        )
