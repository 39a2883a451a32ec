"""Makes data on which the two sides of a comparison are equal, by solving its formula for one field."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from pytest_birdinteract.engines.workspace import Data
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.formulas import Formula, Values

_GUESSES = 120
_STEPS = 16
_EXACT = 1e-11
_ROUGH = 1e-4


def solved(formula: Formula, data: Data, alterer: Alterer, *, exactly: bool = True) -> Data | None:
    """`data` with the same solution in every row: an exact one if possible, and then one like the data."""
    rng, best, best_marks = alterer.rng, None, (-1, -1, -1)
    free = [field for field in formula.fields if not alterer.is_key(field)]
    for guess in range(_GUESSES if len(free) == len(formula.fields) else 0):
        values = {field: _guess(field, data, rng, roundness=guess / _GUESSES) for field in formula.fields}
        unknown = rng.choice(free)
        with suppress(ArithmeticError, TypeError, ValueError):
            root = _root(formula, values, unknown)
            wanted = root if exactly else round(root, unknown.places)
            if (value := unknown.as_number(unknown.from_number(wanted))) is not None:
                values[unknown] = value
                is_within = unknown.bounds[0] <= value <= unknown.bounds[1]
                is_exact = abs(value - root) <= (_EXACT if exactly else _ROUGH) * max(abs(root), 1)
                marks = (is_exact, is_within, round(value, unknown.places) == value)
                if marks > best_marks:
                    best, best_marks = values, marks
                if all(marks):
                    break
    return alterer.with_values(data, best) if best else None


def straddling(formula: Formula, data: Data, alterer: Alterer) -> Iterator[Data]:
    """Changes of a group of equal rows, after which its values lie on both sides of the solution.

    In the first their mean is the solution. In the others one row is far on one side, and the rest are just
    on the other, which parts a mean from an extreme and from the mean of distinct values.
    """
    free = [field for field in formula.fields if field.kind == "number" and not alterer.is_key(field)]
    if not free:
        return
    field = max(free, key=lambda each: len(data[each.table]))
    records, unit = data[field.table], 10.0**-field.places
    try:
        root = _root(formula, {f: _guess(f, data, alterer.rng, roundness=0) for f in formula.fields}, field)
        below, step = root // unit * unit, max(unit, abs(root) / 50)
        above = round((root - below) / unit * len(records))
    except (ArithmeticError, TypeError, ValueError):
        return
    mixes = (
        (below + unit, above, below),
        (root + 3 * step, 1, root - step),
        (root - 3 * step, 1, root + step),
    )
    for few, rows, rest in mixes:
        values = [
            field.from_number(round(few if n < rows else rest, field.places)) for n in range(len(records))
        ]
        if rows and None not in values:
            yield {**data, field.table: list(map(field.put, records, values))}


def _guess(field: Field, data: Data, rng: Random, *, roundness: float) -> float:
    """At first a value that is in the copy, which meets the other conditions. Later a round one."""
    held = [field.get(rng.choice(data[field.table]))] if data[field.table] else []
    choices = field.round_numbers if field.kind == "number" and rng.random() < 2 * roundness else held
    number = field.as_number(
        rng.choice(choices if rng.random() > roundness / 2 and choices else field.values)
    )
    return field.bounds[0] if number is None else number


def _root(formula: Formula, values: Values, unknown: Field) -> float:
    """By the secant method, which is exact at once for a sum or a product. Raises if it finds none."""
    values = dict(values)
    before, gap_before = values[unknown], formula.of(values)
    position = before + max(abs(before) * 0.1 * (unknown.kind == "number"), 10.0**-unknown.places)
    for _ in range(_STEPS):
        values[unknown] = position
        gap = formula.of(values)
        if abs(gap) < _EXACT / 10:
            return position
        step = gap * (position - before) / (gap - gap_before)
        before, gap_before, position = position, gap, position - step
        if abs(step) <= _EXACT * abs(position) / 100:
            return position
    raise ArithmeticError
