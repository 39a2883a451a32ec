"""An episode's way through its phases: what was submitted and earned, and the state of its database."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_birdinteract.core.records import Attempt, PhaseRecord
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.episode.ruleset import Ruleset


class Progress:
    """The phases that have opened, with their submissions and rewards."""

    def __init__(self, task: Task, ruleset: Ruleset) -> None:
        self._task = task
        self._ruleset = ruleset
        first = task.phases[0]
        request = task.clear_request if ruleset.clear_request and task.clear_request else first.request
        self.opened = [PhaseRecord(request, first.category)]

    @property
    def number(self) -> int:
        return len(self.opened)

    @property
    def current(self) -> PhaseRecord:
        return self.opened[-1]

    @property
    def solved(self) -> bool:
        return self.current.passed and self.number == len(self._task.phases)

    @property
    def submissions_left(self) -> int | None:
        limit = self._ruleset.submissions
        return None if limit is None else limit - len(self.current.attempts)

    @property
    def reward(self) -> float:
        return round(sum(phase.reward for phase in self.opened), 6)

    @property
    def accepted_sql(self) -> tuple[str, ...]:
        """What passed phase 1, if anything did."""
        return self.opened[0].attempts[-1].sql if self.opened[0].passed else ()

    @property
    def carried_over(self) -> Sequence[str]:
        """The SQL that phase 2 starts from."""
        return self._ruleset.grader.carried_over(self._task, self.accepted_sql)

    def add(self, attempt: Attempt) -> float:
        """Return what the attempt is paid."""
        attempts = (*self.current.attempts, attempt)
        reward = 0.0
        if attempt.verdict.passed:
            reward = self._ruleset.reward(
                phase=self.number, phase_count=len(self._task.phases), attempts=len(attempts)
            )
        self.opened[-1] = replace(self.current, attempts=attempts, reward=reward)
        return reward

    def open_next(self) -> str:
        following = self._task.phases[self.number]
        self.opened.append(PhaseRecord(following.request, following.category))
        return following.request


class TaskState:
    """A task's database, in the starting state of the open phase.

    Failed set-up or clean-up SQL only warns, because some of the official tasks' fails.
    `open_another` gives a pristine database, which its caller closes.
    """

    def __init__(
        self, task: Task, database: TaskDatabase, open_another: Callable[[], TaskDatabase] | None = None
    ) -> None:
        self._open_another = open_another
        self._first: TaskDatabase | None = database
        self.database = database
        self.warnings: list[str] = []
        self._task = task
        self.url: str | None = None
        self._cleaned = False
        self._advance("preprocess_sql", task.preprocess_sql)

    def first_database(self) -> TaskDatabase:
        """The database in phase 1's starting state. After phase 1 that takes a second one."""
        if self._first is None:
            assert self._open_another, "only an episode goes back to the first state"
            self._first = TaskState(self._task, self._open_another()).database
        return self._first

    def open_phase_two(self, accepted: Sequence[str]) -> None:
        if self._first is self.database and (accepted or self._task.clean_up_sql):
            self._first = None
        if self.database.advance(accepted).error is not None:
            # The error is left out because the oracle's would quote the gold.
            self.warnings.append("the accepted phase-1 SQL failed when it ran again")
        self._cleaned = True
        self._advance("clean_up_sqls", self._task.clean_up_sql)

    def publish(self) -> str:
        """Bring the read-only copy of the starting state up to date, and return its URL."""
        self.url = self.database.publish()
        return self.url

    def clean_up(self, accepted: Sequence[str] = ()) -> None:
        """Run the clean-up SQL, unless phase 2 already has. It expects what an accepted answer made."""
        if self._task.clean_up_sql and not self._cleaned:
            self.open_phase_two(accepted)

    def _advance(self, name: str, sqls: Sequence[str]) -> None:
        if sqls and (error := self.database.advance(sqls).error) is not None:
            self.warnings.append(f"{name} failed: {error.strip()}")
