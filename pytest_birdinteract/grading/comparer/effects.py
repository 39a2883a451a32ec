"""Runs one side inside a transaction, and reads every output: its result, and what it leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.engines.workspace import SqlFailed, Workspace
from pytest_birdinteract.grading.comparer.difference import RESULT, Output

REFUSED = SqlResult([("an error",)], ("",))
"""The output of SQL that a constraint or a trigger refused."""
FAILED = SqlResult([("an error",)], ("",))
"""The output of SQL that failed by accident. Where the gold does, any answer will do."""

Effects = Mapping[Output, SqlResult]


@dataclass(frozen=True)
class Side:
    """The gold or the submission.

    `reads` has the name under which this side leaves each table and view that is compared. For a partial
    index, that is its table and its condition.
    """

    sqls: Sequence[str]
    reads: Mapping[Output, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Uses:
    """SQL that runs after each side, to see what its routines, triggers and constraints do."""

    calls: Sequence[str] = ()
    writes: Sequence[str] = ()


def effects_of(workspace: Workspace, side: Side, uses: Uses) -> Effects:
    """Raises `SqlFailed` if the side's own SQL fails. The workspace is left as it was."""
    with workspace.undone():
        return _effects_after(workspace, workspace.run(side.sqls), side, uses)


def _effects_after(workspace: Workspace, result: SqlResult, side: Side, uses: Uses) -> Effects:
    effects = {RESULT: result}

    def use(output: Output, sql: str) -> None:
        try:
            found = workspace.attempt(sql)
            effects[output] = found if found.rows is not None else SqlResult([("done",)], ("",))
        except SqlFailed as error:
            if error.timed_out:
                raise
            if error.by_data:
                effects[output] = FAILED if error.by_accident else REFUSED

    for output, name in side.reads.items():
        use(output, f"SELECT * FROM {name}")
    for sql in uses.calls:
        use(Output("call", sql), sql)
    for sql in uses.writes:
        use(Output("write", sql), sql)
    for output, name in side.reads.items() if uses.calls or uses.writes else ():
        if output.part == "table":
            use(Output("write" if uses.writes else "call", output.name), f"SELECT * FROM {name}")
    return effects
