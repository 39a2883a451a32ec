"""Finds what holds in every real row of a table: ranges, categories, and columns that follow from others."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import combinations, groupby, islice, permutations
from typing import Any, NamedTuple

from pytest_birdinteract.engines.workspace import NamedRow
from pytest_birdinteract.grading.comparer.numbers import decimal_places
from pytest_birdinteract.grading.recheck.fields import Field

# A column holds categories if it has few values, and this many rows for each.
_MOST_CATEGORIES = 12
_ROWS_FOR_A_WORD = 2
_ROWS_FOR_A_NUMBER = 5
# Fewer rows fit a relation between columns by accident.
_FEWEST_ROWS = 8
# How often a column would have contradicted another, if it did not follow from it.
_FEWEST_COINCIDENCES = 3
_MOST_RELATED_FIELDS = 16
_ROWS_TO_RULE_OUT = 30
# A group of rows is all NULL, or never, for a reason if chance would do that less often than this.
_CHANCE = 0.002

_Columns = dict[Field, list[Any]]


class Pattern(NamedTuple):
    """A test of some fields' values. Unless it is `of_nulls`, it says nothing of a row with a NULL there.

    `follows` says that the second field follows from the first, also for values that are new.
    """

    fields: tuple[Field, ...]
    test: Callable[..., bool]
    of_nulls: bool = False
    follows: bool = False

    def holds_in(self, record: NamedRow) -> bool:
        values = [field.get(record) for field in self.fields]
        return (None in values and not self.of_nulls) or self.test(*values)

    def shows_in(self, record: NamedRow) -> bool:
        values = [field.get(record) for field in self.fields]
        return (self.of_nulls or None not in values) and self.test(*values)


def patterns_of(
    fields: Sequence[Field],
    records: Sequence[NamedRow],
    is_key: Callable[[Field], bool],
    *,
    gold_is_empty: bool,
    may_be_null: Collection[Field],
) -> Iterator[Pattern]:
    """Outside `may_be_null`, a field is NULL only where another field says so, whatever the real rows do."""
    columns = {field: list(map(field.get, records)) for field in fields}
    plain = {
        f: _of_one_kind(f, values) for f, values in columns.items() if f.kind in ("number", "date", "text")
    }
    for field, values in columns.items():
        if None not in values:
            yield Pattern((field,), lambda value: value is not None, of_nulls=True)
        elif field in plain:
            others = {f: columns[f] for f in plain if f is not field}
            yield from _when_null(field, values, others, may_be_null)
    for field, values in plain.items():
        if known := [value for value in values if value is not None]:
            test = _test_of_key(field, known) if is_key(field) else _test_of_values(field, known)
            is_flag = field.kind == "number" and {*map(float, known)} <= {0, 1}
            asked = ([0, 1] if is_flag else field.asked) * gold_is_empty
            yield Pattern((field,), _or_one_of(test, asked))
    related = sorted(plain, key=lambda field: -field.weight)[:_MOST_RELATED_FIELDS]
    for one in related:
        for other in _candidates(one, related, plain):
            yield from _dependencies(one, other, list(_together(plain, one, other)), is_key(one))
    measures = [field for field in related if field.kind != "text" and not is_key(field)]
    yield from _arithmetic(measures, plain)


def relations_between(
    one: Field, other: Field, pairs: list[tuple[Any, ...]]
) -> Iterator[Callable[..., bool]]:
    """The tests that joined values pass: they are equal, one follows from the other, or one is earlier."""
    if len(set(pairs)) >= _FEWEST_COINCIDENCES and all(a == b for a, b in pairs):
        yield operator.eq
    elif one.kind == other.kind == "date":
        days = [(_size(one, a), _size(other, b)) for a, b in pairs]
        if len(set(days)) >= _FEWEST_ROWS:
            orders = (operator.le, operator.lt, operator.ge, operator.gt)
            yield from (each.test for each in _those_that_hold((one, other), days, *orders))
    elif _follows(pairs) or _follows([pair[::-1] for pair in pairs]):
        real, firsts, seconds = set(pairs), {a for a, _ in pairs}, {b for _, b in pairs}
        # A copy of a name must be of that name, even a new one. A new number tells nothing.
        are_names = one.kind == other.kind == "text"
        yield lambda a, b: (a, b) in real or not (are_names or (a in firsts and b in seconds))


def _follows(pairs: list[tuple[Any, ...]]) -> bool:
    return len(dict(pairs)) == len(set(pairs)) and _coincidences(pairs) >= _FEWEST_COINCIDENCES


def _coincidences(pairs: list[tuple[Any, ...]]) -> float:
    """How often the second values would have contradicted the first, had they been drawn by chance."""
    agreeing = sum((rows / len(pairs)) ** 2 for rows in Counter(value for _, value in pairs).values())
    return (len(pairs) - len(dict(pairs))) * (1 - agreeing)


def _when_null(
    field: Field, values: list[Any], others: _Columns, may_be_null: Collection[Field]
) -> Iterator[Pattern]:
    """An open job has no end date, and a lap with no time has no speed."""
    share = values.count(None) / len(values)
    if share == 1:
        return
    always: dict[Field, set[Any]] = {}
    never: dict[Field, set[Any]] = {}
    for other, column in others.items():
        groups = Counter((_group_of(other, a), b is None) for a, b in zip(column, values, strict=True))
        for (group, is_null), rows in groups.items():
            chance = (share if is_null else 1 - share) ** rows
            is_sure = (group, not is_null) not in groups and chance < _CHANCE
            if is_sure and (group is not None or other in may_be_null):
                (always if is_null else never).setdefault(other, set()).add(group)
    is_free = field in may_be_null
    causes = list(always | never if is_free else always)

    def test(*row: Any) -> bool:
        *theirs, value = row
        groups = [(f, _group_of(f, v)) for f, v in zip(causes, theirs, strict=True)]
        if value is not None:
            return not any(group in always.get(f, ()) for f, group in groups)
        if is_free:
            return not any(group in never.get(f, ()) for f, group in groups)
        return any(group in always[f] for f, group in groups)

    yield Pattern((*causes, field), test, of_nulls=True)


def _group_of(field: Field, value: Any) -> Any:
    """A category, or else only whether there is a value."""
    is_category = len(field.values) <= _MOST_CATEGORIES
    return None if value is None else repr(value) if is_category else True


def _of_one_kind(field: Field, values: list[Any]) -> list[Any]:
    """SQLite lets a later row hold another type than the first ones."""
    if field.kind == "text":
        return [value if isinstance(value, str) else None for value in values]
    return [None if field.as_number(value) is None else value for value in values]


def _together(columns: _Columns, *fields: Field) -> Iterator[tuple[Any, ...]]:
    return (row for row in zip(*(columns[field] for field in fields), strict=True) if None not in row)


def _candidates(one: Field, fields: Sequence[Field], columns: _Columns) -> Iterator[Field]:
    """The fields that may follow from `one`. A few rows rule most of them out."""
    first: dict[Any, int] = {}
    known = ((n, key) for n, key in enumerate(columns[one]) if key is not None)
    twins = [(first[key], n) for n, key in known if first.setdefault(key, n) < n]
    rising = sorted(first, key=partial(_size, one)) if one.kind != "text" else []
    spaced = [first[key] for key in rising[:: len(rising) // _ROWS_TO_RULE_OUT + 1]]
    for other in (field for field in fields if field is not one):
        values = columns[other]
        if any(values[a] != values[b] and None not in (values[a], values[b]) for a, b in twins):
            continue
        runs = [value for value, _ in groupby(values[n] for n in spaced if values[n] is not None)]
        has_bands = rising and len(runs) == len(set(runs)) and len(other.values) <= len(values) / 3
        if len(twins) >= _FEWEST_COINCIDENCES or has_bands or (one.planted and other.planted):
            yield other


def _or_one_of(test: Callable[[Any], bool], values: Sequence[Any]) -> Callable[[Any], bool]:
    return lambda value: value in values or test(value)


def _size(field: Field, value: Any) -> float:
    """A date counts in days."""
    return field.as_number(value) or 0


def _test_of_key(field: Field, known: Sequence[Any]) -> Callable[[Any], bool]:
    """New rows take higher numbers."""
    if field.kind == "number":
        lowest = min(map(float, known))
        return lambda value: _size(field, value) >= lowest
    return _test_of_text(field, known)


def _test_of_text(field: Field, known: Sequence[Any]) -> Callable[[Any], bool]:
    """Any text will do, but one that only the submission suggests."""
    foreign = {*field.planted} - {*field.asked, *known}
    return lambda value: value not in foreign


def _test_of_values(field: Field, known: Sequence[Any]) -> Callable[[Any], bool]:
    distinct = set(known)
    rows_for_each = len(known) / len(distinct) * (len(distinct) <= _MOST_CATEGORIES)
    if field.kind == "text":
        is_category = rows_for_each >= _ROWS_FOR_A_WORD and not field.column.labels
        return distinct.__contains__ if is_category else _test_of_text(field, known)
    sizes = {_size(field, value) for value in distinct}
    low, high, places = min(sizes), max(sizes), 0
    for size in sizes:
        places = places if round(size, places) == size else max(places, decimal_places(size))
    # If even the rarest of many numbers is common, they are codes, such as 201312 for a month.
    are_codes = not places and min(Counter(known).values()) >= _ROWS_FOR_A_NUMBER
    if field.kind == "number" and (are_codes or rows_for_each >= _ROWS_FOR_A_NUMBER):
        sizes |= {n for n in field.asked_numbers if low < n < high and decimal_places(n) <= places}
        return lambda value: _size(field, value) in sizes
    return lambda value: low <= (size := _size(field, value)) <= high and decimal_places(size) <= places


def _dependencies(one: Field, other: Field, pairs: list[tuple[Any, ...]], is_key: bool) -> Iterator[Pattern]:
    """`other` follows from `one`: as a country does from a town, or a year from a day."""
    mapping = dict(pairs)
    if len(mapping) < len(set(pairs)) or not pairs:
        return
    counts = Counter(value for _, value in pairs)
    unusual = 1 - max(counts.values()) / len(pairs)
    # One side looks a row up by its code, and the other by its name.
    are_names = len(counts) == len(pairs) > 1 and _is_looked_up(one, other, mapping, is_key)
    if are_names or _coincidences(pairs) >= _FEWEST_COINCIDENCES:
        yield Pattern((one, other), lambda key, value: bool(mapping.get(key, value) == value), follows=True)
        if are_names:
            inverse = {value: key for key, value in pairs}
            yield Pattern((one, other), lambda key, value: bool(inverse.get(value, key) == key))
    if one.kind != "text" and not is_key and len(pairs) * unusual >= _FEWEST_COINCIDENCES:
        ordered = sorted(((_size(one, key), value) for key, value in pairs), key=lambda pair: pair[0])
        runs = [(value, [size for size, _ in run]) for value, run in groupby(ordered, lambda pair: pair[1])]
        if len(runs) == len(counts) <= len(pairs) / 3 and len(pairs) >= _FEWEST_ROWS:
            bands = {value: (sizes[0], sizes[-1]) for value, sizes in runs}
            yield Pattern((one, other), lambda key, value: _is_within(_size(one, key), bands.get(value)))


def _is_looked_up(one: Field, other: Field, mapping: dict[Any, Any], is_key: bool) -> bool:
    return (
        (is_key or one.kind == "text")
        and other.kind == "text"
        and any(mapping.get(key) in other.planted for key in one.planted)
        and bool(one.asked) != bool(other.asked)
    )


def _is_within(size: float, band: tuple[float, float] | None) -> bool:
    return band is None or band[0] <= size <= band[1]


def _arithmetic(fields: Sequence[Field], columns: _Columns) -> Iterator[Pattern]:
    """A start before its end, a multiple of another column, or the sum or the product of two."""
    sizes = {field: [field.as_number(value) for value in columns[field]] for field in fields}
    for one, other in permutations(fields, 2):
        if one.kind != other.kind or not _may_be_related(one, other, sizes):
            continue
        if len(set(pairs := list(_together(sizes, one, other)))) < _FEWEST_ROWS:
            continue
        # Ranges that do not overlap keep their order by themselves.
        if max(a for a, _ in pairs) > min(b for _, b in pairs):
            yield from _those_that_hold((one, other), pairs, operator.le, operator.lt)
        largest = max(pairs, key=lambda pair: abs(pair[0]))
        if one.kind == "number" and abs(largest[0]) > abs(largest[1]):
            yield from _those_that_hold((one, other), pairs, _gives(other, (largest[1] / largest[0]).__mul__))
    for pair in combinations(fields, 2):
        for result in (field for field in fields if field not in pair):
            tests = [_gives(result, formula) for formula in (operator.add, operator.mul)]
            first = [sizes[field][0] for field in (*pair, result)]
            if None in first or any(test(*first) for test in tests):
                rows = list(_together(sizes, *pair, result))
                yield from _those_that_hold((*pair, result), rows, *tests * (len(set(rows)) >= _FEWEST_ROWS))


def _may_be_related(one: Field, other: Field, sizes: _Columns) -> bool:
    """Whether the first few rows let `other` come after `one`, or be a multiple of it."""
    pairs = list(islice(_together(sizes, one, other), _ROWS_TO_RULE_OUT))
    if all(a <= b for a, b in pairs):
        return True
    largest, its = max(pairs, key=lambda pair: abs(pair[0]))
    # The largest of these rows may itself be off by a unit.
    return all(abs(a * its - b * largest) <= 2 * abs(largest) * 10.0**-other.places for a, b in pairs)


def _gives(result: Field, formula: Callable[..., float]) -> Callable[..., bool]:
    """Whether the last number is the formula of the others, to the last place that it has."""
    unit = 10.0**-result.places * (1 if result.places else 0.5)
    return lambda *numbers: abs(formula(*numbers[:-1]) - numbers[-1]) <= unit


def _those_that_hold(
    fields: tuple[Field, ...], rows: Sequence[tuple[Any, ...]], *tests: Callable[..., bool]
) -> Iterator[Pattern]:
    def on_values(test: Callable[..., bool]) -> Callable[..., bool]:
        return lambda *values: test(*map(_size, fields, values))

    return (Pattern(fields, on_values(test)) for test in tests if all(test(*row) for row in rows))
