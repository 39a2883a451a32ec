"""A DuckDB schema in the terms of a `Workspace`."""

from collections.abc import Iterator

from pytest_birdinteract.engines.duckdb.catalog import Attribute, Entry, Schema, Table, label_of
from pytest_birdinteract.engines.duckdb.survey import index_keys
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.workspace import ANY_TYPE, Column, ForeignKey, SchemaObject, TableShape
from pytest_birdinteract.sql.text import string_value
from pytest_birdinteract.sql.tokens import code_tokens, quote_name


def sql_name(table: Table) -> str:
    """As short as DuckDB allows, since findings show it."""
    if table.schema.lower() == table.catalog.lower():
        return table.quoted.lower()
    return _name(table.schema, table.name)


def shapes_in(schema: Schema) -> list[TableShape]:
    tables = {table.label: table for table in schema.tables}
    return [_shape(table, tables, schema.entries_of("index")) for table in tables.values()]


def objects_in(schema: Schema) -> list[SchemaObject]:
    found = []
    for each in schema.relations:
        if each.kind == "view":
            found.append(SchemaObject("view", sql_name(each), each.name.lower(), each.sql))
        else:
            numbered = tuple(c.name for c in each.columns if (c.default or "").startswith("nextval"))
            definition = each.sql if any(column.generated for column in each.columns) else ""
            found.append(SchemaObject("table", sql_name(each), each.name.lower(), definition, numbered))
    return [*found, *map(_object, schema.entries)]


def outline_of(schema: Schema) -> set[Row]:
    facts: set[Row] = {(each.kind, each.schema.lower(), each.name.lower()) for each in schema.entries}
    for each in schema.relations:
        facts |= {(each.kind, each.label, c.name.lower(), *c[1:5]) for c in each.columns}
        facts |= {(each.label, constraint.text.lower()) for constraint in each.constraints}
    return facts


def _name(schema: str, name: str) -> str:
    return ".".join(quote_name(part.lower()) for part in (schema, name)[schema == "main" :])


def _object(entry: Entry) -> SchemaObject:
    name, word = _name(entry.schema, entry.name), (entry.table or entry.name).lower()
    if entry.kind == "index":
        return SchemaObject("index", name, word, entry.sql, (*index_keys(entry), *entry.detail, "false"))
    if entry.kind == "trigger":
        return SchemaObject("trigger", name, word, entry.sql)
    if entry.kind.endswith("macro"):
        arguments = tuple(f"{each.lower().partition(' ')[0]} {ANY_TYPE}" for each in entry.detail)
        optional = sum(" := " in each for each in entry.detail)
        definition = f"({', '.join(entry.detail)}) AS {entry.sql}"
        return SchemaObject("function", name, word, definition, arguments, optional, entry.kind == "macro")
    return SchemaObject("other", name, word, "")


def _shape(table: Table, tables: dict[str, Table], indexes: list[Entry]) -> TableShape:
    columns = tuple(_column(each) for each in table.columns if not each.generated)
    keys = [each.columns for each in table.constraints if each.kind in ("PRIMARY KEY", "UNIQUE")]
    keys += [
        index_keys(index)
        for index in indexes
        if index.detail == ["true"] and label_of(index.schema, index.table) == table.label
    ]
    unique = tuple(dict.fromkeys(key for names in keys if all(key := _spelled(table, names))))
    return TableShape(sql_name(table), table.name.lower(), columns, unique, tuple(_foreign(table, tables)))


def _foreign(table: Table, tables: dict[str, Table]) -> Iterator[ForeignKey]:
    for key, label in table.parents:
        if parent := tables.get(label):
            own, theirs = _spelled(table, key.columns), _spelled(parent, key.parent_columns)
            yield ForeignKey(own, sql_name(parent), theirs)


def _spelled(table: Table, names: list[str]) -> tuple[str, ...]:
    """As the table spells them. What is no stored column's name becomes empty."""
    known = {column.name.lower(): column.name for column in table.columns if not column.generated}
    return tuple(known.get(name.lower(), "") for name in names)


def _column(column: Attribute) -> Column:
    if column.type.startswith("ENUM(") and column.type.endswith(")"):
        tokens = code_tokens(column.type, "duckdb")
        return Column(column.name, "enum", column.nullable, tuple(string_value(t) for t in tokens[2:-1:2]))
    name = column.type.lower()
    return Column(column.name, "double precision" if name == "double" else name, column.nullable)
