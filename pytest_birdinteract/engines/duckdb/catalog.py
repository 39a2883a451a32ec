"""What a DuckDB database holds, read from its catalog. The other modules work from this one reading."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.sql.tokens import quote_name

Read = Callable[[str], SqlResult]


class Attribute(NamedTuple):
    """A column. `default` is also a generated column's expression."""

    name: str
    type: str
    nullable: bool
    default: str | None
    generated: bool
    comment: str | None


class Constraint(NamedTuple):
    """A key or a check. `parent` is a foreign key's table, which DuckDB wants in the same schema."""

    kind: str
    text: str
    condition: str | None
    columns: list[str]
    parent: str | None
    parent_columns: list[str]


class Entry(NamedTuple):
    """An index, a trigger, a macro, a sequence, a type or a schema. `detail` depends on the kind."""

    kind: str
    schema: str
    name: str
    table: str
    sql: str
    comment: str | None
    detail: list[str]


@dataclass
class Table:
    """A table or a view."""

    kind: str
    catalog: str
    schema: str
    name: str
    sql: str
    comment: str | None
    columns: list[Attribute] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    @property
    def label(self) -> str:
        return label_of(self.schema, self.name)

    @property
    def quoted(self) -> str:
        """The name for SQL. It has the catalog's too, since a schema may be called the same."""
        return self.within(self.catalog)

    @property
    def comments(self) -> dict[str, str]:
        return {column.name: column.comment for column in self.columns if column.comment}

    @property
    def parents(self) -> list[tuple[Constraint, str]]:
        """Each foreign key, with its parent's label."""
        return [(key, label_of(self.schema, key.parent)) for key in self.constraints if key.parent]

    def within(self, catalog: str) -> str:
        return ".".join(map(quote_name, (catalog, self.schema, self.name)))


@dataclass(frozen=True)
class Schema:
    """Everything in one database but its rows and its temporary objects."""

    relations: Sequence[Table]
    entries: Sequence[Entry]

    @property
    def tables(self) -> list[Table]:
        return [each for each in self.relations if each.kind == "table"]

    def entries_of(self, *kinds: str) -> list[Entry]:
        return [each for each in self.entries if each.kind in kinds]


# SQL may have defined a macro with the name of any function, so those in `system` are asked for.
_OURS = "database_name = system.main.current_database()"
_RELATIONS = f"""
    SELECT 'table', database_name, schema_name, table_name, sql, comment
        FROM system.main.duckdb_tables() WHERE {_OURS}
    UNION ALL SELECT 'view', database_name, schema_name, view_name, sql, comment
        FROM system.main.duckdb_views() WHERE {_OURS} AND NOT internal
    ORDER BY 1, 3, 4"""
_COLUMNS = f"""
    SELECT schema_name, table_name, column_name, data_type, is_nullable, column_default, is_generated, comment
    FROM system.main.duckdb_columns() WHERE {_OURS} AND column_name NOTNULL ORDER BY column_index"""
_CONSTRAINTS = f"""
    SELECT schema_name, table_name, constraint_type, constraint_text, expression, constraint_column_names,
        referenced_table, referenced_column_names
    FROM system.main.duckdb_constraints() WHERE {_OURS} AND constraint_type <> 'NOT NULL'"""
_ENTRIES = f"""
    SELECT 'schema', schema_name, schema_name, '', 'CREATE SCHEMA ' || schema_name || ';', comment, []
        FROM system.main.duckdb_schemas() WHERE {_OURS} AND schema_name <> 'main'
    UNION ALL SELECT 'type', schema_name, type_name, '', logical_type, comment, coalesce(labels, [])
        FROM system.main.duckdb_types() WHERE {_OURS} AND NOT internal
    UNION ALL SELECT 'sequence', schema_name, sequence_name, '', sql, comment,
            [increment_by, min_value, max_value, cycle::INT]::TEXT[]
        FROM system.main.duckdb_sequences() WHERE {_OURS}
    UNION ALL SELECT 'index', schema_name, index_name, table_name, sql, comment, [is_unique::TEXT]
        FROM system.main.duckdb_indexes() WHERE {_OURS}
    UNION ALL SELECT 'trigger', schema_name, trigger_name, table_name, sql, comment, [event_manipulation]
        FROM system.main.duckdb_triggers() WHERE {_OURS}
    ORDER BY ALL"""
# No catalog has a macro's defaults. The error for a wrong call does, and a plan holds it without raising it.
_MACROS = f"""
    SELECT function_type, schema_name, function_name, macro_definition, comment, parameters, parameter_types,
        system.main.json_extract_string(system.main.json_serialize_plan(system.main.printf(
            '%s "%s"."%s"."%s"(birdi_none := 1)',
            CASE function_type WHEN 'macro' THEN 'SELECT' ELSE 'FROM' END,
            system.main.replace(database_name, '"', '""'), system.main.replace(schema_name, '"', '""'),
            system.main.replace(function_name, '"', '""')
        )), 'error_message')
    FROM system.main.duckdb_functions() WHERE {_OURS} AND NOT internal ORDER BY ALL"""


def read_schema(read: Read, *, entries: bool = True) -> Schema:
    """Listing the macros among the `entries` takes longer than all the rest."""

    def rows(sql: str) -> list[Row]:
        return read(sql).rows or []

    relations = {row[2:4]: Table(*row) for row in rows(_RELATIONS)}
    for row in (row for row in rows(_COLUMNS) if row[:2] in relations):
        relations[row[:2]].columns.append(Attribute(*row[2:]))
    for row in rows(_CONSTRAINTS):
        relations[row[:2]].constraints.append(Constraint(*row[2:]))
    found = [*map(Entry._make, rows(_ENTRIES)), *map(_macro, rows(_MACROS))] if entries else []
    return Schema(list(relations.values()), found)


def _macro(row: Row) -> Entry:
    """Its `detail` has each parameter as it was declared, such as `places INTEGER := 2`."""
    kind, schema, name, sql, comment, names, types, overloads = row
    declared = [" ".join(filter(None, pair)) for pair in zip(names, types, strict=True)]
    pattern = ", ".join(rf"({re.escape(each)}(?: := (?:(?!\n\t).)+?)?)" for each in declared)
    found = re.search(rf"\({pattern}\)(?=\n\t|\Z)", overloads or "", re.DOTALL)
    return Entry(kind, schema, name, "", sql, comment, list(found.groups()) if found else declared)


def label_of(schema: str, name: str) -> str:
    """The name that people know, in lower case, which is one and the same to DuckDB."""
    return (name if schema == "main" else f"{schema}.{name}").lower()


def parents_first(tables: Iterable[Table]) -> list[Table]:
    by_label = {table.label: table for table in tables}
    graph = {label: [p for _, p in table.parents if p != label] for label, table in by_label.items()}
    return [by_label[label] for label in TopologicalSorter(graph).static_order() if label in by_label]
