"""Reward against patience. Positions are percentages of the plot's area, from its top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_birdinteract.reports.outcomes import outcomes_at
from pytest_birdinteract.reports.scores import METRICS, estimate
from pytest_birdinteract.reports.statistics import Estimate
from pytest_birdinteract.runs.log import RunLog

_SIDE_MARGIN = 8
_TICK = 20


@dataclass(frozen=True)
class SweepPlot:
    points: Sequence[tuple[int, Estimate]]
    baseline: Estimate | None

    @property
    def ticks(self) -> range:
        highest = max(found.high for found in (*dict(self.points).values(), self.baseline) if found)
        return range(0, _TICK * math.ceil(highest / _TICK) + 1, _TICK)

    def x(self, patience: int) -> str:
        least, most = self.points[0][0], self.points[-1][0]
        share = (patience - least) / (most - least) if most > least else 0.5
        return f"{_SIDE_MARGIN + share * (100 - 2 * _SIDE_MARGIN):.2f}%"

    def y(self, reward: float) -> str:
        return f"{100 - 100 * reward / self.ticks[-1]:.2f}%"


def sweep_plot(sweep: RunLog, baseline: RunLog | None) -> SweepPlot | None:
    reward = METRICS["reward"].measure
    estimates = {p: estimate(outcomes_at(sweep, p), reward) for p in sorted(sweep.manifest.settings.patience)}
    points = [(patience, found) for patience, found in estimates.items() if found]
    return (
        SweepPlot(points, estimate(outcomes_at(baseline), reward) if baseline else None) if points else None
    )
