"""Learns what the real data is like, and changes an altered copy until it is like that too.

The schema seldom says that a column is a flag, or that one column follows from another, yet a right answer
may rely on it.
"""

import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations, islice, product
from math import comb
from typing import Any

from pytest_birdinteract.engines.workspace import Data, ForeignKey, NamedRow, TableShape
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.asking import asked_for_nulls, asked_for_repeats
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.keys import DrawnRows, Indexes, draft_of, renamed, values_in
from pytest_birdinteract.grading.recheck.links import Links, childless
from pytest_birdinteract.grading.recheck.patterns import Pattern, patterns_of

_PASSES_THAT_ADD = 3
_PASSES = 9
_DONORS = 12
_MOST_PAIRED = 16
_FEWEST_CLASHES = 3
# One text or two name their row if more than this share of the real rows differ in them.
_NAMES = {1: 0.5, 2: 0.9}

_Name = Mapping[Field, Any]


class Likeness:
    """What holds in the real rows of a sample. It is learned when it is first needed.

    If the gold returns nothing on the real data, the request is about values that the data lacks. With
    `gold_is_empty`, those that the gold looks for therefore count as like the data.

    The two sides agree on the real rows, so a NULL or a namesake that parts them is in a place where the data
    has none. A copy that is `plain` has only those that the SQL asks about.
    """

    def __init__(self, alterer: Alterer, *, gold_is_empty: bool, plain: bool) -> None:
        self._alterer = alterer
        self._sample = alterer.sample
        self._rng = alterer.rng
        self._real = {name: records for name, records in self._sample.all_records.items() if records}
        self._fields = [field for field in self._sample.fields if field.table in self._real]
        self._tables = {table.name: table for table in self._sample.tables}
        self._indexes = Indexes(self._real)
        self._by_value: dict[Field, Mapping[str, NamedRow]] = {}
        self._gold_is_empty = gold_is_empty
        self._plain = plain
        self._links = Links(alterer, self._real, self._fields)

    def alike(self, data: Data) -> Data | None:
        """`data` itself if it is like the real data, or else a copy close to it that is, if one is found."""
        for done in range(_PASSES):
            # Rows that are added can break another pattern, so later passes only take rows away.
            adds = done < _PASSES_THAT_ADD
            draft, before = draft_of(data), draft_of(data)
            # One step can undo another, so the copy is like the data only if none of them changes it.
            if not sum(draft != before for _ in self._steps(draft, adds=adds)):
                return None if any(self._missing(draft)) else data
            data = self._alterer.repaired(draft, dropping=not adds)
        return None

    def _steps(self, draft: DrawnRows, *, adds: bool) -> Iterator[None]:
        """Mends the draft, and pauses after each thing that it mends."""
        for name, record in list(self._missing(draft)) if adds else ():
            self._add(draft, name, record)
            yield
        for key, table in self._links.always_met:
            (self._add_children if adds else _drop_childless)(draft, table, key)
            yield
        for pattern in self._patterns:
            self._mend(draft[pattern.fields[0].table], pattern)
            if pattern.follows:
                _drop_contradictions(draft[pattern.fields[0].table], *pattern.fields)
            yield
        for each in self._named_once:
            self._keep_one(draft[next(iter(each)).table], each)
            yield
        for each, reference in self._once_for_each:
            _drop_second_ones(draft[reference.table], each, reference)
            yield
        for fields in self._never_repeated:
            draft[fields[0].table] = list(self._without_repeats(draft[fields[0].table], fields))
            yield
        yield from self._links.mending(draft)

    @cached_property
    def _free(self) -> list[Field]:
        """A stored total takes whatever value its rows give it."""
        stored = {total.stored for total in self._links.totals}
        return [field for field in self._fields if field not in stored]

    @cached_property
    def _patterns(self) -> list[Pattern]:
        may_be_null = asked_for_nulls(self._sample) if self._plain else {*self._fields}
        return [
            pattern
            for table, records in self._real.items()
            for pattern in patterns_of(
                [field for field in self._free if field.table == table],
                records,
                self._alterer.is_key,
                gold_is_empty=self._gold_is_empty,
                may_be_null=may_be_null,
            )
        ] + list(self._unequal_references())

    def _unequal_references(self) -> Iterator[Pattern]:
        """No flight lands where it took off, and nobody is their own friend."""
        keys = {field: key for field in self._fields if (key := self._sample.key_of(field))}
        for one, other in combinations(keys, 2):
            is_asked = self._gold_is_empty and other in one.partners
            if one.table == other.table and keys[one].parent == keys[other].parent and not is_asked:
                pattern = Pattern((one, other), operator.ne)
                if all(map(pattern.holds_in, self._real[one.table])):
                    yield pattern

    @cached_property
    def _never_repeated(self) -> list[tuple[Field, ...]]:
        """Columns, and pairs such as a first and a last name, or the references of a table that links two."""
        labels = [field for field in self._fields if self._sample.key_of(field) or field.kind == "text"]
        pairs = (pair for pair in combinations(labels[:_MOST_PAIRED], 2) if pair[0].table == pair[1].table)
        found: list[tuple[Field, ...]] = []
        columns = {field: _column(field, self._real[field.table]) for field in self._fields}
        for fields in (*((field,) for field in self._free if field.kind != "other"), *pairs):
            if any((field,) in found for field in fields):
                continue
            keys = [key for key in zip(*map(columns.__getitem__, fields), strict=True) if None not in key]
            is_name = len(set(keys)) > _NAMES[len(fields)] * len(keys) and self._names.issuperset(fields)
            if len(keys) > 1 and (is_name or len(set(keys)) == len(keys)):
                found.append(fields)
        return found

    @cached_property
    def _names(self) -> set[Field]:
        """The texts whose repeats matter to neither side."""
        texts = {f for f in self._fields if self._plain and f.kind == "text" and not self._sample.key_of(f)}
        many = (f for f, value, _ in self._sought if len(_rows_named(self._real[f.table], {f: value})) > 1)
        return texts - asked_for_repeats(self._sample) - {*many}

    @cached_property
    def _sought(self) -> list[tuple[Field, Any, NamedRow]]:
        """Each text that the gold looks for and the real data has, with a row that holds it."""
        return [
            (field, value, record)
            for field in self._fields
            if field.kind == "text"
            for value in dict.fromkeys(field.asked)
            if (record := next((r for r in self._real[field.table] if field.get(r) == value), None))
        ]

    @cached_property
    def _named_once(self) -> list[_Name]:
        """A request for Kyle's friends may rely on there being one Kyle, though other names repeat."""
        sought = [(field, value) for field, value, _ in self._sought][:_MOST_PAIRED]
        pairs = ((a, b) for a, b in combinations(sought, 2) if a[0] is not b[0] and a[0].table == b[0].table)
        names = map(dict, (*zip(sought), *pairs))
        return [name for name in names if len(_rows_named(self._real[next(iter(name)).table], name)) == 1]

    @cached_property
    def _once_for_each(self) -> list[tuple[_Name, Field]]:
        """Values that no parent has twice, though chance would see to it: an account has one owner."""
        found: list[tuple[_Name, Field]] = []
        references = [field for field in self._fields if self._sample.key_of(field) and not field.path]
        for (field, value, _), reference in product(self._sought[:_MOST_PAIRED], references):
            if field.table == reference.table and field is not reference:
                parents = [repr(reference.get(record)) for record in self._real[field.table]]
                own = [parents[n] for n in _rows_named(self._real[field.table], {field: value})]
                siblings = sum(comb(rows, 2) for rows in Counter(parents).values())
                by_chance = siblings * (len(own) / len(parents)) ** 2
                if len(set(own)) == len(own) and by_chance >= _FEWEST_CLASHES:
                    found.append(({field: value}, reference))
        return found

    def _keep_one(self, records: list[NamedRow], name: _Name) -> None:
        field, value = next(iter(name.items()))
        others = [other for other in field.values if other != value] or [value]
        for position in _rows_named(records, name)[1:]:
            records[position] = field.put(records[position], self._rng.choice(others))

    def _missing(self, draft: DrawnRows) -> Iterator[tuple[str, NamedRow]]:
        """Real rows without which an input would be empty that is not so in the real data."""
        for field, value, record in self._sought:
            if value not in map(field.get, draft[field.table]):
                yield field.table, record
        for name, records in self._real.items():
            if not draft[name]:
                yield name, self._rng.choice(records)

    def _add(self, draft: DrawnRows, name: str, record: NamedRow) -> None:
        """With the real rows that it refers to, and under a new key if its own is taken."""
        table = self._tables[name]
        if any(values_in([record], key)[0] in values_in(draft[name], key) for key in table.unique):
            record = self._alterer.copy_of(name, record)
        draft[name].append(record)
        for key in (key for key in table.foreign_keys if key.parent in self._real):
            (values,) = values_in([record], key.columns)
            if values not in values_in(draft[key.parent], key.parent_columns):
                for parent in self._indexes.of(key.parent, key.parent_columns).get(values, ())[:1]:
                    self._add(draft, key.parent, parent)

    def _add_children(self, draft: DrawnRows, table: TableShape, key: ForeignKey) -> None:
        """A parent gets a real child of its own if it has one. A child fills any other gaps that it can."""
        others = [other for other in table.foreign_keys if other != key and other.parent in self._real]
        gaps = {other: childless(draft, table, other) for other in others}
        for values in childless(draft, table, key):
            own = self._indexes.of(table.name, key.columns).get(values)
            child = {**self._rng.choice(own or self._real[table.name])}
            child.update(zip(key.columns, values, strict=True))
            for other in others:
                if gaps[other] and (other, table) in self._links.always_met:
                    child.update(zip(other.columns, gaps[other].pop(), strict=True))
            self._add(draft, table.name, child)

    def _mend(self, records: list[NamedRow], pattern: Pattern) -> None:
        """A row that breaks the pattern takes one value from a real row if that will do, or else all."""
        real = self._real[pattern.fields[0].table]
        for position, record in enumerate(records):
            if not pattern.holds_in(record):
                # What the SQL looks for stays, and a real row that has it too shows what goes with it.
                marks = {f: (f.get(record) in f.planted, f.weight) for f in reversed(pattern.fields)}
                lightest, *others = sorted(marks, key=marks.__getitem__)
                drawn = chain(self._rng.choices(real, k=_DONORS), real)
                donors = list(islice(filter(pattern.shows_in, drawn), _DONORS)) or [real[0]]
                twins = (self._row_with(field, field.get(record)) for field in others)
                mended = (_taking(record, [lightest], donor) for donor in (*filter(None, twins), *donors))
                found = next(filter(pattern.holds_in, mended), None)
                records[position] = found or _taking(record, pattern.fields, donors[0])

    def _row_with(self, field: Field, value: Any) -> NamedRow | None:
        if field not in self._by_value:
            self._by_value[field] = {repr(field.get(record)): record for record in self._real[field.table]}
        return self._by_value[field].get(repr(value))

    def _without_repeats(self, records: Sequence[NamedRow], fields: Sequence[Field]) -> Iterator[NamedRow]:
        """A repeat takes another value, or goes if it has to."""
        taken, seen = {_key(record, fields) for record in records}, set()
        for record in records:
            if (key := _key(record, fields)) and key in seen:
                others = (fields[-1].put(record, value) for value in self._other_values(fields[-1], record))
                if (other := next((r for r in others if _key(r, fields) not in taken), None)) is None:
                    continue
                record, key = other, _key(other, fields)
            taken.add(key)
            seen.add(key)
            yield record

    def _other_values(self, field: Field, record: NamedRow) -> Iterator[Any]:
        if self._sample.key_of(field):
            return
        old = field.get(record)
        if (number := field.as_number(old)) is not None and field.kind != "text":
            # A value close by meets the same conditions.
            steps = (self._rng.randint(-n, n) * 10.0**-field.places for n in range(1, 200, 8))
            yield from filter(None, (field.from_number(number + step, old) for step in steps))
        yield from self._rng.choices(field.values, k=_DONORS)
        if field.kind == "text":
            yield renamed(old, self._rng.getrandbits(16))


def _column(field: Field, records: Sequence[NamedRow]) -> list[Any]:
    """The field's values, in a form that can be hashed."""
    return [repr(value) if type(value) in (list, dict) else value for value in map(field.get, records)]


def _key(record: NamedRow, fields: Sequence[Field]) -> str:
    """It is empty if one of the values is NULL."""
    values = [field.get(record) for field in fields]
    return (
        "" if None in values else repr([float(v) if type(v) is int and abs(v) < 1e15 else v for v in values])
    )


def _rows_named(records: Sequence[NamedRow], name: _Name) -> list[int]:
    return [n for n, record in enumerate(records) if all(f.get(record) == v for f, v in name.items())]


def _drop_contradictions(records: list[NamedRow], one: Field, other: Field) -> None:
    """The first row with a value of `one` says which value of `other` goes with it."""
    seen: dict[str, Any] = {}
    pairs = ((record, one.get(record), other.get(record)) for record in records)
    records[:] = [r for r, a, b in pairs if None in (a, b) or seen.setdefault(repr(a), b) == b]


def _drop_second_ones(records: list[NamedRow], name: _Name, reference: Field) -> None:
    named = _rows_named(records, name)
    firsts = {repr(reference.get(records[n])): n for n in reversed(named)}
    for position in sorted({*named} - {*firsts.values()}, reverse=True):
        del records[position]


def _taking(record: NamedRow, fields: Sequence[Field], donor: NamedRow) -> NamedRow:
    for field in fields:
        record = field.put(record, field.get(donor))
    return record


def _drop_childless(draft: DrawnRows, table: TableShape, key: ForeignKey) -> None:
    unmet, parents = set(childless(draft, table, key)), draft[key.parent]
    keyed = zip(values_in(parents, key.parent_columns), parents, strict=True)
    draft[key.parent] = [parent for values, parent in keyed if values not in unmet]
