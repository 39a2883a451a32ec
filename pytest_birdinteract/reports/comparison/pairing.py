"""Pairs a run with a baseline, task by task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.reports.caveats import accepted_errors_notice
from pytest_birdinteract.reports.comparison.moves import Move, means_of, move_of
from pytest_birdinteract.reports.figures.statistics import Estimate, paired_difference
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    grouped,
    headline_patience,
    is_sweep,
    result_of,
    results_at,
)
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import ComparedFigure
from pytest_birdinteract.runs.store.differences import (
    GRADING_RULES,
    RunDifference,
    differences,
    minor_differences,
)
from pytest_birdinteract.runs.store.log import EPISODES_FILE, MANIFEST_FILE, REPORT_FILE, RunLog, read_run

# No warning names these: runs are compared because their players differ, and pairing handles the rest.
_EXPECTED_TO_DIFFER = ("agent", "agent-cmd", "model", "model-arg", "predictions", "repeats", "sample", "seed")


@dataclass(frozen=True)
class Pair:
    """One task, or guard question, with its tries in the run and those that the baseline scored."""

    name: str
    baseline: Sequence[ItemResult]
    candidate: Sequence[ItemResult]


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
class Comparison:
    """A run beside a baseline, over the run's tasks or questions that the baseline scored.

    `pairs` and `changes` are at `patience`, which is the baseline's and the run's. `other_pairs` and
    `other_changes` are at the other patiences that two sweeps share. `won` and `lost` cover both.

    `not_compared` names what the baseline was meant to score, and did not. `new` and `removed` name what
    only one of the runs has. What another shard plays is neither.
    """

    baseline: RunLog
    candidate: RunLog
    patience: tuple[int, int]
    pairs: Sequence[Pair]
    changes: Mapping[str, Change]
    other_pairs: Sequence[Pair]
    other_changes: Sequence[Change]
    won: Sequence[Move]
    lost: Sequence[Move]
    not_compared: Sequence[str]
    new: Sequence[str]
    removed: Sequence[str]
    warnings: Sequence[str]

    @property
    def all_pairs(self) -> list[Pair]:
        return [*self.pairs, *self.other_pairs]


def read_compared_run(path: Path) -> RunLog:
    """Read a run without its gold. `path` is its folder, or one of the files in it."""
    if not path.is_file():
        return read_run(path)
    if path.name in (REPORT_FILE, MANIFEST_FILE, EPISODES_FILE) and (path.parent / MANIFEST_FILE).is_file():
        return read_run(path.parent)
    raise UsageError(
        f"{path} is a file, and not a run's folder. A report alone has no SQL or questions to compare. "
        f"Name a folder with the run's {MANIFEST_FILE} and {EPISODES_FILE}."
    )


def compare(baseline: RunLog, candidate: RunLog) -> Comparison:
    if baseline.manifest.kind != candidate.manifest.kind:
        raise UsageError(
            f"Of {baseline.path} and {candidate.path} only one is a guard run. Name runs of one kind."
        )
    summary = summary_of(baseline)
    patience, *other_patiences = _paired_patiences(baseline.manifest, candidate.manifest)
    before, after = _tries(baseline, patience[0]), _tries(candidate, patience[1])
    shared = before.keys() & after.keys()
    noun = summary.noun
    elsewhere = subjects_of([*baseline.manifest.other_shards, *candidate.manifest.other_shards])
    # A shard may have been dealt nothing but new tasks.
    if not shared and subjects_of(candidate.manifest.other_shards).isdisjoint(before):
        raise UsageError(
            f"{baseline.path} and {candidate.path} have no {noun} in common. Name runs of one set."
        )
    pairs, not_compared = _pair_up(baseline, candidate, patience)
    other_pairs: list[Pair] = []
    other_changes: list[Change] = []
    for each in other_patiences:
        more, unscored = _pair_up(baseline, candidate, each)
        at = f" at patience {each[0]}"
        other_pairs += [replace(pair, name=pair.name + at) for pair in more]
        other_changes += [replace(c, label=c.label + at) for c in _changes(baseline, more).values()]
        not_compared += [name + at for name in unscored]
    moves = sorted(
        (move_of(pair.name, pair.baseline, pair.candidate, summary.score) for pair in pairs + other_pairs),
        key=lambda move: -abs(move.candidate - move.baseline),
    )
    warnings = [
        *_differences(baseline, candidate, patience),
        *_unpaired_patiences(baseline, candidate, [patience, *other_patiences]),
    ]
    if len(shared) < max(len(before), len(after)):
        warnings.append(
            f"the runs plan different {noun}s ({len(before):,} and {len(after):,}), "
            f"and only the {len(shared):,} that they share are compared"
        )
    return Comparison(
        baseline,
        candidate,
        patience,
        pairs,
        _changes(baseline, pairs),
        other_pairs,
        other_changes,
        won=[move for move in moves if move.candidate > move.baseline],
        lost=[move for move in moves if move.candidate < move.baseline],
        not_compared=not_compared,
        new=[name for name in after if name not in before and name not in elsewhere],
        removed=[name for name in before if name not in after and name not in elsewhere],
        warnings=warnings,
    )


def subjects_of(items: Iterable[Item]) -> set[str]:
    return {result_of(item, None).subject for item in items}


def runs_of(comparisons: Sequence[Comparison]) -> list[RunLog]:
    """The baseline, and then each run."""
    return [comparisons[0].baseline, *(each.candidate for each in comparisons)]


def run_names(logs: Sequence[RunLog]) -> list[str]:
    """Each run's label, or else its folder's name. Where two would be the same, the path."""
    names = [log.manifest.settings.label or log.path.resolve().name for log in logs]
    return [name if names.count(name) == 1 else str(log.path) for name, log in zip(names, logs, strict=True)]


def run_warnings(log: RunLog, *, is_baseline: bool) -> Iterator[str]:
    summary = summary_of(log)
    if notice := summary.completion.notice:
        rest = "are left out" if is_baseline else "count as 0"
        yield f"{log.path} is incomplete: {notice}, and the rest {rest}"
    if notice := accepted_errors_notice(summary.results):
        yield f"in {log.path}, {notice}"
    if notice := summary.subset_notice():
        yield f"{log.path} is a subset: {notice}"
    yield from (f"in {log.path}, {caveat}" for caveat in summary.score_caveats())


def _paired_patiences(baseline: Manifest, candidate: Manifest) -> list[tuple[int, int]]:
    """Each patience that both played, with a headline first. If there is none, their headlines."""
    headlines = headline_patience(baseline), headline_patience(candidate)
    shared = [each for each in baseline.settings.patience if each in candidate.settings.patience]
    if not shared or not (is_sweep(baseline) or is_sweep(candidate)):
        return [headlines]
    return [(each, each) for each in sorted(shared, key=lambda each: each != headlines[0])]


def _unpaired_patiences(
    baseline: RunLog, candidate: RunLog, paired: Sequence[tuple[int, int]]
) -> Iterator[str]:
    for log, compared in zip((baseline, candidate), zip(*paired, strict=True), strict=True):
        rest = [str(each) for each in log.manifest.settings.patience if each not in compared]
        if rest and is_sweep(log.manifest):
            yield f"only {log.path} played patience {', '.join(rest)}, so that is not compared"


def _tries(log: RunLog, patience: int) -> dict[str, list[ItemResult]]:
    return grouped(results_at(log, patience), lambda result: result.subject)


def _pair_up(baseline: RunLog, candidate: RunLog, patience: tuple[int, int]) -> tuple[list[Pair], list[str]]:
    """The pairs, and the tasks that the baseline did not score. To count those as 0 would hide a loss."""
    before, after = _tries(baseline, patience[0]), _tries(candidate, patience[1])
    scored = {name: [result for result in tries if result.scored] for name, tries in before.items()}
    meant = before.keys() | subjects_of(baseline.manifest.other_shards)
    pairs = [Pair(name, tries, after[name]) for name, tries in scored.items() if tries and name in after]
    return pairs, [name for name in after if name in meant and not scored.get(name)]


def _changes(baseline: RunLog, pairs: Sequence[Pair]) -> dict[str, Change]:
    figures = summary_of(baseline).compared_figures([pair.baseline[0] for pair in pairs]) if pairs else {}
    return {name: _change(figure, pairs) for name, figure in figures.items()}


def _change(figure: ComparedFigure, shared: Sequence[Pair]) -> Change:
    pairs = [pair for pair in shared if pair.name in figure.subjects]
    means = [means_of(pair.baseline, pair.candidate, figure.measure) for pair in pairs]
    by_task: dict[str, list[Fraction]] = {}
    for pair, (before, after) in zip(pairs, means, strict=True):
        by_task.setdefault(pair.baseline[0].item.instance_id, []).append(after - before)
    baseline, candidate = (float(100 * sum(side) / len(side)) for side in zip(*means, strict=True))
    return Change(figure.label, baseline, candidate, paired_difference(list(by_task.values())), figure.gated)


def _differences(baseline: RunLog, candidate: RunLog, patience: tuple[int, int]) -> Iterator[str]:
    first, second = baseline.manifest, candidate.manifest
    revised = [each for each in minor_differences(first, second) if each.name == GRADING_RULES]
    for difference in (*differences(first, second), *revised):
        option = difference.name.split(" ")[0]
        if option == "patience":
            difference = RunDifference(option, *patience)
        if option in _EXPECTED_TO_DIFFER or difference.first == difference.second:
            continue
        if difference.name in ("grading", GRADING_RULES):
            yield (
                f"the runs differ in {difference}, so one answer can pass in one and fail in the other. Play "
                f"the baseline again, or run `birdi regrade {baseline.path} --grading "
                f"{second.settings.grading} --out NEW`"
            )
        elif option == "data" and "saved" in (first.provenance.user, second.provenance.user):
            # One hash covers the questions and the responses.
            yield "the runs differ in their saved responses, and may also differ in their questions"
        elif not option.startswith("user"):
            yield f"the runs differ in {difference}"
        elif summary_of(baseline).tested_role != "user":
            yield f"the runs differ in their simulator ({difference})"
