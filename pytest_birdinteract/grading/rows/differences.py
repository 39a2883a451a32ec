"""Says how two results differ. The sentences give counts and positions, and never a value."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.grading.causes import diff_lines
from pytest_birdinteract.grading.rows.cells import as_decimal, corrected_cell, iso_day
from pytest_birdinteract.grading.rows.columns import column_choices
from pytest_birdinteract.grading.rows.rules import RowRules, rows_that_count, same_in_any_order


def describe_difference(submitted: SqlResult, expected: SqlResult, rules: RowRules) -> tuple[str, str]:
    """The cause and the explanation, for results that the rules found different."""
    width, gold_width = len(submitted.columns), len(expected.columns)
    if not rules.allows_width(width, gold_width):
        return "column_count", f"The result has {counted(width, 'column')}, and the gold's has {gold_width}."
    rows, gold_rows = rules.normalise(submitted.rows or ()), rules.normalise(expected.rows or ())
    kept, gold_kept = rows_that_count(rows, rules), rows_that_count(gold_rows, rules)
    if same_in_any_order(rows, gold_rows, rules):
        return "row_order", "The rows are the right ones, in another order."
    if len(rows) != len(gold_rows) and len(kept) != len(gold_kept):
        note = " They differ only in duplicates, which count here." if set(rows) == set(gold_rows) else ""
        return (
            "row_count",
            f"The result has {_row_count(submitted, kept)}, and the gold's has "
            f"{_row_count(expected, gold_kept)}.{note}",
        )
    if rules.columns != "exact":
        return "value_differs", _why_no_choice_fits(kept, gold_kept, rules)
    if order := next(column_choices(kept, gold_kept, duplicates_count=rules.duplicates_count), None):
        places = ", ".join(str(position + 1) for position in order)
        return "columns_swapped", f"The columns are swapped: they match the gold's in the order {places}."
    return _difference_in_values(submitted.rows or [], expected.rows or [], rules)


def row_diff(submitted: SqlResult, expected: SqlResult, rules: RowRules) -> str:
    """The rows that only one side has, or else those that are out of place."""
    raw, gold_raw = submitted.rows or [], expected.rows or []
    rows, gold_rows = rules.normalise(raw), rules.normalise(gold_raw)
    extra, missing = unmatched(rows, gold_rows, duplicates_count=rules.duplicates_count)
    if not (extra or missing):
        pairs = enumerate(zip(rows, gold_rows, strict=False))
        extra = missing = [position for position, (row, gold_row) in pairs if row != gold_row]
    return "\n".join(
        diff_lines("-", [(position + 1, gold_raw[position]) for position in missing])
        + diff_lines("+", [(position + 1, raw[position]) for position in extra])
    )


def unmatched(
    items: Sequence[Any], others: Sequence[Any], *, duplicates_count: bool
) -> tuple[list[int], list[int]]:
    """For each side, the positions of the items that have no counterpart on the other."""
    return _only_in(items, others, duplicates_count), _only_in(others, items, duplicates_count)


def _only_in(items: Sequence[Any], others: Sequence[Any], duplicates_count: bool) -> list[int]:
    available = Counter(others)
    reported = set()
    positions = []
    for position, item in enumerate(items):
        if available[item]:
            available[item] -= duplicates_count
        elif duplicates_count or item not in reported:
            reported.add(item)
            positions.append(position)
    return positions


def _why_no_choice_fits(rows: list[Row], gold_rows: list[Row], rules: RowRules) -> str:
    columns = list(zip(*rows, strict=True))
    lacking = [
        number
        for number, wanted in enumerate(zip(*gold_rows, strict=True), start=1)
        if not any(same_in_any_order(column, wanted, rules) for column in columns)
    ]
    if lacking:
        return f"No column holds the values of the gold's {_columns(lacking)}."
    return "The values are all there, but no choice of columns gives the gold's rows."


def _difference_in_values(rows: list[Row], gold_rows: list[Row], rules: RowRules) -> tuple[str, str]:
    slight: list[int] = []
    real: list[int] = []
    for position in range(len(rows[0])):
        values, gold_values = [row[position] for row in rows], [row[position] for row in gold_rows]
        cells, gold_cells = list(map(rules.cell, values)), list(map(rules.cell, gold_values))
        extra_at, missing_at = unmatched(cells, gold_cells, duplicates_count=rules.duplicates_count)
        extra, missing = [values[at] for at in extra_at], [gold_values[at] for at in missing_at]
        if extra or missing:
            (slight if _all_alike(extra, missing, rules.places) else real).append(position + 1)
    if real:
        return "value_differs", f"A value differs in {_columns(real)}."
    if slight:
        return "type_or_rounding", f"Only the type or the rounding differs, in {_columns(slight)}."
    return "value_differs", "Each column holds the right values, but they are combined into other rows."


def _all_alike(values: list[Any], others: list[Any], places: int) -> bool:
    try:
        pairs = zip(sorted(values, key=_essence), sorted(others, key=_essence), strict=True)
        return all(_alike(value, other, places) for value, other in pairs)
    except (ValueError, ArithmeticError, RecursionError):
        return False


def _essence(value: Any) -> tuple[bool, Any]:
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
    (is_number, first), (other_is_number, second) = _essence(value), _essence(other)
    if not (is_number and other_is_number):
        return bool(first == second)
    last_digit = min(0, max(-places, *(number.as_tuple().exponent for number in (first, second))))
    return bool(abs(first - second) < Decimal(1).scaleb(last_digit))


def _row_count(result: SqlResult, kept: list[Row]) -> str:
    rows = result.rows or []
    text = f"{'over ' if result.cut else ''}{counted(len(rows), 'row')}"
    return text if len(kept) == len(rows) else f"{text} ({len(kept):,} distinct)"


def _columns(numbers: list[int]) -> str:
    return (
        " and ".join(f"column {number}" for number in numbers)
        if len(numbers) < 3
        else (f"columns {', '.join(map(str, numbers))}")
    )
