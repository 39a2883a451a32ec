"""A live database's tables, the choice among them, and their schema text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.snapshot import NoSuchTable, matching_tables
from pytest_birdinteract.sql.tokens import quote_text

# About 15,000 tokens.
LONGEST_SCHEMA_TEXT = 60_000
# An agent in c-Interact cannot look up a column, so names are kept for as long as a model can take them.
LONGEST_LIST = 300_000

Quote = Callable[[str], str]


class Column(NamedTuple):
    """A column of a live table. Its `type` ends in NOT NULL if that holds."""

    name: str
    type: str
    comment: str


@dataclass
class Table:
    """A table or a view. `is_near` says that its name needs no schema. `keys` are clauses of its CREATE."""

    schema: str
    name: str
    is_near: bool
    is_view: bool
    comment: str
    columns: list[Column] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)

    def spelled(self, quote: Quote) -> str:
        return quote(self.name) if self.is_near else f"{quote(self.schema)}.{quote(self.name)}"


def tables_from(columns: Iterable[Row], keys: Iterable[Row] = ()) -> list[Table]:
    """A row of `columns` has a `Table`'s first five fields and then a `Column`'s.

    A row of `keys` has a schema, a table's name and a clause.
    """
    tables: dict[Row, Table] = {}
    for schema, name, is_near, is_view, comment, *column in columns:
        table = tables.setdefault(
            (schema, name), Table(schema, name, bool(is_near), bool(is_view), comment or "")
        )
        table.columns.append(Column(*(part or "" for part in column)))
    for schema, name, clause in keys:
        if (schema, name) in tables:
            tables[schema, name].keys.append(clause)
    return sorted(tables.values(), key=lambda table: (not table.is_near, table.schema, table.name))


def narrowed(tables: Sequence[Table], schemas: Sequence[str], names: Sequence[str]) -> list[Table]:
    """The tables that match both lists of patterns. An empty list matches all."""
    tables = _matching(tables, "schemas", schemas, lambda table: [table.schema])
    return _matching(tables, "tables", names, lambda table: [table.name, f"{table.schema}.{table.name}"])


def _matching(
    tables: Sequence[Table], key: str, patterns: Sequence[str], names_of: Callable[[Table], list[str]]
) -> list[Table]:
    try:
        chosen = matching_tables(patterns, dict(enumerate(map(names_of, tables))))
    except NoSuchTable as error:
        hint = suggestion(error.pattern, error.known) or f" It can read {some_of(error.known, 30) or 'none'}."
        raise UsageError(
            f"`{key}` names {error.pattern}, and the login can read nothing of that name.{hint}"
        ) from None
    return [table for position, table in enumerate(tables) if position in chosen or not patterns]


def create_statement(table: Table, quote: Quote) -> str:
    lines = [*(f"{quote(column.name)} {column.type}".strip() for column in table.columns), *table.keys]
    remark = f"-- {' '.join(table.comment.split())}\n" if table.comment.strip() else ""
    body = ",\n    ".join(lines)
    return f"{remark}CREATE {'VIEW' if table.is_view else 'TABLE'} {table.spelled(quote)} (\n    {body}\n);"


def shortened_text(tables: Sequence[Table], quote: Quote, columns_query: str) -> str | None:
    """The fullest list of the tables that is short enough. None if their CREATE statements are."""
    if sum(len(create_statement(table, quote)) + 2 for table in tables) <= LONGEST_SCHEMA_TEXT:
        return None
    lookup = columns_query.format(table=quote_text(tables[0].name))
    heading = f"-- There are {len(tables):,} tables, too many to show whole. To see one's columns: {lookup}\n"
    for text in _lists(tables, quote):
        if len(text) <= LONGEST_LIST:
            return heading + text
    shown = text[:LONGEST_LIST].splitlines()[:-1]
    return heading + "\n".join([*shown, f"-- and {len(tables) - len(shown):,} more"])


def _lists(tables: Sequence[Table], quote: Quote) -> Iterator[str]:
    yield "\n".join(
        f"{table.spelled(quote)}({', '.join(quote(column.name) for column in table.columns)})"
        for table in tables
    )
    yield "\n".join(table.spelled(quote) for table in tables)
