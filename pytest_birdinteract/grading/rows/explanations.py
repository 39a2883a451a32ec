"""Says how two results differ. The sentences give counts and positions, and never a value."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.comparer.cells import as_decimal, corrected_cell, iso_day
from pytest_birdinteract.grading.comparer.difference import Difference
from pytest_birdinteract.grading.comparer.numbers import ALL_PLACES
from pytest_birdinteract.grading.rows.rules import RowRules


def describe_difference(found: Difference, rules: RowRules) -> tuple[str, str]:
    """The cause and the explanation."""
    expected, submitted = found.expected, found.submitted
    if found.way == "columns":
        width, gold_width = len(submitted.columns), len(expected.columns)
        return "column_count", f"The result has {counted(width, 'column')}, and the gold's has {gold_width}."
    if found.way == "order":
        return "row_order", "The rows are the right ones, in another order."
    gold, rows = rules.normalise(expected.rows or ()), rules.normalise(submitted.rows or ())
    gold_count, count = len(rules.counted(gold)), len(rules.counted(rows))
    if len(rows) != len(gold) and count != gold_count:
        note = " They differ only in duplicates, which count here." * (found.way == "duplicates")
        return (
            "row_count",
            f"The result has {_row_count(submitted, count)}, and the gold's has "
            f"{_row_count(expected, gold_count)}.{note}",
        )
    if rules.columns != "exact":
        return "value_differs", _why_no_choice_fits(gold, rows, rules)
    if order := next(rules.column_choices(gold, rows), None):
        places = ", ".join(str(position + 1) for position in order)
        return "columns_swapped", f"The columns are swapped: they match the gold's in the order {places}."
    return _difference_in_values(expected.rows or [], submitted.rows or [], rules)


def _why_no_choice_fits(gold: list[Row], rows: list[Row], rules: RowRules) -> str:
    lacking = [
        number
        for number, wanted in enumerate(zip(*gold, strict=True), start=1)
        if not any(rules.column_choices(list(zip(wanted)), rows))
    ]
    if lacking:
        return f"No column holds the values of the gold's {_columns(lacking)}."
    return "The values are all there, but no choice of columns gives the gold's rows."


def _difference_in_values(gold_rows: list[Row], rows: list[Row], rules: RowRules) -> tuple[str, str]:
    slight: list[int] = []
    real: list[int] = []
    places = ALL_PLACES if rules.tolerance else rules.places
    for position in range(len(rows[0])):
        values, gold_values = [row[position] for row in rows], [row[position] for row in gold_rows]
        missing_at, extra_at = rules.unmatched(
            *(rules.normalise(zip(each)) for each in (gold_values, values))
        )
        extra, missing = [values[at] for at in extra_at], [gold_values[at] for at in missing_at]
        if extra or missing:
            (slight if _all_alike(extra, missing, places) else real).append(position + 1)
    if real:
        return "value_differs", f"A value differs in {_columns(real)}."
    if slight:
        return "type_or_rounding", f"Only the type or the rounding differs, in {_columns(slight)}."
    return "value_differs", "Each column holds the right values, but they are combined into other rows."


def _all_alike(values: list[Any], others: list[Any], places: int) -> bool:
    try:
        pairs = zip(sorted(values, key=_number_or_text), sorted(others, key=_number_or_text), strict=True)
        return all(_alike(value, other, places) for value, other in pairs)
    except (ValueError, ArithmeticError, RecursionError):
        return False


def _number_or_text(value: Any) -> tuple[bool, Any]:
    """Whether a value reads as a number, and that number or else its text."""
    try:
        number = as_decimal(value) if isinstance(value, int | float | Decimal | str) else None
    except ArithmeticError:
        number = None
    if number is not None and number.is_finite():
        return True, number
    return False, repr(value) if value is None else str(value).rstrip(" ")


def _alike(value: Any, other: Any, places: int) -> bool:
    if isinstance(value, date) and isinstance(other, date):
        one_is_a_day = isinstance(value, datetime) != isinstance(other, datetime)
        return one_is_a_day and iso_day(value) == iso_day(other)
    if value is None or other is None:
        return False
    if isinstance(value, list | dict) and isinstance(other, list | dict):
        return corrected_cell(value, places) == corrected_cell(other, places)
    (is_number, first), (other_is_number, second) = _number_or_text(value), _number_or_text(other)
    if not (is_number and other_is_number):
        return bool(first == second)
    last_digit = min(0, max(-places, *(number.as_tuple().exponent for number in (first, second))))
    return bool(abs(first - second) < Decimal(1).scaleb(last_digit))


def _row_count(result: SqlResult, count: int) -> str:
    rows = result.rows or []
    text = f"{'over ' if result.cut else ''}{counted(len(rows), 'row')}"
    return text if count == len(rows) else f"{text} ({count:,} distinct)"


def _columns(numbers: list[int]) -> str:
    return (
        " and ".join(f"column {number}" for number in numbers)
        if len(numbers) < 3
        else (f"columns {', '.join(map(str, numbers))}")
    )
