"""What a phase pays."""

from collections.abc import Callable, Mapping, Sequence

RewardFunction = Callable[[int, int, int], float]
"""Gives what a pass pays, from the phase, the task's number of phases, and the try. All count from 1."""

RewardTable = Mapping[tuple[int, int], Sequence[float]]
"""By (phase, number of phases): what a pass pays at the first try, the second, and so on.

The last amount holds for any later try. Where the table has no row, as for three phases or more, each phase
pays an equal share of what a task with one phase does.
"""

REQUIRED_ROWS = ((1, 1), (1, 2), (2, 2))


def look_up_reward(table: RewardTable, phase: int, phase_count: int, attempt: int) -> float:
    amounts = table.get((phase, phase_count)) or [amount / phase_count for amount in table[1, 1]]
    return amounts[min(attempt, len(amounts)) - 1]


def as_if_followed_up(reward: RewardFunction) -> RewardFunction:
    """The official runners' rule: a task with no follow-up pays only what phase 1 of 2 does."""
    return lambda phase, phase_count, attempt: reward(phase, max(phase_count, 2), attempt)
