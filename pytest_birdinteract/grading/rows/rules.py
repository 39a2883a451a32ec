"""The rules of grading by rows: how the two sides run, and the comparer's settings for their results."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.grading.comparer.cells import OFFICIAL_PLACES
from pytest_birdinteract.grading.comparer.numbers import Tolerance
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.sql.rewrites import without_comments, without_distinct, without_round


@dataclass(frozen=True)
class RowRules(Comparer):
    """A comparer, and how the SQL runs whose rows it gets. The defaults are the official rules."""

    duplicates_count: bool = False
    ties_forgiven: bool = False
    padding_counts: bool = True
    empty_can_pass: bool = False
    rewrites: tuple[Callable[[str], str], ...] = (without_comments, without_distinct, without_round)
    isolated: bool = False
    """Whether each SQL runs from the starting state, as opposed to one after another on one connection."""
    every_row: bool = False
    unfetched_fails: bool = True
    places: int = OFFICIAL_PLACES
    """The decimal places that count, for explaining a verdict."""
    forgives_chance: bool = False
    """Whether a result passes that the gold could as well have given: see `chance.py`."""
    gold_is_steady: bool = False
    """Whether the gold is known to give the same rows each time, so that no second run can excuse others."""
    with_short_floats: Callable[[Collection[str]], Tolerance | None] = lambda _: None
    """Gives `tolerance` for a gold in which these names have single precision."""

    def rewrite(self, sqls: Sequence[str]) -> list[str]:
        rewritten = list(sqls)
        for rewrite in self.rewrites:
            rewritten = [rewrite(sql) for sql in rewritten]
        return rewritten


def declared_places(phase: Phase) -> int:
    """The decimal places that the task asks for, or else the official two."""
    places = phase.conditions.decimal
    return places if places is not None and places >= 0 else OFFICIAL_PLACES


def official_rules(ordered: bool) -> RowRules:
    # Officially an ordered result is compared as a list, and any other as a set.
    return RowRules(ordered, duplicates_count=ordered)
