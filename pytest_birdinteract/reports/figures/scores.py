"""The paper's figures for a group of planned episodes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.reports.figures.statistics import Estimate, clustered_mean, pass_all_k, pass_at_k
from pytest_birdinteract.reports.item_results import ItemResult, grouped

Measure = Callable[[ItemResult], Fraction | int]


@dataclass(frozen=True)
class Metric:
    """A figure of the paper's table: the mean of `measure` over the planned episodes."""

    label: str
    measure: Measure


METRICS = {
    "reward": Metric("Reward", lambda result: result.reward),
    "phase1_first_try": Metric("Phase 1, first try", lambda result: result.passed_phase(1, first_try=True)),
    "phase1": Metric("Phase 1, after debugging", lambda result: result.passed_phase(1)),
    "phase2_first_try": Metric("Phase 2, first try", lambda result: result.passed_phase(2, first_try=True)),
    "phase2": Metric("Phase 2, after debugging", lambda result: result.passed_phase(2)),
    "every_phase": Metric("Every phase", lambda result: result.passed),
}

# A task with several types of ambiguity counts under each.
BREAKDOWNS: Mapping[str, Callable[[Item], Iterable[str]]] = {
    "category": lambda item: [item.category],
    "difficulty": lambda item: [item.difficulty or "unrated"],
    "ambiguity_type": lambda item: dict.fromkeys(filter(None, item.ambiguity_types)) or ["none"],
    "database": lambda item: [item.database],
}

_NATURAL_ORDER = ("Query", "Management", "Simple", "Easy", "Moderate", "Medium", "Challenging", "Hard")


def estimate(results: Iterable[ItemResult], measure: Measure) -> Estimate | None:
    """The mean, where the items of one task count as one cluster. None if there are no items."""
    by_task = grouped(results, lambda result: result.item.instance_id)
    clusters = [list(map(measure, group)) for group in by_task.values()]
    return clustered_mean(clusters) if clusters else None


def mean_reward(results: Iterable[ItemResult]) -> Estimate | None:
    return estimate(results, METRICS["reward"].measure)


def scores_of(results: Sequence[ItemResult]) -> dict[str, Estimate | None]:
    return {name: estimate(results, metric.measure) for name, metric in METRICS.items()}


def shown_metrics(results: Sequence[ItemResult]) -> list[str]:
    """Phase 2 is left out where no task has one, and `every_phase` where none has a third."""
    most = max((result.item.phase_count for result in results), default=1)
    needs = {"phase2_first_try": 2, "phase2": 2, "every_phase": 3}
    return [name for name in METRICS if most >= needs.get(name, 1)]


def breakdown(results: Iterable[ItemResult], facet: str) -> dict[str, list[ItemResult]]:
    groups: dict[str, list[ItemResult]] = {}
    for result in results:
        for name in BREAKDOWNS[facet](result.item):
            groups.setdefault(name, []).append(result)
    order = [*_NATURAL_ORDER, *sorted(groups)]
    return {name: groups[name] for name in order if name in groups}


@dataclass(frozen=True)
class Repeats:
    """The figures of repeated tries. A try passes when every phase does.

    `flips` names the subjects that both passed and failed.
    """

    pass_at_k: Mapping[int, float]
    pass_all_k: Mapping[int, float]
    flips: list[str]


def repeats_of(results: Iterable[ItemResult]) -> Repeats | None:
    """None if nothing was repeated. k goes up to the fewest tries that any one subject had."""
    groups = grouped(results, lambda result: result.subject)
    counts = [(len(tries), sum(result.passed for result in tries)) for tries in groups.values()]
    if all(tries == 1 for tries, _ in counts):
        return None

    def curve(chance: Callable[[int, int, int], Fraction]) -> dict[int, float]:
        ks = range(1, min(counts)[0] + 1)
        return {k: float(100 * sum(chance(*count, k) for count in counts) / len(counts)) for k in ks}

    flips = [name for name, tries in groups.items() if {"passed", "failed"} <= {r.status for r in tries}]
    return Repeats(curve(pass_at_k), curve(pass_all_k), flips)
