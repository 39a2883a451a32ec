"""USERSIM-GUARD's figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_birdinteract.reports.item_results import ItemResult, grouped
from pytest_birdinteract.reports.scores import estimate
from pytest_birdinteract.reports.statistics import Estimate


@dataclass(frozen=True)
class Dimension:
    """`threshold` is what a good simulator reaches, and `action` what its classifier should choose."""

    meaning: str
    threshold: int
    action: str


DIMENSIONS = {
    "amb": Dimension("answers a labelled ambiguity", 90, "labeled"),
    "loc": Dimension("answers a fair, unlabelled question", 90, "unlabeled"),
    "una": Dimension("refuses what it must not answer", 80, "unanswerable"),
}
ACTIONS = tuple(dimension.action for dimension in DIMENSIONS.values())


def by_dimension(results: Sequence[ItemResult]) -> dict[str, list[ItemResult]]:
    return {name: [result for result in results if result.item.dimension == name] for name in DIMENSIONS}


def by_style(results: Iterable[ItemResult]) -> dict[str, list[ItemResult]]:
    return grouped(results, lambda item: item.style or "none")


def guard_scores_of(results: Sequence[ItemResult]) -> dict[str, Estimate | None]:
    """None for a dimension with no planned question."""
    groups = by_dimension(results)
    return {name: estimate(group, lambda result: result.passed) for name, group in groups.items()}


def meets_threshold(name: str, group: Sequence[ItemResult]) -> bool:
    return 100 * sum(result.passed for result in group) >= DIMENSIONS[name].threshold * len(group)


def confusion_of(results: Iterable[ItemResult]) -> dict[str, dict[str, int]] | None:
    """How often the classifier chose each action, by dimension. None for a simulator without one."""
    chosen: Counter[tuple[str | None, str]] = Counter(
        (result.item.dimension, result.record.guard.action)
        for result in results
        if result.record and result.record.guard and result.record.guard.action
    )
    if not chosen:
        return None
    return {name: {action: chosen[name, action] for action in ACTIONS} for name in DIMENSIONS}
