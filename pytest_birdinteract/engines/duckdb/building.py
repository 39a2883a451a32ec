"""Builds a DuckDB file from SQL dumps."""

import re
from collections.abc import Iterator

from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.duckdb.opening import Stored, open_to_build
from pytest_birdinteract.engines.duckdb.process import Failed, Process
from pytest_birdinteract.engines.dump_files import (
    Dump,
    Loading,
    Refused,
    load_in_any_order,
    read_dumps,
    split_statements,
    without_transactions,
)

# What is not closed takes the rest of the text.
_TO_SEMICOLON = re.compile(
    r"""(?:[eE]'(?:[^'\\]++|\\.?|'')*+'?|\w[\w$]*+|[^;'"$/\w-]++|'[^']*'?|"[^"]*"?
    |(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)|--[^\n]*|/\*.*?(?:\*/|\Z)|[^;])*+;?""",
    re.DOTALL | re.VERBOSE,
)
# Each of these may be for want of another file's tables or rows.
_MAY_WAIT = ("CatalogException", "ConstraintException")


def build_file(process: Process, database: Database, target: Stored) -> None:
    def execute(statement: str) -> None:
        try:
            process.ask("run", statement, 0, None)
        except Failed as error:
            if error.is_storage_fault:
                raise
            raise Refused(str(error).partition("\n")[0], may_wait=error.kind in _MAY_WAIT) from None

    open_to_build(process, target, durable=False)
    load_in_any_order([Loading(dump, _statements(dump), execute) for dump in read_dumps(database)])
    process.rows("CHECKPOINT")


def _statements(dump: Dump) -> Iterator[tuple[int, str]]:
    return without_transactions(dump, split_statements(dump, _TO_SEMICOLON))
