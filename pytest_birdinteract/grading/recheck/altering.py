"""Makes altered copies: a few rows that are drawn from the real ones, changed, and kept consistent."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from random import Random
from typing import Any

from pytest_birdinteract.engines.workspace import Data, ForeignKey, NamedRow, TableShape
from pytest_birdinteract.grading.recheck.fields import Field, at_midnight
from pytest_birdinteract.grading.recheck.keys import (
    DrawnRows,
    Indexes,
    Keys,
    draft_of,
    renamed,
    size_of,
    values_in,
    values_of,
)
from pytest_birdinteract.grading.recheck.sample import Sample
from pytest_birdinteract.sql.text import keys_of

MOST_ROWS = 400
_MOST_BLANKED = 3
_ROWS_IN_GROUPS = 40
_HAS_A_TIME = re.compile(r"\d\d[ T]\d\d:\d\d")
_SIMPLE_NUMBERS = (0, 1, 1, 2, 4, 5, 10, 100)
_FACTORS = (0.01, 0.1, 0.5, 0.9, 1.1, 2, 10, 100)


class Alterer(Keys):
    """The seeded source of one comparison's altered copies. It never changes the data that it is given."""

    def __init__(self, sample: Sample, rng: Random) -> None:
        super().__init__(sample, rng)
        self._fields = [field for field in sample.fields if field.values]
        self._real = {name: records or self._made_up(name) for name, records in sample.records.items()}
        self._indexes = Indexes(self._real)

    def drawn(self, rows: int) -> Data:
        """Some real rows of each table, with those first that belong to the rows already drawn."""
        draft: DrawnRows = {}
        for table in self.sample.tables:
            real = self._real[table.name]
            keys = [key for key in table.foreign_keys if key.parent in draft]
            keys = keys or [key for key in self.joins_of(table) if key.parent in draft]
            wanted = rows if not keys else round(rows * self.rng.choice((1, 1.5, 2.5)))
            chosen = self.rng.sample(real, min(len(real), wanted))
            if keys:
                key = self.rng.choice(keys)
                by_key = self._indexes.of(table.name, key.columns)
                known = dict.fromkeys(values_in(draft[key.parent], key.parent_columns))
                belonging = [record for values in known for record in by_key.get(values, ())]
                self.rng.shuffle(belonging)
                chosen = list({id(record): record for record in belonging + chosen}.values())[:wanted]
            draft[table.name] = chosen
        return self.repaired(draft)

    def whole(self) -> Data | None:
        """All the real rows, if they are few enough."""
        return self.repaired(self._real) if size_of(self._real) <= MOST_ROWS else None

    def with_constants(self, data: Data) -> Data:
        """Most rows take values that the SQL looks for, so that they get through its conditions."""
        draft = draft_of(data)
        for field in self._fields:
            if field.planted and self.rng.random() < 0.8:
                choices = self.rng.sample(field.planted, min(len(field.planted), self.rng.choice((1, 2, 4))))
                self._set(draft, field, choices, self.rng.choice((0.5, 0.8, 1)))
            for partner in field.partners if not self.is_key(field) else ():
                # A join that no key backs may find nothing in the real data.
                if self.is_key(partner) and partner.table != field.table:
                    self._set(draft, field, list(map(partner.get, draft[partner.table])), 0.8)
        return self.repaired(draft)

    def with_every_constant(self, data: Data) -> Data:
        """Each row takes its own choice of them, so that one of many rows meets many conditions at once."""
        draft = draft_of(data)
        for field in self._fields:
            if field.planted and not self.is_key(field):
                self._set(draft, field, field.planted, 0.8)
        return self.repaired(draft)

    def simplified(self, data: Data, fields: Sequence[Field], *, within: bool) -> Data:
        """Round numbers and whole days, from which a derived value can be made to equal a constant.

        `within` keeps them among the real values.
        """
        draft = draft_of(data)
        for field in fields:
            if field.kind == "number" and not self.is_key(field):
                numbers = field.round_numbers if within else list(map(field.from_number, (1, 1, 2, 10, 100)))
                self._set(draft, field, self.rng.sample(numbers, min(len(numbers), 1)), 1)
            elif field.kind == "date":
                days = [at_midnight(day) for day in map(field.get, draft[field.table]) if day]
                self._set(draft, field, days[:1], 1)
        return self.repaired(draft)

    def altered(self, data: Data) -> Data:
        draft = draft_of(data)
        of_fields: dict[Callable[[DrawnRows, Field], None], int] = {
            self._redraw: 4,
            self._plant: 5,
            self._blank: 3,
            self._scale: 2,
            self._simplify: 2,
            self._match_partner: 2,
        }
        for _ in range(self.rng.choice((1, 2, 3, 4, 6))):
            if self._fields and self.rng.random() < 0.75:
                field = self.rng.choices(self._fields, [field.weight for field in self._fields])[0]
                self.rng.choices(list(of_fields), list(of_fields.values()))[0](draft, field)
            else:
                table = self.rng.choice(self.sample.tables)
                self.rng.choice((self._drop, self._repeat, self._repeat, self._regroup))(draft, table)
        return self.repaired(draft)

    def altered_where_they_differ(self, data: Data) -> Data:
        """One field changes, so that rows which met the gold's other conditions still do.

        Some rows may be repeated first, which makes groups of unlike rows.
        """
        heaviest = max((field.weight for field in self._fields), default=1)
        if heaviest == 1:
            return self.altered(data)
        draft = draft_of(data)
        field = self.rng.choice([field for field in self._fields if field.weight == heaviest])
        if self.rng.random() < 0.3:
            self._repeat(draft, self._tables[field.table])
        self.rng.choice((self._plant, self._plant, self._blank, self._redraw, self._scale))(draft, field)
        return self.repaired(draft)

    def with_values(self, data: Data, numbers: Mapping[Field, float]) -> Data:
        draft = draft_of(data)
        for field, number in numbers.items():
            if (value := field.from_number(number)) is not None:
                self._set(draft, field, [at_midnight(value) if field.kind == "date" else value], 1)
        return self.repaired(draft)

    def varied(self, data: Data, rows: int) -> Data:
        """Copies of every row, up to that many, each with a change or two. One query then tries them all."""
        draft = draft_of(self.cloned(data, rows, rows, new_names=self.rng.random() < 0.3))
        fields = [field for field in self._fields if not self.is_key(field)]
        share = self.rng.choice((1, 1.5, 3)) / max(sum(field.weight for field in fields), 2)
        for field in fields:
            records = draft[field.table]
            for position in self.rng.sample(
                range(len(records)), round(len(records) * min(share * field.weight, 0.5))
            ):
                records[position] = field.put(records[position], self._variant(field, records[position]))
        for field in self._fields:
            if self.sample.key_of(field) and self.rng.random() < 0.15:
                self._set(draft, field, [None], 0.01)
        for table in self.sample.tables[1:] if self.rng.random() < 0.5 else ():
            records = draft[table.name]
            records += [
                self.copy_of(table.name, record) for record in self.rng.sample(records, len(records) // 8)
            ]
            del records[: len(records) // 10]
        varied = self.repaired(draft, dropping=True)
        return self._partly_doubled(varied) if self.rng.random() < 0.6 else varied

    def _partly_doubled(self, data: Data) -> Data:
        """Equal values, in unequal numbers, are what DISTINCT inside an aggregate changes."""
        first = self.sample.tables[0].name
        some = self.rng.sample(data[first], -(-len(data[first]) // 2))
        part = self.repaired({**data, first: some}, dropping=True)
        doubled = self.cloned(part, 2, MOST_ROWS, new_names=False)
        return self.repaired({name: [*data[name], *doubled[name][len(part[name]) :]] for name in data})

    def _variant(self, field: Field, record: NamedRow) -> Any:
        chance, old = self.rng.random(), field.get(record)
        if chance < 0.2 and field.nullable:
            return None
        if chance < 0.55 and field.planted:
            return self.rng.choice(field.planted)
        if chance < 0.7 and field.kind == "number" and (number := field.as_number(old)) is not None:
            return field.from_number(round(number * self.rng.choice(_FACTORS), field.places), old) or old
        return self.rng.choice(field.values)

    def multiplied(self, data: Data, times: int, most_rows: int = MOST_ROWS) -> Data:
        """Every row several times over, with new keys, so that a result outgrows a LIMIT or a HAVING."""
        draft = draft_of(self.cloned(data, times, most_rows, new_names=self.rng.random() < 0.5))
        spread = self.rng.choice((0.01, 0.3))
        for field in self._fields:
            if field.kind == "number" and not field.planted and not self.is_key(field):
                self._scale(draft, field, [self.rng.uniform(1 - spread, 1 + spread) for _ in range(50)])
        return self.repaired(draft)

    def in_uneven_groups(self, data: Data) -> Data:
        """A few groups of unlike sizes, with numbers that seldom tie, on which a sum and a maximum part."""
        draft = draft_of(self.cloned(data, 8, _ROWS_IN_GROUPS, new_names=self.rng.random() < 0.5))
        for table in self.sample.tables:
            for key in (key for key in table.foreign_keys if draft.get(key.parent)):
                parents = self.rng.choices(values_in(draft[key.parent], key.parent_columns), k=6)
                draft[table.name] = [
                    {**record, **dict(zip(key.columns, self.rng.choice(parents), strict=True))}
                    for record in draft[table.name]
                ]
        for field in self._fields:
            if field.kind == "number" and not field.planted and not self.is_key(field):
                low, high = field.bounds
                # A flag would always tie.
                high += 50 * (len(field.values) < 3)
                numbers = (round(self.rng.uniform(low, high), field.places) for _ in range(_ROWS_IN_GROUPS))
                self._set(draft, field, [n for n in map(field.from_number, numbers) if n is not None], 1)
        return self.repaired(draft)

    def edges(self, data: Data) -> Iterator[Data]:
        """Odd copies that chance seldom makes: NULLs, namesakes, times of day, negative numbers, orphans."""
        blank = (f for f in self._fields if f.nullable and (self.sample.key_of(f) or not self.is_key(f)))
        changes: list[tuple[Field, list[Any]]] = [
            (field, [None])
            for field in sorted(blank, key=lambda f: (not self.sample.key_of(f), -f.weight))[:_MOST_BLANKED]
        ]
        if any(_HAS_A_TIME.search(text.sql) for text in (*self.sample.gold, *self.sample.submission)):
            days = (field for field in self._fields if field.kind == "date")
            changes += [(f, [f"{day[:10]} 12:30:00" for day in f.planted]) for f in days if f.planted]
        if ("abs" in keys_of(self.sample.gold)) != ("abs" in keys_of(self.sample.submission)):
            numbers = (field for field in self._fields if field.kind == "number" and not self.is_key(field))
            changes += [(f, [-v for v in f.values if not isinstance(v, str)]) for f in numbers]
        if orphaned := [field for field in self._fields if field.parentless]:
            draft = draft_of(self.with_every_constant(data))
            for field in orphaned:
                self._set(draft, field, field.parentless, 1)
            yield self.repaired(draft)
        for field, values in changes:
            self._set(draft := draft_of(data), field, values, 1)
            yield self.repaired(draft)
        for _ in range(2 * (len(self.sample.tables) > 1)):
            draft = draft_of(self.cloned(data, 4, MOST_ROWS // 4, new_names=False))
            for field in self._fields:
                if not field.planted and not self.is_key(field):
                    few = self.rng.choices(field.values, k=3)
                    self._set(draft, field, few if field.kind == "text" else field.values, 1)
            yield self.repaired(draft)

    def cloned(self, data: Data, times: int, most_rows: int, *, new_names: bool) -> Data:
        """New names make more groups, and the old ones make larger groups."""
        draft = draft_of(data)
        named_anew = [f for f in self._fields if f.kind == "text" and not f.planted and not self.is_key(f)]
        named_anew *= new_names
        serials = list(islice(self._serial, max(min(times, most_rows // max(size_of(data), 1)) - 1, 0)))
        for table in self.sample.tables:
            inner = [key for key in table.foreign_keys if key.parent in self._tables]
            names = {name for key in inner for name in key.columns} | set(self._own_key_columns(table))
            fields = [field for field in named_anew if field.table == table.name]
            for serial, real in product(serials, data[table.name]):
                record: NamedRow = {**real, **self._new_keys(table.name, real, names, serial)}
                for field in fields:
                    text = renamed(field.get(record), serial)
                    record = field.put(record, text) if text and field.can_hold(text) else record
                draft[table.name].append(record)
        return draft

    def value_for(self, field: Field, old: Any) -> Any:
        """Another value for one cell."""
        if (
            (number := field.as_number(old)) is not None
            and field.kind == "number"
            and self.rng.random() < 0.6
        ):
            ratios = [ratio for n in self.sample.counts if n for ratio in (n / 100, 1 / n)] or [0.1]
            change = self.rng.choice([*ratios, 0.01, 0.3]) * self.rng.choice((-1, 1))
            return field.from_number(number * (1 + change))
        return self.rng.choice(field.planted if field.planted and self.rng.random() < 0.6 else field.values)

    def joins_of(self, table: TableShape) -> list[ForeignKey]:
        """Its columns that the SQL compares with another table's, as when two refer to the same parent."""
        return [
            ForeignKey((field.column.name,), partner.table, (partner.column.name,))
            for field in self._fields
            for partner in field.partners
            if field.table == table.name and not field.path and not partner.path
        ]

    def _made_up(self, table: str) -> list[NamedRow]:
        """Rows for an empty table. Every column of one is a field."""
        fields = [field for field in self.sample.fields if field.table == table]
        return [
            {f.column.name: f.values[n % len(f.values)] if f.values else None for f in fields}
            for n in range(3)
        ]

    def _set(
        self, draft: DrawnRows, field: Field, choices: Sequence[Any], share: float | None = None
    ) -> None:
        records, choices = draft[field.table], [v for v in choices if v is not None or field.nullable]
        if not records or not choices:
            return
        wanted = max(1, round(len(records) * (share or self.rng.choice((0, 0.3, 0.5, 0.8, 1)))))
        if (field.column.name,) in self._tables[field.table].unique:
            wanted = min(wanted, len(choices))
        for position in self.rng.sample(range(len(records)), wanted):
            records[position] = field.put(records[position], self.rng.choice(choices))

    def _redraw(self, draft: DrawnRows, field: Field) -> None:
        """From a few values, which makes ties, duplicates and larger groups."""
        values = [field.get(record) for record in draft[field.table]]
        if not values or (not self.sample.key_of(field) and self.rng.random() < 0.4):
            values = field.values
        self._set(draft, field, self.rng.choices(values, k=self.rng.choice((1, 2, 3, 8))))

    def _plant(self, draft: DrawnRows, field: Field) -> None:
        if field.planted:
            self._set(draft, field, self.rng.choices(field.planted, k=self.rng.choice((1, 2, 6))))
        else:
            self._redraw(draft, field)

    def _blank(self, draft: DrawnRows, field: Field) -> None:
        table = self._tables[field.table]
        if field.nullable and (field.column.name,) not in table.unique[:1]:
            self._set(draft, field, [None], self.rng.choice((0.01, 0.3, 0.3, 0.6, 1)))
        else:
            self._redraw(draft, field)

    def _scale(self, draft: DrawnRows, field: Field, factors: Sequence[float] = ()) -> None:
        """Numbers grow or shrink, and dates move."""
        if field.kind not in ("number", "date") or self.is_key(field):
            self._redraw(draft, field)
            return
        factors = factors or [1, *self.rng.choices(_FACTORS, k=2)]
        for position, record in enumerate(records := draft[field.table]):
            if (number := field.as_number(old := field.get(record))) is not None:
                factor = self.rng.choice(factors)
                moved = number + self.rng.uniform(-4, 4) * factor if field.kind == "date" else number * factor
                if factor != 1 and (value := field.from_number(round(moved, field.places), old)) is not None:
                    records[position] = field.put(record, value)

    def _simplify(self, draft: DrawnRows, field: Field) -> None:
        if field.kind != "number" or self.is_key(field):
            self._plant(draft, field)
        else:
            numbers = [field.from_number(n) for n in self.rng.choices(_SIMPLE_NUMBERS, k=2)]
            self._set(draft, field, [number for number in numbers if number is not None])

    def _match_partner(self, draft: DrawnRows, field: Field) -> None:
        """Two columns that the SQL compares become equal."""
        if not field.partners or self.is_key(field):
            self._plant(draft, field)
            return
        partner = self.rng.choice(field.partners)
        value = self.rng.choice([v for v in field.values if v in partner.values[:50]] or field.values)
        number, like = field.as_number(value), partner.values[0]
        theirs = value if number is None or field.kind == "text" else partner.from_number(number, like)
        self._set(draft, field, [value], 0.8)
        if theirs is not None and not self.is_key(partner):
            self._set(draft, partner, [value if len(str(value)) == len(str(theirs)) else theirs], 0.8)

    def _drop(self, draft: DrawnRows, table: TableShape) -> None:
        share = self.rng.choice((0.2, 0.5, 0.8, 1))
        draft[table.name] = [record for record in draft[table.name] if self.rng.random() > share]
        draft.update(draft_of(self.repaired(draft, dropping=True)))

    def _repeat(self, draft: DrawnRows, table: TableShape) -> None:
        if records := draft[table.name]:
            times = self.rng.choice([1, 1, 2, *(n for n in self.sample.counts if n <= 30)])
            chosen = self.rng.choices(records, k=1 if times > 2 else self.rng.choice((1, len(records))))
            records += [self.copy_of(table.name, record) for record in chosen[:40] for _ in range(times)]

    def _regroup(self, draft: DrawnRows, table: TableShape) -> None:
        """Rows move to a few parents, which leaves the other parents with none."""
        keys = [key for key in table.foreign_keys if draft.get(key.parent)]
        if not keys:
            self._repeat(draft, table)
            return
        key = self.rng.choice(keys)
        parents = self.rng.choices(draft[key.parent], k=self.rng.choice((1, 2, 4)))
        for position, record in enumerate(records := draft[table.name]):
            if self.rng.random() < 0.6:
                values = values_of(self.rng.choice(parents), key.parent_columns)
                records[position] = {**record, **dict(zip(key.columns, values, strict=True))}
