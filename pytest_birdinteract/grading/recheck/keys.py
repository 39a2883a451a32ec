"""Keeps the keys of an altered copy whole: unique where they must be, and with a parent for every row."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from itertools import count
from operator import itemgetter
from random import Random
from typing import Any
from zlib import crc32

from pytest_birdinteract.engines.workspace import Data, ForeignKey, NamedRow, TableShape
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.sample import Sample

DrawnRows = dict[str, list[NamedRow]]


class Indexes:
    """Finds a table's rows by their values in some columns. Each index is made when it is first needed."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._made: dict[tuple[str, ...], dict[tuple[Any, ...], list[NamedRow]]] = {}

    def of(self, table: str, names: Sequence[str]) -> Mapping[tuple[Any, ...], Sequence[NamedRow]]:
        if (table, *names) not in self._made:
            index = self._made[table, *names] = {}
            for values, record in zip(values_in(self._data[table], names), self._data[table], strict=True):
                index.setdefault(values, []).append(record)
        return self._made[table, *names]


class Keys:
    """The keys of a sample's tables, and a seeded source of new ones."""

    def __init__(self, sample: Sample, rng: Random) -> None:
        self.sample = sample
        self.rng = rng
        self._tables = {table.name: table for table in sample.tables}
        self._serial = count(1)

    def copy_of(self, table: str, record: NamedRow) -> NamedRow:
        """The same row under a new key."""
        serial = next(self._serial)
        names = self._own_key_columns(self._tables[table])
        return {**record, **self._new_keys(table, record, names, serial)}

    def is_key(self, field: Field) -> bool:
        is_unique = (field.column.name,) in self._tables[field.table].unique
        return is_unique or self.sample.key_of(field) is not None

    def repaired(self, data: Data, *, dropping: bool = False) -> Data:
        """Without repeated keys. A row whose parent is gone gets another, or with `dropping` goes too."""
        draft = {table.name: list(data[table.name]) for table in self.sample.tables}
        before = None
        while before != size_of(draft):
            before = size_of(draft)
            for table in self.sample.tables:
                for key in table.foreign_keys:
                    if key.parent in draft:
                        draft[table.name] = self._with_parents(draft, table, key, dropping)
                for names in table.unique:
                    keys = values_in(draft[table.name], names)
                    if len(set(keys)) < len(keys):
                        keyed = enumerate(zip(reversed(keys), reversed(draft[table.name]), strict=True))
                        kept = {n if None in key else key: record for n, (key, record) in keyed}
                        draft[table.name] = list(reversed(kept.values()))
            dropping = True
        return draft

    def _with_parents(
        self, draft: DrawnRows, table: TableShape, key: ForeignKey, dropping: bool
    ) -> list[NamedRow]:
        """In a table that refers to itself only earlier rows are parents, so that there is no cycle."""
        is_own = key.parent == table.name
        parents = [] if is_own else values_in(draft[key.parent], key.parent_columns)
        known, kept = set(parents), []
        if known.issuperset(values_in(draft[table.name], key.columns)):
            return draft[table.name]
        nullable = all(column.nullable for column in table.columns if column.name in key.columns)
        is_one_to_one = key.columns in table.unique
        taken = set(values_in(draft[table.name], key.columns)) if is_one_to_one else set()
        for record in draft[table.name]:
            values, own = values_of(record, key.columns), is_own and values_of(record, key.parent_columns)
            if None not in values and values not in known and (values != own or nullable):
                if not dropping and (free := [p for p in parents if p not in taken and None not in p]):
                    values = self.rng.choice(free)
                    taken |= {values} if is_one_to_one else set()
                elif own and not dropping:
                    values = (None,) * len(values) if nullable else own
                else:
                    continue
                record = {**record, **dict(zip(key.columns, values, strict=True))}
            kept.append(record)
            if own:
                parents.append(own)
                known.add(own)
        return kept

    def _new_keys(self, table: str, record: NamedRow, names: Iterable[str], serial: int) -> dict[str, Any]:
        keys = {}
        for name in names:
            values, places = self._borrowed.get((table, name), ((), {}))
            place = places.get(record[name]) if values else None
            keys[name] = (
                renamed(record[name], serial) if place is None else values[(place + serial) % len(values)]
            )
        return keys

    @cached_property
    def _borrowed(self) -> dict[tuple[str, str], tuple[Sequence[Any], dict[Any, int]]]:
        """A key that refers to a table outside the sample must be a real one. So must those that refer to it.

        Each has the real values, shuffled so that rows which are drawn together do not take each other's.
        """
        found: dict[tuple[str, str], tuple[Sequence[Any], dict[Any, int]]] = {}
        for table in self.sample.tables:
            for key in (key for key in table.foreign_keys if len(key.columns) == 1):
                if inherited := found.get((key.parent, key.parent_columns[0])):
                    found[table.name, key.columns[0]] = inherited
                elif key.parent not in self._tables and key.columns in table.unique:
                    values = [
                        value for (value,) in values_in(self.sample.all_records[table.name], key.columns)
                    ]
                    Random(0).shuffle(values)
                    found[table.name, key.columns[0]] = values, {v: n for n, v in enumerate(values)}
        return found

    def _own_key_columns(self, table: TableShape) -> list[str]:
        """One column of each unique key, if it has one that can take another value."""
        keys = (k for k in table.foreign_keys if k.parent in self._tables or k.columns not in table.unique)
        bound = {name for key in keys for name in key.columns}
        bound |= {column.name for column in table.columns if column.labels}
        return [name for key in table.unique for name in [name for name in key if name not in bound][-1:]]


def size_of(data: Data) -> int:
    return sum(map(len, data.values()))


def draft_of(data: Data) -> DrawnRows:
    return {name: list(records) for name, records in data.items()}


def values_in(records: Sequence[NamedRow], names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's values in these columns, in a form that can be hashed."""
    try:
        found = list(zip(*(map(itemgetter(name), records) for name in names), strict=True))
        hash(tuple(found))
    except (KeyError, TypeError):  # A generated column, or JSON.
        return [values_of(record, names) for record in records]
    return found


def values_of(record: NamedRow, names: Sequence[str]) -> tuple[Any, ...]:
    values = [record.get(name) for name in names]
    return tuple([repr(value) if type(value) in (list, dict) else value for value in values])


def renamed(value: Any, serial: int) -> Any:
    """A key that is unlikely to be taken, and fits where the old one did."""
    if type(value) in (int, float):
        return value + 101 * serial
    if not isinstance(value, str):
        return value
    if value[4:5] == value[7:8] == "-":
        with suppress(ValueError, OverflowError):
            return f"{date.fromisoformat(value[:10]) - timedelta(serial)}{value[10:]}"
    mark = f"{crc32(f'{value} {serial}'.encode(errors='replace')) % 0x10000:04x}"
    return (value[:-4] + mark) if len(value) > 4 else mark[: len(value) or 1]
