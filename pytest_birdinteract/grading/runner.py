"""Runs the SQL of one grade, with as few queries and copies as give the same verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_birdinteract.databases.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase

Side = Literal["submission", "gold"]
_Key = tuple[Side, tuple[str, ...]]


@dataclass(frozen=True)
class _Run:
    outcome: SqlResult
    every_row: bool
    left_nothing: bool

    def serves(self, every_row: bool) -> bool:
        if every_row == self.every_row:
            return True
        if every_row:
            return not self.outcome.cut
        return self.outcome.error is None and len(self.outcome.rows or ()) <= OFFICIAL_ROW_LIMIT


class Runner:
    """Remembers what SQL did from the starting state, so that both gradings use one run of it.

    The two sides never share a run, even of the same text: a query on `random()` or the clock fails
    against itself, and a view or a function can hide either.
    """

    def __init__(self, database: TaskDatabase) -> None:
        self.database = database
        self._runs: dict[_Key, list[_Run]] = {}

    def alone(self, side: Side, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        """What the SQL does from the starting state."""
        run = self._recall(side, sqls, every_row) or self._read(side, sqls, every_row)
        if run is None:
            with self.database.fresh_copy() as session:
                outcome = session.run(sqls, every_row=every_row)
            run = self._keep(side, sqls, _Run(outcome, every_row, left_nothing=False))
        return run.outcome

    def in_turn(self, steps: Sequence[tuple[Side, Sequence[str]]]) -> list[SqlResult]:
        """What each step does on one connection with nothing reset, up to the first that fails."""
        outcomes: list[SqlResult] = []
        for position, (side, sqls) in enumerate(steps):
            run = self._recall(side, sqls, False) or self._read(side, sqls, False)
            if run is None or not run.left_nothing:
                return outcomes + self._on_a_copy(steps[position:])
            outcomes.append(run.outcome)
            if run.outcome.error is not None:
                break
        return outcomes

    def _on_a_copy(self, steps: Sequence[tuple[Side, Sequence[str]]]) -> list[SqlResult]:
        outcomes: list[SqlResult] = []
        with self.database.fresh_copy() as session:
            for _, sqls in steps:
                outcomes.append(session.run(sqls))
                if outcomes[-1].error is not None:
                    break
        self._keep(*steps[0], _Run(outcomes[0], every_row=False, left_nothing=False))
        return outcomes

    def _read(self, side: Side, sqls: Sequence[str], every_row: bool) -> _Run | None:
        outcome = self.database.read(sqls, every_row=every_row)
        if outcome is None:
            return None
        return self._keep(side, sqls, _Run(outcome, every_row, left_nothing=True))

    def _recall(self, side: Side, sqls: Sequence[str], every_row: bool) -> _Run | None:
        return next((run for run in self._runs.get(_key(side, sqls), ()) if run.serves(every_row)), None)

    def _keep(self, side: Side, sqls: Sequence[str], run: _Run) -> _Run:
        self._runs.setdefault(_key(side, sqls), []).append(run)
        return run


def _key(side: Side, sqls: Sequence[str]) -> _Key:
    return side, tuple(sql.strip(" \r\n\t") for sql in sqls)
