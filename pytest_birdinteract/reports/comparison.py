"""Pairs a run with a baseline, task by task."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pytest_birdinteract.reports.caveats import accepted_errors_notice, incomplete_notice
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    completion_of,
    grouped,
    headline_patience,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.scores import Measure
from pytest_birdinteract.reports.statistics import Estimate, paired_difference
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import ComparedFigure
from pytest_birdinteract.store.differences import Difference, differences
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.values.errors import UsageError

# Who plays is what a comparison is about. The pairing itself deals with the others.
_EXPECTED_TO_DIFFER = ("agent", "agent-cmd", "model", "model-arg", "predictions", "repeats", "sample", "seed")


@dataclass(frozen=True)
class Pair:
    """One task, or guard question, with its tries in both runs."""

    name: str
    baseline: Sequence[ItemResult]
    candidate: Sequence[ItemResult]

    def means(self, measure: Measure) -> tuple[Fraction, Fraction]:
        before, after = (
            Fraction(sum(map(measure, side)), len(side)) for side in (self.baseline, self.candidate)
        )
        return before, after


@dataclass(frozen=True)
class Change:
    """A figure over the shared tasks, in points. Only a `gated` one can fail CI."""

    label: str
    baseline: float
    candidate: float
    difference: Estimate
    gated: bool

    @property
    def direction(self) -> str | None:
        """None unless the whole interval is on one side of 0."""
        return "worse" if self.difference.high < 0 else "better" if self.difference.low > 0 else None


@dataclass(frozen=True)
class Move:
    """A task's mean reward, or a question's pass rate, in both runs. `unscored` marks an error in either."""

    name: str
    baseline: float
    candidate: float
    unscored: bool


@dataclass(frozen=True)
class Comparison:
    """A run beside a baseline, over the tasks or questions that both planned."""

    baseline: RunLog
    candidate: RunLog
    pairs: Sequence[Pair]
    changes: Mapping[str, Change]
    won: Sequence[Move]
    lost: Sequence[Move]
    warnings: Sequence[str]


def compare(baseline: RunLog, candidate: RunLog) -> Comparison:
    if baseline.manifest.kind != candidate.manifest.kind:
        raise UsageError(
            f"Of {baseline.path} and {candidate.path} only one is a guard run. Name runs of one kind."
        )
    summary = summary_of(baseline)
    before, after = (grouped(results_at(log), lambda result: result.subject) for log in (baseline, candidate))
    pairs = [Pair(name, tries, after[name]) for name, tries in before.items() if name in after]
    noun = summary.noun
    if not pairs:
        raise UsageError(
            f"{baseline.path} and {candidate.path} have no {noun} in common. Name runs of one set."
        )
    moves = sorted(
        (_move(pair, summary.score) for pair in pairs),
        key=lambda move: -abs(move.candidate - move.baseline),
    )
    warnings = list(_differences(baseline, candidate))
    if len(pairs) < max(len(before), len(after)):
        warnings.append(
            f"the runs plan different {noun}s ({len(before):,} and {len(after):,}), "
            f"and only the {len(pairs):,} that they share are compared"
        )
    figures = summary.compared_figures([pair.baseline[0] for pair in pairs])
    return Comparison(
        baseline,
        candidate,
        pairs,
        {name: _change(figure, pairs) for name, figure in figures.items()},
        won=[move for move in moves if move.candidate > move.baseline],
        lost=[move for move in moves if move.candidate < move.baseline],
        warnings=warnings,
    )


def run_warnings(log: RunLog) -> Iterator[str]:
    if notice := incomplete_notice(completion_of(results_of(log))):
        yield f"{log.path} is incomplete: {notice}, and the rest count as 0"
    if notice := accepted_errors_notice(results_of(log)):
        yield f"in {log.path}, {notice}"
    if notice := summary_of(log).subset_notice():
        yield f"{log.path} is a subset: {notice}"


def regressions(comparisons: Sequence[Comparison]) -> list[str]:
    """Why CI should fail. An incomplete run always does, since an error in a baseline can hide a loss."""
    logs = [comparisons[0].baseline, *(comparison.candidate for comparison in comparisons)]
    failures = [
        f"{log.path} is incomplete, so a regression cannot be ruled out"
        for log in logs
        if not completion_of(results_of(log)).complete
    ]
    return failures + [
        f"{comparison.candidate.path} has a significant regression: {change.label} "
        f"{change.difference.value:+.2f} points"
        for comparison in comparisons
        for change in comparison.changes.values()
        if change.gated and change.direction == "worse"
    ]


def _change(figure: ComparedFigure, shared: Sequence[Pair]) -> Change:
    pairs = [pair for pair in shared if pair.name in figure.subjects]
    means = [pair.means(figure.measure) for pair in pairs]
    by_task: dict[str, list[Fraction]] = {}
    for pair, (before, after) in zip(pairs, means, strict=True):
        by_task.setdefault(pair.baseline[0].item.instance_id, []).append(after - before)
    baseline, candidate = (float(100 * sum(side) / len(side)) for side in zip(*means, strict=True))
    return Change(figure.label, baseline, candidate, paired_difference(list(by_task.values())), figure.gated)


def _move(pair: Pair, measure: Measure) -> Move:
    before, after = pair.means(measure)
    unscored = not all(result.scored for result in (*pair.baseline, *pair.candidate))
    return Move(pair.name, float(before), float(after), unscored)


def _differences(baseline: RunLog, candidate: RunLog) -> Iterator[str]:
    first, second = baseline.manifest, candidate.manifest
    for difference in differences(first, second):
        option = difference.name.split(" ")[0]
        if option == "patience":
            difference = Difference(option, headline_patience(first), headline_patience(second))
        if option in _EXPECTED_TO_DIFFER or difference.first == difference.second:
            continue
        if option == "data" and "saved" in (first.provenance.user, second.provenance.user):
            # One hash covers the questions and the responses.
            yield "the runs differ in their saved responses, and may also differ in their questions"
        elif not option.startswith("user"):
            yield f"the runs differ in {difference}"
        elif summary_of(baseline).tested_role != "user":
            yield f"the runs differ in their simulator ({difference})"
