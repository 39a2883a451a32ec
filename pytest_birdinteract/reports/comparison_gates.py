"""The gates that hold a run against a baseline, and the checks that the baseline can serve."""

from collections.abc import Iterable, Iterator, Sequence

from pytest_birdinteract.reports.caveats import incomplete_notice
from pytest_birdinteract.reports.comparison import Comparison, subjects_of
from pytest_birdinteract.reports.item_results import completion_of, results_at, results_of
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.phrases import counted, some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.manifest import Item


def regressions(comparisons: Sequence[Comparison]) -> list[str]:
    """Why CI should fail. An incomplete run always does, since an error in a baseline can hide a loss."""
    logs = [comparisons[0].baseline, *(comparison.candidate for comparison in comparisons)]
    failures = [
        f"{log.path} is incomplete, so a regression cannot be ruled out"
        for log in logs
        if not completion_of(results_of(log)).complete
    ]
    return failures + [
        f"{comparison.candidate.path} has a significant regression: {drop}"
        for comparison in comparisons
        for drop in _significant_drops(comparison)
    ]


def losses(comparison: Comparison) -> list[str]:
    """Why the gate on lost tasks fails, in sentences. Empty when it passes."""
    baseline, candidate = comparison.baseline, comparison.candidate
    noun, failures = summary_of(baseline).noun, []
    if notice := incomplete_notice(completion_of(results_of(candidate))):
        failures.append(f"The run is incomplete: {notice}.")
    if gaps := _gaps(baseline, candidate.manifest.planned):
        failures.append(f"The baseline is incomplete, and has no score for {some_of(gaps)}.")
    if lost := [move.name for move in comparison.lost if move.mark is None]:
        earn = counted(len(lost), f"{noun} earns", f"{noun}s earn")
        failures.append(f"{earn} less than in the baseline: {some_of(lost)}.")
    elif not failures:
        failures += [
            f"Each lost {noun} is flaky, but together they are a significant regression: {drop}."
            for drop in _significant_drops(comparison)
        ]
    return failures


def require_fit_baseline(baseline: RunLog, planned: Sequence[Item], other_shards: Sequence[Item]) -> None:
    """Raises `UsageError` if a run of these items could never pass the gate, or could never fail it."""
    noun = summary_of(baseline).noun
    if gaps := _gaps(baseline, planned):
        remedy = (
            "It is one shard: join them all with `birdi merge`"
            if baseline.manifest.other_shards
            else "Finish it with --birdi-resume"
        )
        raise UsageError(
            f"The baseline {baseline.path} is incomplete, and has no score for {some_of(gaps)}, so a loss "
            f"could go unseen. {remedy}, or name another run."
        )
    if subjects_of(baseline.manifest.planned).isdisjoint(subjects_of([*planned, *other_shards])):
        raise UsageError(
            f"The baseline {baseline.path} has no {noun} in common with this run. Name a run of the same "
            "set, or give --birdi-against= with no value to play without this gate."
        )


def _gaps(baseline: RunLog, planned: Iterable[Item]) -> list[str]:
    """Which of these the baseline was meant to score, and did not."""
    unscored = {result.subject for result in results_at(baseline) if not result.scored}
    return sorted((unscored | subjects_of(baseline.manifest.other_shards)) & subjects_of(planned))


def _significant_drops(comparison: Comparison) -> Iterator[str]:
    for change in comparison.changes.values():
        if change.gated and change.direction == "worse":
            yield f"{change.label} {change.difference.value:+.2f} points"
