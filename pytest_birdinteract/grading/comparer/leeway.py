"""What a task and its gold leave open. Strict grading and the recheck both take it from here."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.grading.comparer.cells import OFFICIAL_PLACES
from pytest_birdinteract.grading.comparer.numbers import Leeway, Tolerance
from pytest_birdinteract.sql.expressions import Expressions
from pytest_birdinteract.sql.query import Query

_SIGNIFICANT_DIGITS = 2
# A task is played many times in training, and its gold need be read only once.
_REMEMBERED = 8192


def tolerance_for(
    phase: Phase, gold: Sequence[str], dialect: DialectName, short_floats: Collection[str] = ()
) -> Tolerance:
    """`short_floats` are the names of columns and types with single precision."""
    leeway = partial(_leeway, tuple(gold), dialect, frozenset(short_floats))
    places = phase.conditions.decimal
    if places is None or places < 0:
        return Tolerance(OFFICIAL_PLACES, digits=_SIGNIFICANT_DIGITS, leeway=leeway)
    return Tolerance(places, leeway=leeway)


def order_counts(phase: Phase, gold: Sequence[str], dialect: DialectName) -> bool:
    """The gold's outer ORDER BY decides, unless the task says."""
    conditions, last = phase.conditions, "".join(gold[-1:])
    if conditions.order or conditions.order_stated:
        return conditions.order
    return "order" in last.lower() and _is_sorted(last, dialect)


@lru_cache(_REMEMBERED)
def _is_sorted(sql: str, dialect: DialectName) -> bool:
    return Query.last_of(sql, dialect).is_sorted


@lru_cache(_REMEMBERED)
def _leeway(gold: tuple[str, ...], dialect: DialectName, short_floats: frozenset[str], column: int) -> Leeway:
    """The gold is read only once a column is asked for, which equal results never do."""
    expressions = _expressions(gold, dialect)
    separators = expressions.list_separators(column)
    return Leeway(
        frozenset(expressions.places(column)),
        bool(short_floats) and not expressions.names(column).isdisjoint(short_floats),
        None if separators is None else frozenset(separators),
    )


_expressions = lru_cache(16)(Expressions)
