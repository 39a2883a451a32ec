"""The part of a database that two pieces of SQL reach: tables, real rows, and what may be altered."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import date, timedelta

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.engines.workspace import (
    ForeignKey,
    NamedRow,
    SchemaObject,
    SqlFailed,
    TableShape,
    Workspace,
)
from pytest_birdinteract.grading.recheck.fields import Field, fields_of
from pytest_birdinteract.sql.text import SqlText, keys_of, string_value, where_they_differ, words_of

ROWS_READ = 4000
_ROWS_DRAWN_FROM = 600
_FOCUS_WEIGHT = 5
_TOKENS_BACK = 30
_BEFORE_A_VALUE = ("=", "<>", "!=", "<", ">", "<=", ">=", "like", "ilike", "glob", "(", ",", "[", "when")
_BEFORE_A_DATE = ("between", "and", "date", "timestamp", "timestamptz")
_BEFORE_A_STAR = ("select", "distinct", "all", ",", ".", "returning")
_SIMPLE_CHANGE = re.compile(r"update |delete |create (or replace |materialized )?view |create table \S+ as ")
_CASE_BLIND = frozenset({"lower", "upper", "ilike", "nocase"})
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}


def definitions_reached(texts: Sequence[SqlText], objects: Sequence[SchemaObject]) -> list[SqlText]:
    """The SQL of the views, routines and triggers that the texts use, and of those that these use."""
    reached: list[SqlText] = []
    waiting, words = [each for each in objects if each.definition and each.kind != "index"], words_of(texts)
    while used := [each for each in waiting if each.word in words]:
        waiting = [each for each in waiting if each not in used]
        reached += [SqlText(each.definition, texts[0].dialect) for each in used]
        words |= words_of(reached)
    return reached


class Sample:
    """The tables that a gold and a submission reach, with parents first, and the first rows of each.

    `records` are the first of `all_records`, which is still not the whole of a very large table.
    `fields` are what the SQL names. `counts` are the small whole numbers in it, which may be numbers of rows.
    `own_limits` are the LIMITs that only one of the two has. `uses_code` says that they reach a routine or
    a trigger.
    Where a table declares no key, a column that the SQL joins on, and that the real data keeps unique,
    counts as one: a right answer may rely on it.
    """

    def __init__(
        self,
        workspace: Workspace,
        gold: Sequence[SqlText],
        submission: Sequence[SqlText],
        objects: Sequence[SchemaObject],
    ) -> None:
        self._workspace, self.gold, self._objects = workspace, gold, objects
        texts = [*gold, *submission, *definitions_reached([*gold, *submission], objects)]
        words = words_of(texts)
        self.declared = _tables_reached(workspace.tables(), words)
        if all(map(_names_its_columns, texts)):
            self.declared = [_narrowed(table, self.declared, words) for table in self.declared]
        self.all_records = {
            table.name: _with_json_parsed(workspace.records(table, ROWS_READ), words, table)
            for table in self.declared
        }
        self.records = {name: records[:_ROWS_DRAWN_FROM] for name, records in self.all_records.items()}
        self.today = date.fromisoformat(str(self._value_of("current_date")))
        self._read(submission)

    def of_the_gold(self) -> "Sample":
        """The same tables and rows, with nothing else of the submission."""
        sample = copy(self)
        sample._read(())
        return sample

    def _read(self, submission: Sequence[SqlText]) -> None:
        gold, self.submission = self.gold, submission
        others = definitions_reached([*gold, *submission], self._objects)
        self.uses_code = not all(text.only_reads for text in others)
        self._texts = texts = [*gold, *others, *submission]
        self.definitions = [text for text in texts if not text.only_reads] + others
        self._words = words_of(texts)
        self._shapes = {table.name: table for table in self.declared}
        self.fields = [field for table in self._shapes.values() for field in self._fields_in(table)]
        self._by_word: dict[str, list[Field]] = {}
        for field in self.fields:
            self._by_word.setdefault(field.word, []).append(field)
        for text in texts:
            self._join_compared_columns(text)
            self._plant_computed_constants(text)
            self._plant_constants(text, other_cases=not _CASE_BLIND.isdisjoint(words_of(gold)))
            for field in self.fields if text not in submission else ():
                field.asked, field.asked_numbers = list(field.planted), set(field.numbers)
        self.tables = _parents_first([self._with_implied_key(table) for table in self._shapes.values()])
        self._pass_constants_to_parents()
        for field in self.named(where_they_differ(gold, submission)) if submission else ():
            field.weight = _FOCUS_WEIGHT
        numbers = {token.text for text in texts for token in text.tokens if token.text.isdecimal()}
        self.counts = sorted(int(number) for number in numbers if len(number) < 4)
        limits = [_limits_in(gold), _limits_in(submission)]
        self.own_limits = sorted(limits[0] ^ limits[1])

    @property
    def only_read(self) -> set[str]:
        """The tables that the SQL surely does not write to, unless it `uses_code`."""
        written = {word for text in self._texts for word in _maybe_written(text)}
        if not {"truncate", "drop", "alter", "rule", "trigger"}.isdisjoint(keys_of(self._texts)):
            return set()
        # A write to a view goes to its tables.
        if any(each.kind == "view" and each.word in written for each in self._objects):
            return set()
        names: set[str] = set()
        for table in self.tables:
            parents = {key.parent for key in table.foreign_keys if key.parent in self._shapes}
            if table.word not in written and parents - {table.name} <= names:
                names.add(table.name)
        return names

    def named(self, words: Collection[str]) -> list[Field]:
        """The fields of these names, and those behind a view's column or a function of such a name."""
        names, before = set(words), 0
        while len(names) > before:
            before = len(names)
            names = names.union(*(text.behind(names) for text in self.definitions))
        return [field for field in self.fields if field.word in names]

    def compared_with(self, word: str) -> list[Field]:
        """The fields that the SQL compares with a name, such as a routine's argument."""
        return [
            field
            for text in self._texts
            for own, other in text.operand_pairs
            if text.words[own[-1]] == word and len(own) in (1, 3)
            for field in self.named({text.words[index] for index in other})
        ]

    def key_of(self, field: Field) -> ForeignKey | None:
        keys = self._shapes[field.table].foreign_keys
        return next((key for key in keys if field.column.name in key.columns), None)

    def _fields_in(self, table: TableShape) -> Iterator[Field]:
        is_empty = not self.records[table.name]
        for column in table.columns:
            if is_empty or column.name.lower() in self._words:
                own, *inner = fields_of(table.name, column, self.records[table.name])
                yield from (field for field in (own, *inner) if field is own or field.word in self._words)

    def _plant_constants(self, text: SqlText, *, other_cases: bool) -> None:
        uses_clock = DIALECTS[text.dialect].reads_clock(text.sql)
        for index, token in enumerate(text.tokens):
            before = text.key(index - 1)
            if token.kind == "number" and before not in ("limit", "offset", "by"):
                is_negative = before == "-" and text.key(index - 2) in (*_BEFORE_A_VALUE, *_BEFORE_A_DATE)
                for field in self._fields_near(text, index):
                    field.plant_number(-float(token.text) if is_negative else float(token.text))
                    if field.kind == "text" and before == "=" and text.words[index - 2] == field.word:
                        # SQLite compares the number as text.
                        field.plant_text(token.text)
            elif token.kind == "string" and before in (*_BEFORE_A_VALUE, *_BEFORE_A_DATE):
                for field in self._fields_near(text, index) if "$" not in token.text else ():
                    field.plant_text(string_value(token), other_cases=other_cases)
            elif token.text[0] == '"' and self._is_string(text, index):
                for field in self._fields_near(text, index):
                    field.plant_text(token.name or "", other_cases=other_cases)
            if uses_clock and token.kind in ("number", "string"):
                for field in (field for field in self.fields if field.kind == "date"):
                    span = string_value(token) if "'" in token.text else token.text
                    field.plant_text(_days_before(self.today, span))

    def _is_string(self, text: SqlText, index: int) -> bool:
        """Whether a name in double quotes stands for text, as in SQLite where no column has that name."""
        is_compared = text.key(index - 1) in ("=", "!=", "<>", "like") and text.key(index + 1) != "."
        return is_compared and not self.named(text.sources([index]))

    def _plant_computed_constants(self, text: SqlText) -> None:
        """Such as the first day of last month. Only the database knows its value."""
        for own, other in text.operand_pairs:
            fields = self.named(text.sources(other))
            names = {text.words[index] for index in own if text.tokens[index].kind != "string"}
            if len(own) < 3 or not fields or "select" in text.of(own) or names & self._by_word.keys():
                continue
            with suppress(SqlFailed):
                value = self._value_of(text.text(own))
                for field in fields if value is not None else ():
                    field.plant_text(str(value))

    def _value_of(self, expression: str) -> object:
        with self._workspace.undone():
            return next((row[0] for row in self._workspace.run([f"SELECT {expression}"]).rows or ()), None)

    def _fields_near(self, text: SqlText, index: int) -> list[Field]:
        for own, other in text.operand_pairs:
            if index in own and len(own) < 5 and (found := self.named(text.sources(other))):
                return found
        for position in range(index - 1, max(index - _TOKENS_BACK, -1), -1):
            if text.words[position] and (found := self.named(text.sources([position]))):
                return found
        return []

    def _join_compared_columns(self, text: SqlText) -> None:
        pairs = [(each.left[-1], each.right[-1]) for each in text.comparisons]
        for index, key in enumerate(text.keys[:-5]):
            if key == "using":
                pairs.append((index + 2, index + 2))
            elif key == "in" and text.keys[index + 2] == "select":
                pairs.append(
                    (index - 1 - (text.key(index - 1) == "not"), text.operand_after(index + 2).stop - 1)
                )
        for left, right in pairs:
            for one in self._fields_at(text, left):
                for other in self._fields_at(text, right):
                    if one is not other and one.kind == other.kind and other not in one.partners:
                        one.partners.append(other)
                        other.partners.append(one)
                        if text.key(left + 1) not in ("<", ">", "<=", ">=", "between"):
                            _ = self._imply_foreign_key(one, other) or self._imply_foreign_key(other, one)

    def _fields_at(self, text: SqlText, index: int) -> list[Field]:
        """The fields that a name can mean, given the table or the alias before it."""
        fields = self._by_word.get(text.words[index], [])
        if text.key(index - 1) != ".":
            return fields
        alias = text.words[index - 2]
        places = (n for n, word in enumerate(text.words) if word == alias and text.key(n + 1) != ".")
        tables = {alias, *(text.words[n - 1 - (text.key(n - 1) == "as")] for n in places)}
        return [field for field in fields if self._shapes[field.table].word in tables] or fields

    def _imply_foreign_key(self, child: Field, parent: Field) -> bool:
        if child.path or parent.path or parent.kind not in ("number", "text") or self.key_of(child):
            return False
        theirs, ours = self._shapes[parent.table], self._shapes[child.table]
        key = (parent.column.name,)
        is_key = key in theirs.unique or (not theirs.unique and self._is_unique(theirs, key[0]))
        known = set(parent.values)
        if not is_key or self.key_of(parent) or 2 * sum(v in known for v in child.values) < len(child.values):
            return False
        if self._is_unique(ours, child.column.name) and len(child.values) > len(known):
            return False
        self._shapes[parent.table] = replace(theirs, unique=tuple(dict.fromkeys((*theirs.unique, key))))
        ours, added = self._shapes[child.table], ForeignKey((child.column.name,), parent.table, key)
        self._shapes[child.table] = replace(ours, foreign_keys=(*ours.foreign_keys, added))
        return True

    def _with_implied_key(self, table: TableShape) -> TableShape:
        first = table.columns[0].name
        if table.unique or not first.lower().endswith("id") or not self._is_unique(table, first):
            return table
        return replace(table, unique=((first,),))

    def _is_unique(self, table: TableShape, column: str) -> bool:
        values = [repr(record[column]) for record in self.records[table.name]]
        return len(set(values)) == len(values) > 1

    def _pass_constants_to_parents(self) -> None:
        for field in self.fields:
            if key := self.key_of(field):
                name = key.parent_columns[key.columns.index(field.column.name)]
                for parent in (f for f in self.fields if (f.table, f.column.name) == (key.parent, name)):
                    parent.planted += [value for value in field.planted if value not in parent.planted]
                    parent.asked += field.asked
                if key.parent not in self._shapes:
                    if field.planted and not self.records[field.table]:
                        # Of the values that can be made up, only the SQL's own may have a parent.
                        field.values = list(field.planted)
                    field.parentless = [value for value in field.planted if value not in field.values]
                    field.planted = [value for value in field.planted if value in field.values]


def _tables_reached(tables: Sequence[TableShape], words: Collection[str]) -> list[TableShape]:
    """The named tables, and those that must be replaced with them.

    Another parent keeps its real rows. A child matters to a DELETE, which it may refuse or follow.
    """
    parents = {table.name: {key.parent for key in table.foreign_keys} for table in tables}
    named = {table.name for table in tables if table.word in words}
    above, below = set(named), set(named)
    for _ in tables:
        above |= {parent for name in above for parent in parents.get(name, ())}
        below |= {name for name in parents if parents[name] & below}
    if "delete" in words or "truncate" in words:
        named |= {name for name in parents if parents[name] & named}
        for _ in tables:
            above |= {parent for name in named | above for parent in parents.get(name, ())}
    return [table for table in tables if table.name in named | (above & below)]


def _maybe_written(text: SqlText) -> Iterator[str]:
    for n, word in enumerate(text.words):
        is_source = text.key(n - 1) in ("from", "join", "using", ",") and text.key(n - 2) != "delete"
        if not (is_source or text.key(n + 1) == "."):
            yield word


def _limits_in(texts: Sequence[SqlText]) -> set[int]:
    after = (
        text.key(n + 1) for text in texts for n, key in enumerate(text.keys) if key in ("limit", "first")
    )
    return {int(key) for key in after if key.isdecimal() and len(key) < 5}


def _names_its_columns(text: SqlText) -> bool:
    stars = (n for n, key in enumerate(text.keys) if key == "*")
    is_starred = any(text.key(n - 1) in _BEFORE_A_STAR and not _reads_a_cte(text, n) for n in stars)
    is_simple = bool(_SIMPLE_CHANGE.match(" ".join(text.keys[:6]))) and ";" not in text.keys[:-1]
    takes_rows = not {"natural", "table", "columns"}.isdisjoint(text.keys[2 * is_simple :])
    return (text.only_reads or is_simple) and not is_starred and not takes_rows


def _reads_a_cte(text: SqlText, star: int) -> bool:
    """Whether a star stands for the columns of one CTE, which names them itself."""
    is_qualified = text.key(star - 1) == "."
    at = star - 2 if is_qualified else text.run_until(lambda n: text.keys[n] == "from", star) + 1
    is_alone = is_qualified or text.key(at + 1) in (")", "where", "order", "group", ";", "")
    names = (text.key(n) for n in range(star) if text.of(range(n + 1, n + 3)) == ("as", "("))
    return is_alone and text.key(at) in names


def _narrowed(table: TableShape, tables: Sequence[TableShape], words: Collection[str]) -> TableShape:
    """Without the columns that a copy can leave empty, since loading them takes most of its time."""
    keys = [
        *table.unique,
        *(key.columns for key in table.foreign_keys),
        *(key.parent_columns for each in tables for key in each.foreign_keys if key.parent == table.name),
    ]
    needed = {table.columns[0].name, *(name for key in keys for name in key)}
    kept = (c for c in table.columns if c.name in needed or not c.nullable or c.name.lower() in words)
    return replace(table, columns=tuple(kept))


def _parents_first(tables: Sequence[TableShape]) -> list[TableShape]:
    ordered: list[TableShape] = []
    waiting = list(tables)
    while waiting:
        names = {table.name for table in waiting}
        ready = (t for t in waiting if all(k.parent not in names - {t.name} for k in t.foreign_keys))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


def _with_json_parsed(records: list[NamedRow], words: Collection[str], table: TableShape) -> list[NamedRow]:
    """JSON that is kept as text becomes objects and lists, in the columns that the SQL names."""
    for name in (column.name for column in table.columns if column.name.lower() in words):
        values = [record[name] for record in records]
        if all(
            value is None or (isinstance(value, str) and value.startswith(("{", "["))) for value in values
        ):
            try:
                parsed = [value and json.loads(value) for value in values]
            except ValueError:
                continue
            records = [{**record, name: value} for record, value in zip(records, parsed, strict=True)]
    return records


def _days_before(today: date, span: str) -> str:
    """The day that a constant such as 30 or '-6 months' counts back to."""
    number, _, unit = span.strip("+- ").partition(" ")
    days = int(number) * _DAYS_IN.get(unit.lower().rstrip("s"), 1) if number.isdecimal() else 0
    return (today - timedelta(min(days, 40_000))).isoformat()
