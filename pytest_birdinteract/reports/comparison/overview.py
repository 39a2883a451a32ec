"""Three or more runs at a glance: a table with a row each, and a plot of score against cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.reports.charts import ScorePlot
from pytest_birdinteract.reports.comparison.baseline_file import BaselineFile
from pytest_birdinteract.reports.comparison.moves import Move
from pytest_birdinteract.reports.comparison.pairing import Comparison, run_names, runs_of
from pytest_birdinteract.reports.figures.facts import cost_per_item
from pytest_birdinteract.reports.figures.scores import estimate
from pytest_birdinteract.reports.figures.statistics import Estimate
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
)
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Table, with_interval
from pytest_birdinteract.reports.text import dollars
from pytest_birdinteract.runs.store.log import RunLog

_SIDE_MARGIN = 5
_MOST_COST_TICKS = 4


@dataclass(frozen=True)
class Point:
    """A run in the plot. `number` is its row in the table."""

    number: int
    name: str
    cost: float
    score: Estimate


@dataclass(frozen=True)
class CostPlot(ScorePlot):
    """A plot of score against the cost of one item. `unpriced` names the runs that it leaves out."""

    score_label: str
    noun: str
    points: Sequence[Point]
    unpriced: Sequence[str]

    @property
    def scores(self) -> Iterable[Estimate]:
        return (point.score for point in self.points)

    @property
    def cost_ticks(self) -> list[float]:
        most = max(point.cost for point in self.points) or 1
        unit = 10.0 ** math.floor(math.log10(most / _MOST_COST_TICKS))
        step = next(n * unit for n in (1, 2, 5, 10, 20) if n * unit * _MOST_COST_TICKS >= most)
        return [round(n * step, 12) for n in range(math.ceil(round(most / step, 9)) + 1)]

    @property
    def places(self) -> list[list[Point]]:
        """The points in groups, so that labels which would cover each other can be written as one."""
        groups: list[list[Point]] = []
        for point in self.points:
            if group := next((each for each in groups if self._is_near(each[0], point)), None):
                group.append(point)
            else:
                groups.append([point])
        return groups

    def tick_text(self, cost: float) -> str:
        places = max(2, -math.floor(math.log10(self.cost_ticks[1])))
        return f"{cost:.{places}f}"

    def x(self, cost: float) -> str:
        return f"{_SIDE_MARGIN + cost / self.cost_ticks[-1] * (100 - 2 * _SIDE_MARGIN):.2f}%"

    def _is_near(self, one: Point, other: Point) -> bool:
        across = abs(one.cost - other.cost) / self.cost_ticks[-1]
        return across < 0.02 and abs(one.score.value - other.score.value) / self.ticks[-1] < 0.05


@dataclass(frozen=True)
class Overview:
    """The runs over the tasks that all of them planned and the baseline scored."""

    table: Table
    plot: CostPlot


def overview_of(comparisons: Sequence[Comparison]) -> Overview | None:
    """None for two runs, and for runs with no task in common to all."""
    shared = set.intersection(*({pair.baseline[0].subject for pair in each.pairs} for each in comparisons))
    if len(comparisons) < 2 or not shared:
        return None
    logs = runs_of(comparisons)
    played = [[result for result in results_at(logs[0]) if result.subject in shared]]
    played += [_under_baselines_names(each, shared) for each in comparisons]
    names = [
        f"{number}. {name}" + ("" if completion_of(results).complete else f" ({log.why_unfinished})")
        for number, (name, log, results) in enumerate(zip(run_names(logs), logs, played, strict=True), 1)
    ]
    costs = [
        cost_per_item(results, log.manifest.provenance) for log, results in zip(logs, played, strict=True)
    ]
    summary = summary_of(logs[0])
    columns = {
        counted(len(shared), f"shared {summary.noun}"): names,
        **_patience_column(logs),
        **_figure_columns(logs, played),
        "won": ["-", *(_count(each, each.won, shared) for each in comparisons)],
        "lost": ["-", *(_count(each, each.lost, shared) for each in comparisons)],
        "cost each": list(map(dollars, costs)),
    }
    points = [
        Point(number, name, cost, score)
        for number, (name, cost, results) in enumerate(zip(names, costs, played, strict=True), start=1)
        if cost is not None and (score := estimate(results, summary.score))
    ]
    unpriced = [name for name, cost in zip(names, costs, strict=True) if cost is None]
    table = Table(list(columns), list(zip(*columns.values(), strict=True)))
    return Overview(table, CostPlot(summary.score_label, summary.noun, points, unpriced))


def _under_baselines_names(comparison: Comparison, shared: set[str]) -> list[ItemResult]:
    """The run's results on the shared tasks, whose ids may have shifted."""
    old = {pair.name: pair.baseline[0] for pair in comparison.pairs if pair.baseline[0].subject in shared}
    return [
        replace(result, item=replace(result.item, instance_id=old[result.subject].item.instance_id))
        for result in results_at(comparison.candidate)
        if result.subject in old
    ]


def _count(comparison: Comparison, moves: Sequence[Move], shared: set[str]) -> str:
    names = {pair.name for pair in comparison.pairs if pair.baseline[0].subject in shared}
    return f"{sum(move.name in names for move in moves):,}"


def _patience_column(logs: Sequence[RunLog]) -> dict[str, list[str]]:
    values = [str(headline_patience(log.manifest)) for log in logs]
    if len(set(values)) == 1 and not any(is_sweep(log.manifest) for log in logs):
        return {}
    asks = (summary_of(log).ruleset.asks_user for log in logs)
    return {"patience": [value if ask else "-" for value, ask in zip(values, asks, strict=True)]}


def _figure_columns(logs: Sequence[RunLog], played: Sequence[Sequence[ItemResult]]) -> dict[str, list[str]]:
    """Only the first figure has its interval, so that the table fits a terminal."""
    columns: dict[str, list[str]] = {}
    rewards_only = any(isinstance(log, BaselineFile) for log in logs)
    for name, figure in summary_of(logs[0]).compared_figures(played[0]).items():
        if rewards_only and not figure.gated:
            continue
        found = [
            estimate((each for each in results if each.subject in figure.subjects), figure.measure)
            for results in played
        ]
        if not columns:
            columns[f"{figure.label} [95% interval]"] = list(map(with_interval, found))
        elif not name.endswith("first_try"):
            columns[figure.label.partition(",")[0]] = [f"{each.value:.2f}" if each else "-" for each in found]
    return columns
