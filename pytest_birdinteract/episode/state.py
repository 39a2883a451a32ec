"""Where each phase of a task starts. Episodes, regrade, recheck and audit all take it from here."""

from collections.abc import Callable, Iterable, Sequence

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.answer_kind import kind_of

Accepted = Iterable[Sequence[str]]
"""The SQL that each earlier phase carries over, in order."""


def state_at(
    task: Task, accepted: Accepted, open_database: Callable[[], TaskDatabase], *, only_warns: bool = False
) -> "TaskState":
    """The task's database at the start of the phase that follows `accepted`.

    `open_database` gives a pristine database, and its owner closes it.
    """
    state = TaskState(task, open_database, only_warns=only_warns)
    for sql in accepted:
        state.open_next(sql)
    return state


class TaskState:
    """A task's database, in the starting state of the open phase.

    The set-up SQL runs before phase 1 and the clean-up SQL after it, as in the official runners. In a YAML
    task a failure of either raises `HarnessError`, as does an accepted change that fails to run again, so
    that nothing is graded on the wrong data. In an official task, where that happens, and with `only_warns`,
    it is a warning.

    `changed` says whether SQL has run since phase 1 started. `carried_over` has that of the earlier phases.
    """

    def __init__(
        self, task: Task, open_database: Callable[[], TaskDatabase], *, only_warns: bool = False
    ) -> None:
        self._must_run = task.written_in_yaml and not only_warns
        self._open_database = open_database
        self.database = open_database()
        self.warnings: list[str] = []
        self.url: str | None = None
        self.changed = False
        self.carried_over: list[str] = []
        self._task = task
        self._phase = 1
        self._run("preprocess_sql", task.preprocess_sql)

    def open_next(self, accepted: Sequence[str]) -> None:
        """Move to the start of the next phase, by running the SQL that the open one carries over."""
        clean_up = self._task.clean_up_sql if self._phase == 1 else ()
        self.carried_over += accepted
        self.changed |= bool(accepted or clean_up)
        if self.database.advance(accepted).error is not None:
            # The error is left out because the oracle's would quote the gold.
            fault = f"accepted phase-{self._phase} SQL failed when it ran again"
            if self._must_run and kind_of(self._task.phases[self._phase - 1]).may_write:
                raise HarnessError(f"The {fault}, so the next phase would lack its changes.")
            self.warnings.append(f"the {fault}")
        self._phase += 1
        self._run("clean_up_sqls", clean_up)

    def another_at(self, accepted: Accepted) -> "TaskState":
        """`state_at` for the same task, on a second database."""
        return state_at(self._task, accepted, self._open_database, only_warns=not self._must_run)

    def publish(self) -> str:
        """Bring the read-only copy of the starting state up to date, and return its URL."""
        self.url = self.database.publish()
        return self.url

    def clean_up(self, accepted: Sequence[str] = ()) -> None:
        """Run the clean-up SQL, if it has not run yet. `accepted` runs first, to make what it removes."""
        if self._task.clean_up_sql and self._phase == 1:
            # No phase follows, so a failure changes no verdict.
            self._must_run = False
            self.open_next(accepted)

    def _run(self, name: str, sqls: Sequence[str]) -> None:
        if sqls and (error := self.database.advance(sqls).error) is not None:
            if self._must_run:
                raise HarnessError(f"The task's {name.removesuffix('s')} failed: {error.strip()}")
            self.warnings.append(f"{name} failed: {error.strip()}")
