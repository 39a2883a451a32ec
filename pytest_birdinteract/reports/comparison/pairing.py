"""Pairs a run with a baseline, task by task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.reports.comparison.baseline_file import BaselineFile, read_baseline
from pytest_birdinteract.reports.comparison.luck import Tries, beyond_luck
from pytest_birdinteract.reports.comparison.matching import edits, names_in_run, subjects_in, subjects_of
from pytest_birdinteract.reports.comparison.moves import Move, means_of, move_of
from pytest_birdinteract.reports.figures.scores import Measure
from pytest_birdinteract.reports.figures.statistics import Estimate, paired_difference
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    grouped,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import ComparedFigure
from pytest_birdinteract.runs.store.log import EPISODES_FILE, MANIFEST_FILE, REPORT_FILE, RunLog
from pytest_birdinteract.runs.store.writer import read_with_lock_state


@dataclass(frozen=True)
class Pair:
    """One task, or guard question, with its tries in the run and those that the baseline scored."""

    name: str
    baseline: Sequence[ItemResult]
    candidate: Sequence[ItemResult]


def scored_tries(pairs: Iterable[Pair], score: Measure) -> list[Tries]:
    """The scores of the pairs that the run scored throughout."""
    return [
        (list(map(score, pair.baseline)), list(map(score, pair.candidate)))
        for pair in pairs
        if all(result.scored for result in pair.candidate)
    ]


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

    Tasks go by their names in the run. `patiences` has the baseline's and the run's, pair by pair. `pairs`
    and `changes` are at the first, and `other_pairs` and `other_changes` at the others. The rest cover all.
    `sizes` counts the tasks of the baseline, of the run, and of both.

    `not_compared` names what the baseline was meant to score, and did not. Of those, `uncleared` names what
    earns less than the full reward in the run. `new` and `removed` name what only one of the runs has. What
    another shard plays is neither. `edited` says of a task whether its `request` or `gold` differs.
    """

    baseline: RunLog
    candidate: RunLog
    patiences: Sequence[tuple[int, int]]
    sizes: tuple[int, int, int]
    pairs: Sequence[Pair]
    changes: Mapping[str, Change]
    other_pairs: Sequence[Pair]
    other_changes: Sequence[Change]
    won: Sequence[Move]
    lost: Sequence[Move]
    lost_beyond_luck: Sequence[str]
    not_compared: Sequence[str]
    uncleared: Sequence[str]
    new: Sequence[str]
    new_and_failing: Sequence[str]
    removed: Sequence[str]
    edited: Mapping[str, Sequence[str]]

    @property
    def patience(self) -> tuple[int, int]:
        return self.patiences[0]

    @property
    def all_pairs(self) -> list[Pair]:
        return [*self.pairs, *self.other_pairs]

    @property
    def sides(self) -> tuple[list[ItemResult], list[ItemResult]]:
        """The tries of `pairs` in the baseline, and in the run."""
        pairs = self.pairs
        return [r for pair in pairs for r in pair.baseline], [r for pair in pairs for r in pair.candidate]


def read_compared_run(path: Path) -> RunLog:
    """Read a run without its gold. `path` is its folder, one of the files in it, or a baseline file."""
    if path.is_dir() or not (path.exists() or path.suffix):
        return read_with_lock_state(path)
    if path.name in (REPORT_FILE, MANIFEST_FILE, EPISODES_FILE) and (path.parent / MANIFEST_FILE).is_file():
        return read_with_lock_state(path.parent)
    if not path.exists():
        raise UsageError(
            f"{path} is not a run or a baseline file: there is no such folder or file. Write one with "
            "`birdi baseline RUN --out FILE`."
        )
    return read_baseline(path)


def compare(baseline: RunLog, candidate: RunLog) -> Comparison:
    if baseline.manifest.kind != candidate.manifest.kind:
        raise UsageError(
            f"Of {baseline.path} and {candidate.path} only one is a guard run. Name runs of one kind."
        )
    old, new = subjects_in(baseline), subjects_in(candidate)
    names = names_in_run(old, new, by_request=baseline.manifest.written_in_yaml)
    before = dict.fromkeys(names[name] for name in subjects_of(baseline.manifest.planned))
    after = subjects_of(candidate.manifest.planned)
    # A shard may have been dealt nothing but new tasks.
    if new.keys().isdisjoint(before):
        noun = summary_of(baseline).noun
        raise UsageError(
            f"{baseline.path} and {candidate.path} have no {noun} in common. Name runs of one set."
        )
    score, patiences = summary_of(baseline).score, _paired_patiences(baseline.manifest, candidate.manifest)
    suffixes = ["", *(f" at patience {patience}" for patience, _ in patiences[1:])]
    groups, unscored = zip(
        *(_pair_up(baseline, candidate, names, *each) for each in zip(patiences, suffixes, strict=True)),
        strict=True,
    )
    changes = [_changes(baseline, candidate, *each) for each in zip(groups, suffixes, strict=True)]
    edited = {now: edits(old[was], new[now]) for was, now in names.items() if now in after}
    moves, failing = _moves(groups, score, edited)
    gaps = [pair for group in unscored for pair in group]
    failed = {result.subject for result in results_of(candidate) if result.status == "failed"}
    added = [name for name in after if name not in edited]
    return Comparison(
        baseline,
        candidate,
        patiences,
        sizes=(len(before), len(after), len(before.keys() & after.keys())),
        pairs=groups[0],
        changes=changes[0],
        other_pairs=[pair for group in groups[1:] for pair in group],
        other_changes=[change for each in changes[1:] for change in each.values()],
        won=[move for move in moves if move.candidate > move.baseline],
        lost=[move for move in moves if move.is_loss],
        lost_beyond_luck=[move.name for move in moves if move.name in failing],
        not_compared=[pair.name for pair in gaps],
        uncleared=[pair.name for pair in gaps if any(r.scored and score(r) < 1 for r in pair.candidate)],
        new=added,
        new_and_failing=[name for name in added if name in failed],
        removed=[name for name in before if name not in new],
        edited={name: edited[name] for name in after if edited.get(name)},
    )


def runs_of(comparisons: Sequence[Comparison]) -> list[RunLog]:
    """The baseline, and then each run."""
    return [comparisons[0].baseline, *(each.candidate for each in comparisons)]


def run_names(logs: Sequence[RunLog]) -> list[str]:
    """Each run's label, or else its folder's name. Where two would be the same, the path."""
    names = [log.manifest.settings.label or log.path.resolve().name for log in logs]
    return [name if names.count(name) == 1 else str(log.path) for name, log in zip(names, logs, strict=True)]


def _paired_patiences(baseline: Manifest, candidate: Manifest) -> list[tuple[int, int]]:
    """Each patience that both played, with a headline first. If there is none, their headlines."""
    headlines = headline_patience(baseline), headline_patience(candidate)
    shared = [each for each in baseline.settings.patience if each in candidate.settings.patience]
    if not shared or not (is_sweep(baseline) or is_sweep(candidate)):
        return [headlines]
    return [(each, each) for each in sorted(shared, key=lambda each: each != headlines[0])]


def _pair_up(
    baseline: RunLog, candidate: RunLog, names: Mapping[str, str], patience: tuple[int, int], suffix: str
) -> tuple[list[Pair], list[Pair]]:
    """The pairs, and apart from them those that the baseline did not score. As a 0 they would hide a loss."""
    scored = (result for result in results_at(baseline, patience[0]) if result.scored)
    before = grouped(scored, lambda result: names[result.subject])
    after = grouped(results_at(candidate, patience[1]), lambda result: result.subject)
    pairs = [
        Pair(name + suffix, before.get(name, ()), after[name]) for name in names.values() if name in after
    ]
    return [pair for pair in pairs if pair.baseline], [pair for pair in pairs if not pair.baseline]


def _moves(
    groups: Sequence[Sequence[Pair]], score: Measure, edited: Mapping[str, Sequence[str]]
) -> tuple[list[Move], set[str]]:
    """Each pair's move, the largest first, and the names of the losses that luck does not explain."""
    moves, failing = [], set()
    verdicts = beyond_luck([scored_tries(group, score) for group in groups])
    for group, fails in zip(groups, verdicts, strict=True):
        for pair in group:
            move = move_of(pair.name, pair.baseline, pair.candidate, score)
            move = replace(move, edited=edited[pair.candidate[0].subject])
            if fails and move.is_loss and not move.unscored:
                failing.add(move.name)
                move = replace(move, flaky=False)
            moves.append(move)
    return sorted(moves, key=lambda move: -abs(move.candidate - move.baseline)), failing


def _changes(baseline: RunLog, candidate: RunLog, pairs: Sequence[Pair], suffix: str) -> dict[str, Change]:
    figures = summary_of(baseline).compared_figures([pair.baseline[0] for pair in pairs]) if pairs else {}
    rewards_only = isinstance(baseline, BaselineFile) or isinstance(candidate, BaselineFile)
    return {
        name: _change(replace(figure, label=figure.label + suffix), pairs)
        for name, figure in figures.items()
        if figure.gated or not rewards_only
    }


def _change(figure: ComparedFigure, shared: Sequence[Pair]) -> Change:
    pairs = [pair for pair in shared if pair.baseline[0].subject in figure.subjects]
    means = [means_of(pair.baseline, pair.candidate, figure.measure) for pair in pairs]
    by_task: dict[str, list[Fraction]] = {}
    for pair, (before, after) in zip(pairs, means, strict=True):
        by_task.setdefault(pair.baseline[0].item.instance_id, []).append(after - before)
    baseline, candidate = (float(100 * sum(side) / len(side)) for side in zip(*means, strict=True))
    return Change(figure.label, baseline, candidate, paired_difference(list(by_task.values())), figure.gated)
