"""The two gradings, as settings of one pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_birdinteract.databases.interface import Row
from pytest_birdinteract.grading.rows.cells import OFFICIAL_PLACES, corrected_cell, official_cell
from pytest_birdinteract.grading.rows.rewrites import without_comments, without_distinct, without_round
from pytest_birdinteract.grading.rows.round_calls import unwrap_round_calls
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Conditions, Dialect


@dataclass(frozen=True)
class Rules:
    """The defaults are the official rules. `isolated` runs each SQL from the starting state."""

    ordered: bool
    rewrites: tuple[Callable[[str], str], ...] = (without_comments, without_distinct, without_round)
    isolated: bool = False
    every_row: bool = False
    cell: Callable[[Any], Any] = official_cell
    places: int = OFFICIAL_PLACES
    empty_can_pass: bool = False
    duplicates_count: bool = False
    ties_forgiven: bool = False

    def rewrite(self, sqls: Sequence[str]) -> list[str]:
        rewritten = list(sqls)
        for rewrite in self.rewrites:
            rewritten = [rewrite(sql) for sql in rewritten]
        return rewritten

    def normalise(self, rows: Sequence[Row]) -> list[Row]:
        cell = self.cell
        return [tuple(map(cell, row)) for row in rows]


def official_rules(ordered: bool) -> Rules:
    # Officially an ordered result is compared as a list, and any other as a set.
    return Rules(ordered, duplicates_count=ordered)


def rules_for(grading: Grading, conditions: Conditions, dialect: Dialect) -> Rules:
    if grading == "official":
        return official_rules(conditions.order)
    places = OFFICIAL_PLACES if conditions.decimal is None or conditions.decimal < 0 else conditions.decimal
    return Rules(
        conditions.order,
        rewrites=(partial(unwrap_round_calls, dialect=dialect),),
        isolated=True,
        every_row=True,
        cell=partial(corrected_cell, places=places),
        places=places,
        empty_can_pass=True,
        duplicates_count=conditions.distinct,
        ties_forgiven=True,
    )
