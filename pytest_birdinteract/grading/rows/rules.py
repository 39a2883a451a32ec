"""The gradings, as settings of one pipeline, and whether two results are the same under one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pytest_birdinteract.databases.interface import Row, SqlResult
from pytest_birdinteract.grading.rows.cells import OFFICIAL_PLACES, corrected_cell, official_cell
from pytest_birdinteract.grading.rows.rewrites import (
    unwrap_round_calls,
    without_comments,
    without_distinct,
    without_round,
)
from pytest_birdinteract.values.dialects import DialectName
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Conditions

T = TypeVar("T")

Ranks = Sequence[int]
"""A number for each row of the gold, the same for rows that its ORDER BY leaves tied."""


@dataclass(frozen=True)
class RowRules:
    """The rules by which a grading compares rows.

    The defaults are the official rules. `isolated` runs each SQL from the starting state.
    """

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


def official_rules(ordered: bool) -> RowRules:
    # Officially an ordered result is compared as a list, and any other as a set.
    return RowRules(ordered, duplicates_count=ordered)


def rules_for(grading: Grading, conditions: Conditions, dialect: DialectName) -> RowRules:
    if grading == "official":
        return official_rules(conditions.order)
    places = OFFICIAL_PLACES if conditions.decimal is None or conditions.decimal < 0 else conditions.decimal
    return RowRules(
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


def same_results(
    submitted: SqlResult,
    expected: SqlResult,
    rules: RowRules,
    find_ranks: Callable[[], Ranks | None] | None = None,
) -> bool:
    """Raises what `rules.cell` raises. `find_ranks` costs a query, so it is called only when it decides."""
    if submitted.rows is None or expected.rows is None:
        return False
    if not (submitted.rows and expected.rows):
        same_width = len(submitted.columns) == len(expected.columns)
        return rules.empty_can_pass and same_width and submitted.rows == expected.rows
    rows, gold_rows = rules.normalise(submitted.rows), rules.normalise(expected.rows)
    if rules.ordered and rows_that_count(rows, rules) == rows_that_count(gold_rows, rules):
        return True
    if not same_in_any_order(rows, gold_rows, rules):
        return False
    if not rules.ordered:
        return True
    ranks = find_ranks() if find_ranks and rules.ties_forgiven else None
    return ranks is not None and _differ_only_within_ties(rows, gold_rows, ranks, rules)


def rows_that_count(rows: Sequence[T], rules: RowRules) -> list[T]:
    """The rows that the rules count: all of them, or the first of each kind."""
    return list(rows if rules.duplicates_count else dict.fromkeys(rows))


def same_in_any_order(rows: Sequence[T], gold_rows: Sequence[T], rules: RowRules) -> bool:
    if rules.duplicates_count:
        return Counter(rows) == Counter(gold_rows)
    return set(rows) == set(gold_rows)


def _differ_only_within_ties(rows: list[Row], gold_rows: list[Row], ranks: Ranks, rules: RowRules) -> bool:
    ranked = list(zip(gold_rows, ranks, strict=True))
    if not rules.duplicates_count:
        first_ranks: dict[Row, int] = {}
        for row, rank in ranked:
            first_ranks.setdefault(row, rank)
        ranked = list(first_ranks.items())
    # Each submitted row takes the rank of the place where it stands.
    placed = zip(rows_that_count(rows, rules), (rank for _, rank in ranked), strict=True)
    return Counter(placed) == Counter(ranked)
