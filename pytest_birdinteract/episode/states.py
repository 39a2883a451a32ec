"""Moves a task's database through its starting states."""

from collections.abc import Sequence

from pytest_birdinteract.databases.interface import TaskDatabase
from pytest_birdinteract.values.task import Task


class TaskState:
    """A database that is ready for phase 1. Failed set-up or clean-up SQL only warns: real ones fail."""

    def __init__(self, task: Task, database: TaskDatabase) -> None:
        self.database = database
        self.warnings: list[str] = []
        self._task = task
        self._cleaned = False
        self._advance("preprocess_sql", task.preprocess_sql)

    def open_phase_two(self, accepted: Sequence[str]) -> None:
        if self.database.advance(accepted).error is not None:
            # The error is left out because the oracle's would quote the gold.
            self.warnings.append("the accepted phase-1 SQL failed when it ran again")
        self._cleaned = True
        self._advance("clean_up_sqls", self._task.clean_up_sql)

    def clean_up(self, accepted: Sequence[str] = ()) -> None:
        """Run the clean-up SQL, unless phase 2 already has. It expects what an accepted answer made."""
        if self._task.clean_up_sql and not self._cleaned:
            self.open_phase_two(accepted)

    def _advance(self, name: str, sqls: Sequence[str]) -> None:
        if sqls and (error := self.database.advance(sqls).error) is not None:
            self.warnings.append(f"{name} failed: {error.strip()}")
