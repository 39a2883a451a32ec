"""The SQL that copies a schema and rows from one DuckDB database into another."""

from collections.abc import Callable, Iterator

from pytest_birdinteract.engines.duckdb.catalog import Entry, Table
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.sql.tokens import quote_name

SOURCE = "birdi_source"
"""The name under which the database that is copied is attached."""


def schema_copy(catalog: str) -> str:
    """It brings comments and where sequences stand, and no triggers."""
    return f"COPY FROM DATABASE {SOURCE} TO {quote_name(catalog)} (SCHEMA)"


def row_copy(table: Table, condition: str = "true") -> str:
    names = ", ".join(quote_name(column.name) for column in table.columns if not column.generated)
    return (
        f"INSERT INTO {table.quoted} ({names}) SELECT {names} FROM {table.within(SOURCE)} s WHERE {condition}"
    )


def copy_rows(table: Table, run: Callable[[str], list[Row]]) -> None:
    """A row can refer only to one that an earlier statement added, so a tree is copied level by level."""
    own_keys = [key for key, parent in table.parents if parent == table.label]
    if not own_keys:
        run(row_copy(table))
        return
    ready = " AND ".join(
        "({} OR EXISTS (FROM {} p WHERE {}))".format(
            " OR ".join(f"s.{quote_name(name)} IS NULL" for name in key.columns),
            table.quoted,
            " AND ".join(
                f"p.{quote_name(theirs)} = s.{quote_name(ours)}"
                for ours, theirs in zip(key.columns, key.parent_columns, strict=True)
            ),
        )
        for key in own_keys
    )
    run("CREATE OR REPLACE TEMP TABLE birdi_done AS SELECT 0::BIGINT AS id LIMIT 0")
    level = f"SELECT rowid AS id FROM {table.within(SOURCE)} s WHERE {ready} EXCEPT FROM birdi_done"
    while run(f"CREATE OR REPLACE TEMP TABLE birdi_level AS {level}") != [(0,)]:
        run(row_copy(table, "rowid IN (FROM birdi_level)"))
        run("INSERT INTO birdi_done FROM birdi_level")


def trigger_creation(trigger: Entry, catalog: str) -> Iterator[str]:
    """Its statement names its table without the schema."""
    yield f"USE {quote_name(catalog)}.{quote_name(trigger.schema)}"
    yield trigger.sql
    yield f"USE {quote_name(catalog)}.main"
