"""Makes up the calls and writes that try out a gold's routines, triggers and constraints."""

from collections.abc import Sequence
from typing import Any

from pytest_birdinteract.engines.workspace import (
    ANY_TYPE,
    Data,
    SchemaObject,
    TableShape,
    literal,
)
from pytest_birdinteract.grading.comparer.effects import Uses
from pytest_birdinteract.grading.recheck.altering import Alterer
from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.sql.text import SqlText, string_value
from pytest_birdinteract.sql.tokens import quote_name

_CALLS = 6
_ANY_NUMBERS = (0, 0.25, 0.5, 1, 1, 1, 1, 1, 2, 7, 10, 50, 100, 100, 1000)
_WRITES = 8
_USUAL_TYPES = ("double precision", "double precision", "integer", "text", "text", "date")
_MAKES_A_RULE = frozenset({"trigger", "rule", "check", "unique", "constraint", "references", "stored"})


def _columns_set(texts: Sequence[SqlText], change: tuple[str, str]) -> set[str]:
    """The columns of `ALTER COLUMN name` that these two words follow."""
    return {
        text.words[n - 1]
        for text in texts
        for n in range(len(text.keys))
        if text.of(range(n, n + 2)) == change and text.key(n - 2) in ("alter", "column")
    }


class UseMaker:
    """The seeded source of the calls and writes that try out what a gold has made."""

    def __init__(self, alterer: Alterer, gold: Sequence[SqlText], routines: Sequence[SchemaObject]) -> None:
        self._alterer = alterer
        self._rng = alterer.rng
        self._gold = gold
        self._routines = routines
        keys = {key for text in gold for key in text.keys}
        self._writes = not _MAKES_A_RULE.isdisjoint(keys) or any(
            _columns_set(gold, change) for change in (("set", "not"), ("drop", "not"))
        )
        self._defaulted = _columns_set(gold, ("set", "default"))
        # A default that the request did not ask for is no difference, and only an INSERT would show one.
        self._inserts = not {"trigger", "rule"}.isdisjoint(keys) or "default" not in keys
        tokens = [token for text in gold for token in text.tokens]
        numbers = [float(token.text) for token in tokens if token.kind == "number"]
        self._numbers = [number + step for number in numbers for step in (0, 0, -1, 1) if number + step >= 0]
        self._numbers += [number * factor for number in numbers for factor in (0.95, 1.02)]
        self._texts = [
            string_value(text.tokens[n])
            for text in gold
            for n, token in enumerate(text.tokens)
            if token.kind == "string" and text.key(n - 1) in ("=", "when", "(", ",")
        ]
        self._targets = {
            text.words[n + 1] for text in gold for n, k in enumerate(text.keys[:-1]) if k in ("on", "table")
        }

    def uses(self, data: Data) -> Uses:
        calls = [self._call(routine, data) for routine in self._routines for _ in range(_CALLS)]
        tables = [table for table in self._alterer.sample.tables if data.get(table.name)]
        tables = [table for table in tables if table.word in self._targets] or tables
        writes = [
            self._write(self._rng.choice(tables), data)
            for _ in range(_WRITES * (self._writes and bool(tables)))
        ]
        writes += [
            f"UPDATE {table.name} SET {quote_name(column.name)} = DEFAULT"
            for table in tables
            for column in table.columns
            if column.name.lower() in self._defaulted
        ]
        return Uses(list(dict.fromkeys(calls)), list(dict.fromkeys(writes)))

    def _call(self, routine: SchemaObject, data: Data) -> str:
        left_out = self._rng.randint(0, routine.optional)
        given = routine.parts[: len(routine.parts) - left_out]
        call = f"{routine.name}({', '.join(self._argument(part, data) for part in given)})"
        if routine.kind == "procedure":
            return f"CALL {call}"
        return f"SELECT {call} AS value" if routine.is_scalar else f"SELECT * FROM {call}"

    def _argument(self, argument: str, data: Data) -> str:
        """As text of no type, since the two sides may rightly declare different ones."""
        name, _, type_name = argument.partition(" ")
        if type_name == ANY_TYPE:
            # A call with types that do not suit the gold fails, and so decides nothing.
            type_name = self._rng.choice(_USUAL_TYPES)
            return f"CAST({self._argument(f'{name} {type_name}', data)} AS {type_name})"
        if self._expects_null(name) and self._rng.random() < 0.1:
            return "NULL"
        is_whole = type_name in ("integer", "bigint", "smallint")
        kind = "number" if is_whole or type_name in ("numeric", "real", "double precision") else "text"
        kind = "date" if type_name.startswith(("date", "timestamp")) else kind
        fields = [
            f
            for f in self._alterer.sample.fields
            if f.values
            and (f.column.type.startswith(type_name) or (f.kind == kind and "json" not in type_name))
        ]
        named = [f for f in fields if f.word in name or name.partition("_")[2] in (f.word, f.word[:-3])]
        named = [
            f for f in self._alterer.sample.compared_with(name) if f in fields or f.column.labels
        ] or named
        fields += named
        values: list[Any] = [] if type_name != "boolean" else [True, False]
        if fields and not values and (named or self._rng.random() < 0.6):
            chosen = self._rng.choice(named if named and self._rng.random() < 0.9 else fields)
            held = [chosen.get(record) for record in data[chosen.table][:50]]
            values = [
                v for v in (chosen.planted if self._rng.random() < 0.2 else []) or held if v is not None
            ]
        if kind == "number":
            if (limits := self._limits_of(name)) and self._rng.random() < 0.5:
                values = [max(limit + step, min(limit, 0)) for limit in limits for step in (-1, 0, 1, 1)]
            values = [round(float(v)) if is_whole else v for v in values or [*self._numbers, *_ANY_NUMBERS]]
        if not values:
            texts = self._texts if type_name in ("text", "character varying") else []
            values = {"date": ["2024-01-15", "2025-06-01"], "text": ["a", *texts]}[kind]
        value = self._rng.choice(values)
        return literal(str(value) if kind == "number" else value, type_name)

    def _expects_null(self, argument: str) -> bool:
        """Whether the gold provides for it. If not, nothing says what NULL should give."""
        return bool(argument) and any(
            text.of(range(n + 1, n + 3)) == ("is", "null") or text.key(n - 2) == "coalesce"
            for text in self._gold
            for n, word in enumerate(text.words)
            if word == argument
        )

    def _limits_of(self, argument: str) -> list[float]:
        """The numbers that the gold compares it with."""
        return [
            number
            for text in self._gold
            for own, other in text.operand_pairs
            if text.of(own) == (argument,) and (number := text.number(other)) is not None
        ]

    def _write(self, table: TableShape, data: Data) -> str:
        record = self._rng.choice(data[table.name])
        types = {column.name: column.type for column in table.columns}
        fields = [f for f in self._alterer.sample.fields if f.table == table.name and f.values]
        fields = [field for field in fields if not self._alterer.is_key(field)]
        changed, touched = record, self._some_of(fields)
        for each in touched:
            value = None if self._rng.random() < 0.15 else self._alterer.value_for(each, each.get(record))
            changed = each.put(changed, value) if value is not None or each.nullable else changed
        key = table.unique[0] if table.unique else (table.columns[0].name,)
        where = " AND ".join(f"{quote_name(name)} = {literal(record[name], types[name])}" for name in key)
        action = self._rng.random()
        if action < 0.1:
            return f"DELETE FROM {table.name} WHERE {where}"
        if self._inserts and (action < 0.45 or not touched):
            new = self._alterer.copy_of(table.name, changed)
            values = ", ".join(literal(new[name], types[name]) for name in types)
            return f"INSERT INTO {table.name} ({', '.join(map(quote_name, types))}) VALUES ({values})"
        names = dict.fromkeys(each.column.name for each in touched) or [table.columns[-1].name]
        setting = ", ".join(f"{quote_name(name)} = {literal(changed[name], types[name])}" for name in names)
        return f"UPDATE {table.name} SET {setting} WHERE {where}"

    def _some_of(self, fields: Sequence[Field]) -> list[Field]:
        count = self._rng.choice((1, 1, 2, 3))
        return self._rng.choices(fields, [field.weight for field in fields], k=count) if fields else []
