"""Runs a gold and a submission again while the clock stands still, so that both read the same time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from pytest_birdinteract.engines.interface import Row, SqlResult, TaskDatabase
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.engines.workspace import MOST_ROWS, SqlFailed, Workspace
from pytest_birdinteract.sql.text import texts_of, with_one_clock

REPEAT_SECONDS = 600.0
"""The limit for SQL that has already run within the user's. It only ends a hang."""

Outputs = tuple[SqlResult, Mapping[str, SqlResult]]
"""What SQL returned, and by name what each query after it read."""


def at_one_moment(
    database: TaskDatabase, runs: Sequence[tuple[Sequence[str], Mapping[str, str]]]
) -> list[Outputs] | None:
    """Each run is SQL and the queries to read after it, and starts from the starting state.

    None if the engine cannot stop its clock, or some of the SQL cannot run inside a transaction.
    """
    engine = engine_of(database)
    if "recheck" in engine.lacks:
        return None
    try:
        with database.fresh_copy() as session:
            workspace = engine.workspace(session, REPEAT_SECONDS)
            with workspace.undone():
                return [_outputs(workspace, sqls, queries) for sqls, queries in runs]
    except SqlFailed:
        return None


def _outputs(workspace: Workspace, sqls: Sequence[str], queries: Mapping[str, str]) -> Outputs:
    with workspace.undone():
        result = workspace.run([with_one_clock(text).sql for text in texts_of(sqls, workspace.dialect)])
        return result, {name: read_whole(workspace, query) for name, query in queries.items()}


def read_whole(workspace: Workspace, query: str) -> SqlResult:
    rows: list[Row] = []
    for page in _pages(workspace, query):
        rows += page.rows or ()
        if len(page.rows or ()) < MOST_ROWS:
            break
    return SqlResult(rows, page.columns)


def _pages(workspace: Workspace, query: str) -> Iterator[SqlResult]:
    return (workspace.run([f"{query} LIMIT {MOST_ROWS} OFFSET {n}"]) for n in count(0, MOST_ROWS))
