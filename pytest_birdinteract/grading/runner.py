"""Runs the SQL of one grade, with as few queries and copies as give the same verdict."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.grading.comparer.state import StateComparer
from pytest_birdinteract.sql.rewrites import without_item_brackets

SideName = Literal["submission", "gold"]
_Key = tuple[SideName, tuple[str, ...]]

# A submission this quick takes nothing that matters from the time limit of a gold that runs beside it.
_QUICK_SECONDS = 0.1
# One in a process, however many episodes it plays at once.
_SECOND_THREAD = threading.Lock()


@dataclass(frozen=True)
class KeptResult:
    """What one run of SQL returned. `left_nothing` says that it did not change the database."""

    result: SqlResult
    every_row: bool
    left_nothing: bool

    def serves(self, every_row: bool) -> bool:
        if every_row == self.every_row:
            return True
        if every_row:
            return not self.result.cut
        return self.result.error is None and len(self.result.rows or ()) <= OFFICIAL_ROW_LIMIT


class SqlRunner:
    """The runner of one grade's SQL. It keeps each result, so that both gradings use one run of the SQL.

    The two sides never share a run, even of the same text: a query on `random()` or the clock fails
    against itself, and a view or a function can hide either.

    `verdict_known` lets a query's rows serve for one that differs only by brackets that mean nothing.
    """

    def __init__(self, database: TaskDatabase) -> None:
        self.database = database
        self.verdict_known = False
        self._kept: dict[_Key, list[KeptResult]] = {}

    def alone(self, side: SideName, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        """What the SQL does from the starting state."""
        kept = self._recall(side, sqls, every_row) or self._read(side, sqls, every_row)
        if kept is None:
            with self.database.fresh_copy() as session:
                result = session.run(sqls, every_row=every_row)
            kept = self._keep(side, sqls, KeptResult(result, every_row, left_nothing=False))
        return kept.result

    def read_ahead(
        self, written: Sequence[str], rewritten: Sequence[str], gold: Sequence[str], *, every_row: bool
    ) -> None:
        """Run a plain submission as written and then, side by side, the two queries that must follow it."""
        is_rewritten = _key("submission", written) != _key("submission", rewritten)
        if self._kept or not (is_rewritten and self.database.reads_in_pairs):
            return
        started = time.monotonic()
        first = self._read("submission", written, every_row)
        if not first or first.result.error is not None or time.monotonic() - started > _QUICK_SECONDS:
            return
        self._side_by_side(rewritten, gold, every_row)

    def read_both(self, submission: Sequence[str], gold: Sequence[str]) -> None:
        """Read all rows of the two at once, if neither can slow the other. Call it before `changes`."""
        has_a_spare_core = engine_of(self.database).one_core_a_query and self.database.reads_in_pairs
        if has_a_spare_core and not self._kept and any(map(str.strip, submission)):
            self._side_by_side(submission, gold, True)

    def _side_by_side(self, submission: Sequence[str], gold: Sequence[str], every_row: bool) -> None:
        if not _SECOND_THREAD.acquire(blocking=False):
            return
        try:
            golds = in_daemon_thread(lambda: self.database.read(gold, every_row=every_row), name="birdi-gold")
            self._read("submission", submission, every_row)
            if (result := golds.result()) is not None:
                self._keep("gold", gold, KeptResult(result, every_row, left_nothing=True))
        finally:
            _SECOND_THREAD.release()

    def changes(self, side: SideName, sqls: Sequence[str]) -> list[str]:
        """What the SQL changes, such as `table orders`. Raises `Unreadable`.

        Call it before `alone`, which then needs no second run.
        """
        kept = self._recall(side, sqls, True) or self._read(side, sqls, True)
        if kept and kept.left_nothing:
            return []
        with self.database.fresh_copy() as session:
            result = session.run(sqls, every_row=True)
            self._keep(side, sqls, KeptResult(result, every_row=True, left_nothing=False))
            if result.error is not None:
                return []
            after = engine_of(self.database).survey(session)
        return after.changes_since(StateComparer(self.database).start)

    def in_turn(self, steps: Sequence[tuple[SideName, Sequence[str]]]) -> list[SqlResult]:
        """What each step does on one connection with nothing reset, up to the first that fails."""
        results: list[SqlResult] = []
        for position, (side, sqls) in enumerate(steps):
            kept = self._recall(side, sqls, False) or self._read(side, sqls, False)
            if kept is None or not kept.left_nothing:
                return results + self._on_a_copy(steps[position:])
            results.append(kept.result)
            if kept.result.error is not None:
                break
        return results

    def _on_a_copy(self, steps: Sequence[tuple[SideName, Sequence[str]]]) -> list[SqlResult]:
        results: list[SqlResult] = []
        with self.database.fresh_copy() as session:
            for _, sqls in steps:
                results.append(session.run(sqls))
                if results[-1].error is not None:
                    break
        self._keep(*steps[0], KeptResult(results[0], every_row=False, left_nothing=False))
        return results

    def _read(self, side: SideName, sqls: Sequence[str], every_row: bool) -> KeptResult | None:
        result = self.database.read(sqls, every_row=every_row)
        if result is None:
            return None
        return self._keep(side, sqls, KeptResult(result, every_row, left_nothing=True))

    def _recall(self, side: SideName, sqls: Sequence[str], every_row: bool) -> KeptResult | None:
        key = _key(side, sqls)
        candidates = chain(self._kept.get(key, ()), self._alike(key) if self.verdict_known else ())
        return next((kept for kept in candidates if kept.serves(every_row)), None)

    def _alike(self, key: _Key) -> Iterator[KeptResult]:
        """Kept results of SQL that differs only by brackets. An error quotes its SQL, so is never one."""

        def plain(side: SideName, sqls: Sequence[str]) -> _Key:
            return side, tuple(without_item_brackets(sql, self.database.dialect) for sql in sqls)

        wanted = plain(*key)
        for other, results in sorted(self._kept.items(), key=lambda each: each[0] != wanted):
            if other[0] == key[0] and (other == wanted or plain(*other) == wanted):
                yield from (kept for kept in results if kept.left_nothing and kept.result.error is None)

    def _keep(self, side: SideName, sqls: Sequence[str], kept: KeptResult) -> KeptResult:
        self._kept.setdefault(_key(side, sqls), []).append(kept)
        return kept


def _key(side: SideName, sqls: Sequence[str]) -> _Key:
    return side, tuple(sql.strip(" \r\n\t") for sql in sqls)
