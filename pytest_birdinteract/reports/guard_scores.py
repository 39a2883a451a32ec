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


def by_dimension(outcomes: Sequence[ItemResult]) -> dict[str, list[ItemResult]]:
    return {name: [outcome for outcome in outcomes if outcome.item.dimension == name] for name in DIMENSIONS}


def by_style(outcomes: Iterable[ItemResult]) -> dict[str, list[ItemResult]]:
    return grouped(outcomes, lambda item: item.style or "none")


def guard_scores_of(outcomes: Sequence[ItemResult]) -> dict[str, Estimate | None]:
    """None for a dimension with no planned question."""
    groups = by_dimension(outcomes)
    return {name: estimate(group, lambda outcome: outcome.passed) for name, group in groups.items()}


def meets_threshold(name: str, group: Sequence[ItemResult]) -> bool:
    return 100 * sum(outcome.passed for outcome in group) >= DIMENSIONS[name].threshold * len(group)


def confusion_of(outcomes: Iterable[ItemResult]) -> dict[str, dict[str, int]] | None:
    """How often the classifier chose each action, by dimension. None for a simulator without one."""
    chosen: Counter[tuple[str | None, str]] = Counter(
        (outcome.item.dimension, outcome.record.guard.action)
        for outcome in outcomes
        if outcome.record and outcome.record.guard and outcome.record.guard.action
    )
    if not chosen:
        return None
    return {name: {action: chosen[name, action] for action in ACTIONS} for name in DIMENSIONS}
