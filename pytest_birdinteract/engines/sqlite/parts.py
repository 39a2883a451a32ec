"""The parts of a SQLite database's schema. Pragmas give most, and the CREATE statements the rest."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from pytest_birdinteract.engines.interface import Row, SqlSession
from pytest_birdinteract.engines.parts import SERIAL, Part, as_part, plain_default
from pytest_birdinteract.engines.sqlite.answers import SCHEMA
from pytest_birdinteract.engines.sqlite.session import SqliteSession
from pytest_birdinteract.engines.survey import Survey, read_rows
from pytest_birdinteract.sql.tokens import Token, call_arguments, closing_of, code_tokens, key_at, quote_name

_EVENTS = ("insert", "update", "delete")
_TABLE_OPTIONS = ("autoincrement", "strict", "without", "conflict", "virtual", "deferred")


def parts_of(session: SqlSession, survey: Survey) -> Iterator[Part]:
    assert isinstance(session, SqliteSession)
    yield from session.remembered(SCHEMA, "parts", lambda: tuple(_schema_parts(session, survey)))
    for each in survey.definitions:
        if each.kind == "setting":
            yield as_part(each)
        elif each.kind == "sequence":
            counters = read_rows(session, "SELECT lower(name), seq FROM main.sqlite_sequence WHERE seq")
            yield from (Part("counter", table, "", f"{table} {last}") for table, last in counters)


def _schema_parts(session: SqlSession, survey: Survey) -> Iterator[Part]:
    indexes = {each.name: each.text for each in survey.definitions if each.kind == "index"}
    for each in survey.definitions:
        name, tokens = each.name.lower(), code_tokens(each.text, "sqlite")
        if each.kind == "view" or (each.kind == "table" and key_at(tokens, 1) == "virtual"):
            yield Part(each.kind, name, name, "", _plain(tokens))
        elif each.kind == "trigger":
            yield _trigger(name, tokens)
        elif each.kind == "table":
            yield from _Table(session, name, tokens).parts(indexes)


def _trigger(name: str, tokens: Sequence[Token]) -> Part:
    keys = [token.key for token in tokens]
    event, on = next(at for at, key in enumerate(keys) if key in _EVENTS), keys.index("on")
    table = tokens[on + (3 if key_at(tokens, on + 2) == "." else 1)]
    return Part("trigger", name, _word(table), keys[event], _plain(tokens[3:]))


class _Table:
    """The reader of one table's parts. `tokens` are those of its CREATE statement."""

    def __init__(self, session: SqlSession, name: str, tokens: Sequence[Token]) -> None:
        self._session = session
        self._name = name
        self._tokens = tokens
        self._columns = self._pragma("table_xinfo", name)
        self._names = {row[1].lower() for row in self._columns}

    def parts(self, indexes: dict[str, str]) -> Iterator[Part]:
        """`indexes` has each CREATE INDEX statement by name."""
        options = " ".join(option for option in _TABLE_OPTIONS if any(t.key == option for t in self._tokens))
        yield Part("table", self._name, self._name, "", options)
        yield from (*self._column_parts(), *self._foreign_keys(), *self._checks())
        for _, name, unique, origin, _ in self._pragma("index_list", self._name):
            if origin != "pk":
                yield self._index(name, unique, code_tokens(indexes.get(name, ""), "sqlite"))

    def _column_parts(self) -> Iterator[Part]:
        key = sorted(row[1].lower() for row in self._columns if row[5])
        if key:
            yield Part("constraint", "", self._name, f"primary key {key}")
        collations = {
            _word(item[0]): _word(second)
            for item in _bracketed(self._tokens)[0]
            for first, second in pairwise(item)
            if first.key == "collate"
        }
        for _, written, type_name, not_null, default, in_key, hidden in self._columns:
            name, type_name = written.lower(), type_name.lower().replace(" ", "")
            is_serial = key == [name] and type_name == "integer"
            filled = "generated" if hidden else SERIAL if is_serial else plain_default(default)
            role = f"{name} {bool(not_null or in_key)} {collations.get(name, 'binary')} {filled}"
            yield Part("column", name, self._name, role, type_name)

    def _foreign_keys(self) -> Iterator[Part]:
        keys: dict[int, list[Row]] = {}
        for number, position, parent, column, target, *actions in self._pragma(
            "foreign_key_list", self._name
        ):
            own_key = {row[5] - 1: row[1] for row in self._pragma("table_info", parent)}
            keys.setdefault(number, []).append((column, parent, target or own_key.get(position), *actions))
        return (
            Part("constraint", "", self._name, str(sorted(key, key=str)).lower()) for key in keys.values()
        )

    def _checks(self) -> Iterator[Part]:
        tokens = self._tokens
        for at, token in enumerate(tokens):
            if token.key == "check" and (closing := closing_of(tokens, at + 1)):
                name = _word(tokens[at - 1]) if key_at(tokens, at - 2) == "constraint" else ""
                condition = tokens[at + 2 : closing]
                for column in self._names.intersection(map(_word, condition)) or [""]:
                    yield Part("check", name, self._name, column, _plain(condition, self._names))

    def _index(self, name: str, unique: int, tokens: Sequence[Token]) -> Part:
        items, end = _bracketed(tokens)
        keys = [
            f"{(column or _plain(items[at], self._names)).lower()} {descending} {collation.lower()}"
            for at, _, column, descending, collation, is_key in self._pragma("index_xinfo", name)
            if is_key
        ]
        condition = _plain(tokens[end + 2 :], self._names)
        role = f"{unique} {sorted(keys) if unique else keys}"
        kind = "partial index" if condition else "index"
        return Part(kind, name.lower() if tokens else "", self._name, role, condition)

    def _pragma(self, pragma: str, name: str) -> list[Row]:
        return read_rows(self._session, f"PRAGMA main.{pragma}({quote_name(name)})")


def _bracketed(tokens: Sequence[Token]) -> tuple[list[Sequence[Token]], int]:
    """The items in the first pair of brackets, and where it closes."""
    opening = next((at for at, token in enumerate(tokens) if token.key == "("), None)
    return (opening and call_arguments(tokens, opening)) or ([], len(tokens))


def _word(token: Token) -> str:
    return (token.name or token.text.strip("'")).lower()


def _plain(tokens: Sequence[Token], columns: Collection[str] = ()) -> str:
    """The SQL with one spelling of its spaces, its letter case and the names of these columns."""
    pieces, is_open = [], False
    for token in tokens:
        is_column = token.name and _word(token) in columns
        pieces += [
            " " * (is_open and token.kind != "symbol"),
            quote_name(_word(token)) if is_column else token.key,
        ]
        is_open = token.kind != "symbol"
    return "".join(pieces)
