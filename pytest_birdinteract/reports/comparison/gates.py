"""The gates that hold a run against a baseline, and the checks that the baseline can serve."""

from collections.abc import Iterable, Iterator, Sequence

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.reports.comparison.pairing import Change, Comparison, runs_of, subjects_of
from pytest_birdinteract.reports.item_results import results_of
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.runs.store.log import RunLog


def regressions(comparisons: Sequence[Comparison]) -> list[str]:
    """Why CI should fail. An incomplete run always does, since an error in a baseline can hide a loss."""
    failures = [
        f"{log.path} is incomplete, so a regression cannot be ruled out"
        for log in runs_of(comparisons)
        if not summary_of(log).completion.complete
    ]
    return failures + [
        f"{comparison.candidate.path} has a significant regression: {drop}"
        for comparison in comparisons
        for drop in _significant_drops(comparison.changes.values())
    ]


def losses(comparison: Comparison) -> list[str]:
    """Why the gate on lost tasks fails, in sentences. Empty when it passes."""
    baseline, candidate = comparison.baseline, comparison.candidate
    noun, failures = summary_of(baseline).noun, []
    if notice := summary_of(candidate).completion.notice:
        failures.append(f"The run is incomplete: {notice}.")
    if not comparison.all_pairs and not candidate.manifest.other_shards:
        failures.append(f"No {noun} could be compared with the baseline.")
    if lost := [move.name for move in comparison.lost if move.mark is None]:
        earn = counted(len(lost), f"{noun} earns", f"{noun}s earn")
        failures.append(f"{earn} less than in the baseline: {some_of(lost)}.")
    elif not failures:
        failures += [
            f"Each lost {noun} is flaky, but together they are a significant regression: {drop}."
            for drop in _significant_drops([*comparison.changes.values(), *comparison.other_changes])
        ]
    return failures


def require_fit_baseline(baseline: RunLog, items: Iterable[Item]) -> None:
    """Raises `UsageError` unless the baseline scored one of these items. Pass those of all shards."""
    noun, subjects = summary_of(baseline).noun, subjects_of(items)
    shared = [result for result in results_of(baseline) if result.subject in subjects]
    if not shared:
        raise UsageError(
            f"The baseline {baseline.path} has no {noun} in common with this run. Name a run of the same "
            "set, or give --birdi-against= with no value to play without this gate."
        )
    if not any(result.scored for result in shared):
        raise UsageError(
            f"The baseline {baseline.path} has no score for any {noun} of this run, so there is nothing to "
            "compare. Finish it with --birdi-resume, or name another run."
        )


def _significant_drops(changes: Iterable[Change]) -> Iterator[str]:
    for change in changes:
        if change.gated and change.direction == "worse":
            yield f"{change.label} {change.difference.value:+.2f} points"
