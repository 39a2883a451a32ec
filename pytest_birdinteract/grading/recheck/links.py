"""Learns the rules that hold between tables in the real data, and mends an altered copy that breaks them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from math import isclose
from typing import Any, NamedTuple

from pytest_birdinteract.engines.workspace import Data, ForeignKey, NamedRow, TableShape
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.keys import DrawnRows, Indexes, values_in, values_of
from pytest_birdinteract.grading.recheck.patterns import relations_between
from pytest_birdinteract.grading.recheck.sample import ROWS_READ

_FEWEST_PARENTS = 5
_ROWS_JOINED = 600
_MOST_PLACES = 16
_PARENTS_TRIED = 20


class _Place(NamedTuple):
    """A field of a row, or of the parent that the row refers to by `key`."""

    field: Field
    key: ForeignKey | None

    def value_for(self, record: NamedRow, indexes: Indexes) -> Any:
        if self.key is None:
            return self.field.get(record)
        by_key = indexes.of(self.key.parent, self.key.parent_columns)
        parents = by_key.get(values_of(record, self.key.columns))
        return self.field.get(parents[0]) if parents else None


class _Rule(NamedTuple):
    """A test of two joined values, of which only the first can be the row's own.

    `firsts` has, for each real second value, a first one that goes with it.
    """

    table: str
    places: tuple[_Place, _Place]
    test: Callable[..., bool]
    firsts: Mapping[Any, Any]

    def holds_in(self, record: NamedRow, indexes: Indexes) -> bool:
        values = [place.value_for(record, indexes) for place in self.places]
        return None in values or self.test(*values)


class _Total(NamedTuple):
    """A parent's field that holds the sum of a field of its children, or with None their number."""

    stored: Field
    table: str
    key: ForeignKey
    summed: Field | None

    def due(self, data: Data, indexes: Indexes) -> Iterator[float]:
        """For each parent in turn."""
        children = indexes.of(self.table, self.key.columns)
        for values in values_in(data[self.key.parent], self.key.parent_columns):
            own, field = children.get(values, ()), self.summed
            yield sum(field.as_number(field.get(child)) or 0 for child in own) if field else len(own)


class Links:
    """The rules between the tables that the SQL names. `real` has their real rows, and `fields` its names."""

    def __init__(self, alterer: Alterer, real: Data, fields: Sequence[Field]) -> None:
        self._alterer = alterer
        self._real = real
        self._fields = fields
        self._indexes = Indexes(real)
        named = {field.table for field in fields}
        self._tables = [table for table in alterer.sample.tables if table.name in named]
        self._declared = [(key, t) for t in self._tables for key in t.foreign_keys if key.parent in named]

    @cached_property
    def _joins(self) -> list[tuple[ForeignKey, TableShape]]:
        """The SQL's joins that no key backs, each in both directions."""
        declared = {(table.name, key.columns, key.parent) for key, table in self._declared}
        declared |= {(key.parent, key.parent_columns, table.name) for key, table in self._declared}
        return [
            (key, table)
            for table in self._tables
            for key in self._alterer.joins_of(table)
            if key.parent in self._real and (table.name, key.columns, key.parent) not in declared
        ]

    @cached_property
    def _keys(self) -> list[tuple[ForeignKey, TableShape]]:
        """With the joins that work as keys in the real data."""
        return self._declared + [(key, table) for key, table in self._joins if self._is_a_key(key, table)]

    def _is_a_key(self, key: ForeignKey, table: TableShape) -> bool:
        """Whether most rows find one parent, and none finds two."""
        parents = self._indexes.of(key.parent, key.parent_columns)
        found = [len(parents.get(each, ())) for each in self._indexes.of(table.name, key.columns)]
        return max(found) == 1 and 2 * sum(found) > len(found)

    @cached_property
    def always_met(self) -> list[tuple[ForeignKey, TableShape]]:
        """The keys and joins by which every row of the parent finds one in the table."""
        return [
            (key, table)
            for key, table in (*self._declared, *self._joins)
            if key.parent != table.name
            and len(self._real[key.parent]) >= _FEWEST_PARENTS
            and (
                not childless(self._real, table, key)
                # The rows that were not read may be the missing children.
                or (len(self._real[table.name]) == ROWS_READ and key in table.foreign_keys)
            )
        ]

    def mending(self, draft: DrawnRows) -> Iterator[None]:
        """A row that disagrees with its parent takes another value or another parent, or else it goes.

        It pauses after each rule.
        """
        for rule in self._rules:
            indexes = Indexes(draft)
            mended = (
                next((r for r in self._ways(rule, record, draft, indexes) if rule.holds_in(r, indexes)), None)
                for record in draft[rule.table]
            )
            draft[rule.table] = list(filter(None, mended))
            yield
        for total in self.totals:
            field, parents = total.stored, draft[total.key.parent]
            for position, due in enumerate(list(total.due(draft, Indexes(draft)))):
                if (
                    not _holds(field, parents[position], due)
                    and (value := field.from_number(due)) is not None
                ):
                    parents[position] = field.put(parents[position], value)
            yield

    def _ways(self, rule: _Rule, record: NamedRow, draft: DrawnRows, indexes: Indexes) -> Iterator[NamedRow]:
        yield record
        first, second = rule.places
        if first.key is None:
            theirs = second.value_for(record, indexes)
            if rule.test is operator.eq or theirs in rule.firsts:
                yield first.field.put(record, rule.firsts.get(theirs, theirs))
        for key in filter(None, (second.key, first.key)):
            for values in values_in(draft[key.parent][:_PARENTS_TRIED], key.parent_columns):
                yield {**record, **dict(zip(key.columns, values, strict=True))}

    @cached_property
    def _rules(self) -> list[_Rule]:
        return [rule for table in self._tables for rule in self._rules_of(table)]

    def _rules_of(self, table: TableShape) -> Iterator[_Rule]:
        """Between a row and its parent, or between two of its parents."""
        keys = [key for key, child in self._keys if child is table]
        records = self._real[table.name][: _ROWS_JOINED * bool(keys)]
        places = [
            _Place(field, key)
            for key in (None, *self._to_other_rows(keys, records))
            for field in self._fields
            if field.table == (key.parent if key else table.name)
            and field.kind in ("number", "date", "text")
            and (key is None or field.column.name not in key.parent_columns)
        ]
        heaviest = sorted(places, key=lambda place: -place.field.weight)[:_MOST_PLACES]
        columns = {p: [p.value_for(r, self._indexes) for r in records] for p in places if p in heaviest}
        for one, other in combinations(columns, 2):
            is_the_key = one.key is None and other.key and one.field.column.name in other.key.columns
            if one.key != other.key and not is_the_key:
                pairs = [pair for pair in zip(columns[one], columns[other], strict=True) if None not in pair]
                # A copy may give a key to another row, so nothing follows from its real value.
                is_reference = one.key is None and any(one.field.column.name in key.columns for key in keys)
                for test in relations_between(one.field, other.field, pairs):
                    if test is operator.eq or not is_reference:
                        yield _Rule(table.name, (one, other), test, {b: a for a, b in pairs})

    def _to_other_rows(self, keys: Sequence[ForeignKey], records: Sequence[NamedRow]) -> Iterable[ForeignKey]:
        """One of any keys that always lead to the same parent."""
        found: dict[tuple[object, ...], ForeignKey] = {}
        for key in keys:
            parents = self._indexes.of(key.parent, key.parent_columns)
            reached = (parents.get(values, [None])[0] for values in values_in(records, key.columns))
            found.setdefault((key.parent, *map(id, reached)), key)
        return found.values()

    @cached_property
    def totals(self) -> list[_Total]:
        numbers = [f for f in self._fields if f.kind == "number" and not self._alterer.is_key(f)]
        totals = (
            _Total(stored, table.name, key, summed)
            for key, table in self._keys
            if len(self._real[table.name]) < ROWS_READ
            for stored in numbers
            if stored.table == key.parent and len(stored.values) > 1
            for summed in (None, *(field for field in numbers if field.table == table.name))
        )
        return [total for total in totals if self._adds_up(total)]

    def _adds_up(self, total: _Total) -> bool:
        parents = self._real[total.key.parent]
        pairs = zip(parents, total.due(self._real, self._indexes), strict=True)
        return len(parents) >= _FEWEST_PARENTS and all(_holds(total.stored, *pair) for pair in pairs)


def _holds(field: Field, record: NamedRow, due: float) -> bool:
    """A total of no rows may be NULL."""
    return isclose(field.as_number(field.get(record)) or 0, due, abs_tol=0.5 * 10.0**-field.finest)


def childless(data: Data, table: TableShape, key: ForeignKey) -> list[tuple[Any, ...]]:
    """The values of the parents to which no row of the table refers."""
    used = set(values_in(data[table.name], key.columns))
    theirs = dict.fromkeys(values_in(data[key.parent], key.parent_columns))
    return [each for each in theirs if each not in used and None not in each]
