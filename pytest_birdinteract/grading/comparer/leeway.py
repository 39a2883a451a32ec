"""What a task and its gold leave open. Strict grading and the recheck both take it from here."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.grading.comparer.cells import OFFICIAL_PLACES
from pytest_birdinteract.grading.comparer.numbers import Leeway, Tolerance
from pytest_birdinteract.sql.expressions import Expressions
from pytest_birdinteract.sql.query import Query

_SIGNIFICANT_DIGITS = 2


def tolerance_for(
    phase: Phase, gold: Sequence[str], dialect: DialectName, short_floats: Collection[str] = ()
) -> Tolerance:
    """`short_floats` are the names of columns and types with single precision."""
    leeway = _leeway_of(Expressions(gold, dialect), short_floats)
    places = phase.conditions.decimal
    if places is None or places < 0:
        return Tolerance(OFFICIAL_PLACES, digits=_SIGNIFICANT_DIGITS, leeway=leeway)
    return Tolerance(places, leeway=leeway)


def order_counts(phase: Phase, gold: Sequence[str], dialect: DialectName) -> bool:
    """The gold's outer ORDER BY decides, unless the task says."""
    conditions, last = phase.conditions, "".join(gold[-1:])
    if conditions.order or conditions.order_stated:
        return conditions.order
    return "order" in last.lower() and Query.last_of(last, dialect).is_sorted


def _leeway_of(expressions: Expressions, short_floats: Collection[str]) -> Callable[[int], Leeway]:
    """The gold is read only once a column is asked for, which equal results never do."""

    @cache
    def leeway(column: int) -> Leeway:
        separators = expressions.list_separators(column)
        return Leeway(
            frozenset(expressions.places(column)),
            bool(short_floats) and not expressions.names(column).isdisjoint(short_floats),
            None if separators is None else frozenset(separators),
        )

    return leeway
