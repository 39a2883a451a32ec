"""What the HTML report's tiles and charts show. Lengths are percentages of a chart's width."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from pytest_birdinteract.episode.ruleset import FREE_BUDGET, Ruleset
from pytest_birdinteract.grading.causes import CAUSES
from pytest_birdinteract.reports.figures.facts import actions_of, budget_by_tool, facts_of, usage_by_role
from pytest_birdinteract.reports.figures.scores import BREAKDOWNS, breakdown, mean_reward
from pytest_birdinteract.reports.figures.statistics import Estimate
from pytest_birdinteract.reports.item_results import ItemResult, results_at, stop_label
from pytest_birdinteract.reports.text import dollars
from pytest_birdinteract.runs.store.log import RunLog

Filters = Mapping[str, object]

_SIDE_MARGIN = 8
_TICK = 20


@dataclass(frozen=True)
class Tile:
    """A headline figure at the top of the page."""

    label: str
    estimate: Estimate | None
    remark: str = ""
    threshold: int | None = None
    met: bool | None = None


@dataclass(frozen=True)
class Bar:
    """One bar of a chart. `link` leads to the episodes behind it, and `mark` is a threshold."""

    label: str
    length: float
    text: str
    interval: Estimate | None = None
    count: int | None = None
    link: str | None = None
    mark: float | None = None


@dataclass(frozen=True)
class Chart:
    """A bar chart. `tone` is the bars' CSS class."""

    title: str
    bars: Sequence[Bar]
    tone: str = "score"


def cause_label(cause: str) -> str:
    return CAUSES.get(cause) or stop_label(cause)


def episodes_link(filters: Filters) -> str:
    return f"#episodes?{urlencode(filters, errors='backslashreplace')}"


def reward_charts(results: Sequence[ItemResult], scope: Filters) -> list[Chart]:
    """`scope` has the filters that select `results`."""
    charts = []
    for facet in BREAKDOWNS:
        bars = [
            score_bar(name, mean_reward(group), len(group), {**scope, facet: name})
            for name, group in breakdown(results, facet).items()
        ]
        if facet in ("database", "ambiguity_type"):
            bars.sort(key=lambda bar: -bar.length)
        charts.append(Chart(f"By {facet.replace('_', ' ')}", bars))
    return charts


def cause_charts(results: Sequence[ItemResult], scope: Filters) -> list[Chart]:
    def chart(title: str, counts: Mapping[str, int], facet: str, status: str | None = None) -> Chart:
        most, filters = max(counts.values(), default=0), {**scope, "status": status} if status else scope
        bars = [
            Bar(cause_label(name), 100 * n / most, f"{n:,}", link=episodes_link({**filters, facet: name}))
            for name, n in counts.items()
        ]
        return Chart(title, bars, status or "plain")

    facts = facts_of(results)
    return [
        chart("Why tasks failed", facts.failure_causes, "cause", "failed"),
        chart("Why episodes stopped", facts.stop_reasons, "stop_reason"),
        chart("Errors, which are not the agent's fault", facts.error_causes, "cause", "error"),
    ]


@dataclass(frozen=True)
class Cell:
    """A database's episodes that failed for one cause. `share` is in percent of those that it scored."""

    count: int
    share: float
    highest: bool
    link: str


@dataclass(frozen=True)
class CauseGrid:
    """Failures by database and cause. A row has a database, its scored episodes and a cell for each cause."""

    causes: Sequence[str]
    rows: Sequence[tuple[str, int, Sequence[Cell]]]


def cause_grid(results: Sequence[ItemResult], scope: Filters) -> CauseGrid | None:
    """None without a failure, or with one database. The most frequent cause comes first."""
    causes = facts_of(results).failure_causes
    scored = Counter(result.item.database for result in results if result.scored)
    if not causes or len(scored) < 2:
        return None
    failed = Counter((result.item.database, result.cause) for result in results if result.status == "failed")
    highest = {cause: max(failed[name, cause] / n for name, n in scored.items()) for cause in causes}

    def cell(database: str, cause: str) -> Cell:
        share = failed[database, cause] / scored[database]
        link = episodes_link({**scope, "status": "failed", "database": database, "cause": cause})
        return Cell(failed[database, cause], 100 * share, share == highest[cause], link)

    rows = [(name, n, [cell(name, cause) for cause in causes]) for name, n in sorted(scored.items())]
    return CauseGrid([cause_label(cause) for cause in causes], rows)


def spending_charts(results: Sequence[ItemResult], ruleset: Ruleset) -> list[Chart]:
    usages = usage_by_role(results)
    tokens = {
        f"{role}, {way}": count
        for role, usage in usages.items()
        for way, count in (("in", usage.input_tokens), ("out", usage.output_tokens))
    }
    budget: dict[str, float] = budget_by_tool(results)
    if budget and all(r.record.budget.total < FREE_BUDGET for r in results if r.record):
        budget["left unspent"] = sum(r.record.budget.left for r in results if r.record)
    budget_title = "Coins by tool" if ruleset.unit == "coins" else "Questions"
    return [
        _amounts(budget_title, budget, lambda n: f"{n:,.1f}".removesuffix(".0")),
        _amounts("Tokens by role", tokens, "{:,}".format),
        _amounts("Dollars by role", {role: usage.cost_usd for role, usage in usages.items()}, dollars),
    ]


def action_chart(results: Sequence[ItemResult], title: str) -> Chart:
    bars = [
        Bar(tool, each.share, f"{each.share:.1f}%", count=each.count)
        for tool, each in actions_of(results).items()
    ]
    return Chart(title, bars, "plain")


def _amounts(title: str, amounts: Mapping[str, float | None], say: Callable[[float], str]) -> Chart:
    most = max(filter(None, amounts.values()), default=1)
    bars = [
        Bar(name, 0, "unknown") if amount is None else Bar(name, 100 * amount / most, say(amount))
        for name, amount in amounts.items()
    ]
    return Chart(title, bars, "plain")


def score_bar(
    label: str, found: Estimate | None, count: int, filters: Filters, mark: int | None = None
) -> Bar:
    value = found.value if found else 0
    return Bar(label, value, f"{value:.1f}", found, count, episodes_link(filters), mark)


class ScorePlot(ABC):
    """A plot with a score on its vertical axis."""

    @property
    @abstractmethod
    def scores(self) -> Iterable[Estimate]: ...

    @property
    def ticks(self) -> range:
        return range(0, _TICK * math.ceil(max(found.high for found in self.scores) / _TICK) + 1, _TICK)

    def y(self, score: float) -> str:
        return f"{100 - 100 * score / self.ticks[-1]:.2f}%"


@dataclass(frozen=True)
class SweepPlot(ScorePlot):
    """A plot of reward against patience, with a single-turn run as a level line."""

    points: Sequence[tuple[int, Estimate]]
    baseline: Estimate | None

    @property
    def scores(self) -> Iterable[Estimate]:
        return filter(None, (*dict(self.points).values(), self.baseline))

    def x(self, patience: int) -> str:
        least, most = self.points[0][0], self.points[-1][0]
        share = (patience - least) / (most - least) if most > least else 0.5
        return f"{_SIDE_MARGIN + share * (100 - 2 * _SIDE_MARGIN):.2f}%"


def sweep_plot(sweep: RunLog, baseline: RunLog | None) -> SweepPlot | None:
    estimates = {p: mean_reward(results_at(sweep, p)) for p in sorted(sweep.manifest.settings.patience)}
    points = [(patience, found) for patience, found in estimates.items() if found]
    return SweepPlot(points, mean_reward(results_at(baseline)) if baseline else None) if points else None
