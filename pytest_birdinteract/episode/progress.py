"""Which phase is open, what was submitted in each, and what that earned."""

from dataclasses import replace

from pytest_birdinteract.episode.rewards import phase_reward
from pytest_birdinteract.values.records import Attempt, PhaseRecord
from pytest_birdinteract.values.settings import Mode
from pytest_birdinteract.values.task import Phase, Task


class Progress:
    def __init__(self, task: Task, mode: Mode) -> None:
        self._task = task
        self._mode = mode
        first = task.phases[0]
        request = task.clear_request if mode == "single" and task.clear_request else first.request
        self.opened = [PhaseRecord(request, first.category)]

    @property
    def number(self) -> int:
        return len(self.opened)

    @property
    def phase(self) -> Phase:
        return self._task.phases[self.number - 1]

    @property
    def current(self) -> PhaseRecord:
        return self.opened[-1]

    @property
    def solved(self) -> bool:
        return self.current.passed and self.number == len(self._task.phases)

    @property
    def reward(self) -> float:
        return round(sum(phase.reward for phase in self.opened), 2)

    @property
    def accepted_sql(self) -> tuple[str, ...]:
        """What passed phase 1, if anything did."""
        return self.opened[0].attempts[-1].sql if self.opened[0].passed else ()

    def add(self, attempt: Attempt) -> float:
        """Return what the attempt is paid."""
        attempts = (*self.current.attempts, attempt)
        reward = 0.0
        if attempt.verdict.passed:
            reward = phase_reward(
                self._mode, phase=self.number, phase_count=len(self._task.phases), attempts=len(attempts)
            )
        self.opened[-1] = replace(self.current, attempts=attempts, reward=reward)
        return reward

    def open_next(self) -> str:
        following = self._task.phases[self.number]
        self.opened.append(PhaseRecord(following.request, following.category))
        return following.request
