"""What a passed phase pays."""

from pytest_birdinteract.values.settings import Mode

# (first submission, a later one in c-Interact)
_ONLY_PHASE = (1.0, 0.5)
_TWO_PHASES = ((0.7, 0.5), (0.3, 0.2))


def phase_reward(mode: Mode, *, phase: int, phase_count: int, attempts: int) -> float:
    """The reward of a phase, counted from 1, that passed on its `attempts`-th submission."""
    first_try, after_debugging = _ONLY_PHASE if phase_count == 1 else _TWO_PHASES[phase - 1]
    return after_debugging if mode == "c" and attempts > 1 else first_try
