"""The gradings, as settings of one pipeline, and whether two results are the same under one."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pytest_birdinteract.core.task import Columns, Phase
from pytest_birdinteract.engines.interface import Row, SqlResult, TaskDatabase
from pytest_birdinteract.grading.rows.cells import (
    OFFICIAL_PLACES,
    corrected_cell,
    official_cell,
    surely_the_same,
    without_padding,
)
from pytest_birdinteract.grading.rows.columns import column_choices
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.rewrites import (
    unwrap_round_calls,
    without_comments,
    without_distinct,
    without_round,
)

T = TypeVar("T")

# Only the order of the rows can refuse a choice that is tried, so more would be choices between look-alikes.
_COLUMN_CHOICES_TRIED = 1000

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
    padding_counts: bool = True
    unfetched_fails: bool = True
    columns: Columns = "exact"

    def rewrite(self, sqls: Sequence[str]) -> list[str]:
        rewritten = list(sqls)
        for rewrite in self.rewrites:
            rewritten = [rewrite(sql) for sql in rewritten]
        return rewritten

    def allows_width(self, width: int, gold_width: int) -> bool:
        return width >= gold_width if self.columns == "extra" else width == gold_width

    def normalise(self, rows: Sequence[Row]) -> list[Row]:
        cell = self.cell
        return [tuple(map(cell, row)) for row in rows]


def official_rules(ordered: bool) -> RowRules:
    # Officially an ordered result is compared as a list, and any other as a set.
    return RowRules(ordered, duplicates_count=ordered)


def strict_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    conditions = phase.conditions
    declared = (conditions.decimal, conditions.listed_decimal)
    places = next((each for each in declared if each is not None and each >= 0), OFFICIAL_PLACES)
    return RowRules(
        conditions.order,
        rewrites=(),
        isolated=True,
        every_row=True,
        cell=partial(corrected_cell, places=places, zone=database.time_zone),
        places=places,
        empty_can_pass=True,
        duplicates_count=True,
        ties_forgiven=True,
        padding_counts=False,
    )


def corrected_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    """The strict rules, but for rounding and duplicates, which the benchmark means to forgive."""
    conditions, dialect = phase.conditions, database.dialect
    # In an ordered result, official grading forgives duplicates only by removing the gold's DISTINCT.
    counted_officially = conditions.order and not Query.last_of("".join(phase.gold[-1:]), dialect).is_distinct
    return replace(
        strict_rules(phase, database),
        rewrites=(partial(unwrap_round_calls, dialect=dialect),),
        duplicates_count=conditions.distinct or counted_officially,
    )


def first_corrected_rules(phase: Phase, database: TaskDatabase) -> RowRules:
    """Corrected grading as release 0.1.0 had it."""
    as_read_then = replace(phase, conditions=replace(phase.conditions, listed_decimal=None))
    rules = corrected_rules(as_read_then, database)
    return replace(rules, duplicates_count=phase.conditions.distinct, padding_counts=True)


def same_results(
    submitted: SqlResult,
    expected: SqlResult,
    rules: RowRules,
    find_ranks: Callable[[], Ranks | None] | None = None,
) -> bool:
    """Raises what `rules.cell` raises. `find_ranks` costs a query, so it is called only when it decides."""
    if submitted.rows is None or expected.rows is None:
        return False
    if not rules.allows_width(len(submitted.columns), len(expected.columns)):
        return False
    if not (submitted.rows and expected.rows):
        return rules.empty_can_pass and submitted.rows == expected.rows
    return any(
        _same_rows(*without_their_padding(choice, expected, rules), rules, find_ranks)
        for choice in with_columns_chosen(submitted, expected, rules)
    )


def with_columns_chosen(submitted: SqlResult, expected: SqlResult, rules: RowRules) -> Iterator[SqlResult]:
    """The submitted result, with each allowed choice of its columns that may give the gold's rows."""
    if rules.columns == "exact":
        yield submitted
        return
    # Which columns are compared without padding is known only once they are chosen.
    loose = bool(submitted.padded or expected.padded) and not rules.padding_counts
    rows, gold_rows = (
        rules.normalise(_unpadded(each, range(len(each.columns) * loose)).rows or ())
        for each in (submitted, expected)
    )
    choices = column_choices(rows, gold_rows, duplicates_count=rules.duplicates_count)
    for choice in islice(choices, _COLUMN_CHOICES_TRIED):
        yield replace(
            submitted,
            rows=[tuple(row[position] for position in choice) for row in submitted.rows or ()],
            columns=tuple(submitted.columns[position] for position in choice),
            padded=tuple(new for new, old in enumerate(choice) if old in submitted.padded),
        )


def without_their_padding(
    submitted: SqlResult, expected: SqlResult, rules: RowRules
) -> tuple[SqlResult, SqlResult]:
    """Trailing spaces do not count in a column that is char(n) on either side."""
    padded = () if rules.padding_counts else {*submitted.padded, *expected.padded}
    return _unpadded(submitted, padded), _unpadded(expected, padded)


def _unpadded(result: SqlResult, positions: Collection[int]) -> SqlResult:
    if not (positions and result.rows):
        return result
    rows = [
        tuple(without_padding(value) if at in positions else value for at, value in enumerate(row))
        for row in result.rows
    ]
    return replace(result, rows=rows)


def _same_rows(
    submitted: SqlResult, expected: SqlResult, rules: RowRules, find_ranks: Callable[[], Ranks | None] | None
) -> bool:
    columns, gold_columns = (zip(*each.rows or (), strict=True) for each in (submitted, expected))
    if submitted.columns and all(map(surely_the_same, columns, gold_columns)):
        return True
    rows, gold_rows = rules.normalise(submitted.rows or ()), rules.normalise(expected.rows or ())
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
