"""An episode's way through its phases: what was submitted, and what it earned."""

from dataclasses import replace

from pytest_birdinteract.core.records import Attempt, PhaseRecord
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.state import TaskState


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
        """What passed the open phase, if anything has."""
        return self.current.attempts[-1].sql if self.current.passed else ()

    def add(self, attempt: Attempt) -> float:
        """Return what the attempt is paid."""
        attempts = (*self.current.attempts, attempt)
        reward = 0.0
        if attempt.verdict.passed:
            reward = self._ruleset.reward(self.number, len(self._task.phases), len(attempts))
        self.opened[-1] = replace(self.current, attempts=attempts, reward=reward)
        return reward

    def open_next(self, state: TaskState) -> str:
        """Open the next phase, bring `state` to its start, and return its request."""
        passed = self._task.phases[self.number - 1]
        state.open_next(self._ruleset.grader.carried_over(passed, self.accepted_sql))
        following = self._task.phases[self.number]
        request = self._made_clear(following) if self._ruleset.clear_request else following.request
        self.opened.append(PhaseRecord(request, following.category))
        return request

    def _made_clear(self, follow_up: Phase) -> str:
        """A follow-up has no clear request, so it comes with what the user would say if asked."""
        answers = (f'"{each.term}": {each.answer}' for each in follow_up.ambiguities if each.answer)
        return "\n".join([follow_up.request, *answers])
