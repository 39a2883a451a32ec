"""Queries that are too small to be worth a thread of their own.

Other SQL gets a thread that can be abandoned, since some work in SQLite ignores an interruption. A small
query cannot ask for such work: its steps, values, rows and file are all limited, and its functions take
time in proportion to their arguments. A step may still read the whole file, so the thread that watches the
memory interrupts a slow query. One that meets a limit gives no result here, and runs as any other.

No Python code runs inside SQLite meanwhile, not even an authorizer, because `sqlite3` would swallow a Ctrl-C
that arrived there. So the text is checked for each name that an authorizer would have to see.
"""

import re
import sqlite3
from contextlib import closing
from functools import cache

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.running import MEGABYTE, failure
from pytest_birdinteract.engines.sqlite.clock import CLOCK_FUNCTIONS
from pytest_birdinteract.engines.sqlite.memory import MEMORY, TURNS

LONGEST_SECONDS = 0.05
_LONGEST_SQL = 2000
# Nothing can stop the preparing of a query, and each WITH or subquery can multiply that work.
_MOST_SELECTS = 4
_LARGEST_VALUE = 8000
_MOST_OPCODES = 2000
# Their text, at four bytes a character, stays below `LARGEST_KEPT_RESULT`.
_MOST_CELLS = 2500
# About a millisecond, which is all that is lost on a query that needs more.
_MOST_STEPS = 20_000
# Counting a table's rows is one step.
_LARGEST_FILE = 64 * MEGABYTE
_LINEAR_FUNCTIONS = CLOCK_FUNCTIONS | frozenset(
    """abs avg coalesce count dense_rank group_concat ifnull iif lag lead length lower max min nullif rank
    round row_number substr substring sum total typeof upper""".split()  # noqa: SIM905
)
_START = re.compile(r"[ \t\r\n]*select\b")
_NAME = re.compile(r"[a-z_][a-z0-9_]*")
# A view, a generated column or a virtual table runs code that the query's text does not show.
_HIDES_CODE = re.compile(r"\b(?:as|using)\b", re.IGNORECASE)
_DEFINITIONS = "SELECT sql FROM sqlite_master WHERE type IN ('table', 'view')"


def looks_small(sql: str, *, clock_is_pinned: bool) -> bool:
    if len(sql) > _LONGEST_SQL or not _START.match(lowered := sql.lower()):
        return False
    # The arrows are functions, and a keyword needs no space after a hexadecimal number.
    if "->" in lowered or "0x" in lowered:
        return False
    names = _NAME.findall(lowered)
    if names.count("select") > _MOST_SELECTS:
        return False
    if clock_is_pinned and not CLOCK_FUNCTIONS.isdisjoint(names):
        return False
    return (avoided := _names_to_avoid()) is not None and avoided.isdisjoint(names)


def limit_to_small_queries(connection: sqlite3.Connection) -> bool:
    """Set the limits on a new read-only connection. False says that its file is not for small queries."""
    (pages,), (size,) = (connection.execute(f"PRAGMA {x}").fetchone() for x in ("page_count", "page_size"))
    definitions = connection.execute(_DEFINITIONS).fetchall()
    if pages * size > _LARGEST_FILE or any(_HIDES_CODE.search(text) for (text,) in definitions):
        return False
    # Text that is not UTF-8 is then an error, which gives no result here.
    connection.text_factory = str
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LARGEST_VALUE)
    connection.setlimit(sqlite3.SQLITE_LIMIT_VDBE_OP, _MOST_OPCODES)
    # Any true value stops the query, and `object` gives one without running Python code.
    connection.set_progress_handler(object, _MOST_STEPS)  # type: ignore[arg-type]
    return True


def run_if_small(connection: sqlite3.Connection, sql: str) -> SqlResult | None:
    with TURNS.together(), MEMORY.watching(connection, seconds=LONGEST_SECONDS) as watch:
        result: SqlResult | None = None
        cursor = connection.cursor()
        try:
            columns = tuple([column[0] for column in cursor.execute(sql).description])
            too_many = _MOST_CELLS // len(columns) + 1
            if len(rows := cursor.fetchmany(too_many)) < too_many:
                result = SqlResult(rows, columns)
        except (sqlite3.Error, sqlite3.Warning, ValueError, MemoryError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
                result = failure(str(error))
        finally:
            cursor.close()
    return None if watch.tripped else result


@cache
def _names_to_avoid() -> frozenset[str] | None:
    """WITH, and the names of all other functions and of virtual tables.

    None if this SQLite was built without the pragmas that list them.
    """
    with closing(sqlite3.connect(":memory:")) as connection:
        functions, modules, pragmas = (
            {row[0] for row in connection.execute(f"PRAGMA {kind}_list")}
            for kind in ("function", "module", "pragma")
        )
    if not functions:
        return None
    # Newer versions list these modules only once they have been used.
    modules |= {"json_each", "json_tree", "jsonb_each", "jsonb_tree", "carray"}
    tables = modules | {f"pragma_{name}" for name in pragmas}
    return frozenset(functions - _LINEAR_FUNCTIONS | tables | {"with"})
