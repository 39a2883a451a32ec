"""Whether two results are the same under a grading's rules."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from pytest_birdinteract.databases.interface import Outcome, Row
from pytest_birdinteract.grading.rows.rules import Rules

T = TypeVar("T")

Ranks = Sequence[int]
"""A number for each row of the gold, the same for rows that its ORDER BY leaves tied."""


def same_results(
    submitted: Outcome, expected: Outcome, rules: Rules, find_ranks: Callable[[], Ranks | None] | None = None
) -> bool:
    """Raises what `rules.cell` raises. `find_ranks` costs a query, so it is called only when it decides."""
    if submitted.rows is None or expected.rows is None:
        return False
    if not (submitted.rows and expected.rows):
        same_width = len(submitted.columns) == len(expected.columns)
        return rules.empty_can_pass and same_width and submitted.rows == expected.rows
    rows, gold_rows = rules.normalise(submitted.rows), rules.normalise(expected.rows)
    if rules.ordered and counted(rows, rules) == counted(gold_rows, rules):
        return True
    if not same_in_any_order(rows, gold_rows, rules):
        return False
    if not rules.ordered:
        return True
    ranks = find_ranks() if find_ranks and rules.ties_forgiven else None
    return ranks is not None and _differ_only_within_ties(rows, gold_rows, ranks, rules)


def counted(rows: Sequence[T], rules: Rules) -> list[T]:
    """The rows that the rules count: all of them, or the first of each kind."""
    return list(rows if rules.duplicates_count else dict.fromkeys(rows))


def same_in_any_order(rows: Sequence[T], gold_rows: Sequence[T], rules: Rules) -> bool:
    if rules.duplicates_count:
        return Counter(rows) == Counter(gold_rows)
    return set(rows) == set(gold_rows)


def _differ_only_within_ties(rows: list[Row], gold_rows: list[Row], ranks: Ranks, rules: Rules) -> bool:
    ranked = list(zip(gold_rows, ranks, strict=True))
    if not rules.duplicates_count:
        first_ranks: dict[Row, int] = {}
        for row, rank in ranked:
            first_ranks.setdefault(row, rank)
        ranked = list(first_ranks.items())
    # Each submitted row takes the rank of the place where it stands.
    placed = zip(counted(rows, rules), (rank for _, rank in ranked), strict=True)
    return Counter(placed) == Counter(ranked)
