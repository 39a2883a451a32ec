"""Errors, sorted by who is at fault, because that decides how an episode is scored."""

import traceback
from pathlib import Path


class BirdiError(Exception):
    """The base of our errors. Its message is written for the user, and is shown without a traceback."""


class UsageError(BirdiError):
    """Bad input. The message names the cause and the fix."""


class HarnessError(BirdiError):
    """A fault that is not the agent's: the episode is an ERROR, and may be played again."""

    stop_reason = "harness_error"


class ProviderError(HarnessError):
    """A model call that still failed after its retries."""

    stop_reason = "provider_error"


class SimulatorError(HarnessError):
    """A call to the simulated user that gave no usable reply."""

    stop_reason = "simulator_error"


class DatabaseError(HarnessError):
    """A failure of the database that the submitted SQL did not cause."""

    stop_reason = "database_error"


class FatalError(HarnessError):
    """A fault that every other episode would meet too, such as a bad key. It stops the run."""

    stop_reason = "run_stopped"


START_A_NEW_RUN = "Start a new run with"
"""In a `FatalError`, the advice to change an option that a resumed run would have to keep."""


class AgentOutage(HarnessError):
    """An outage of an agent's own infrastructure. Raise it from the agent to get an ERROR, not a failure."""

    stop_reason = "agent_outage"


class ContextOverflow(BirdiError):
    """A conversation that no longer fits the model's context window."""


class EpisodeOver(BaseException):
    """The exception that unwinds an agent which goes on after its episode ended.

    It is no `Exception`, so that an agent's own retry loop does not swallow it.
    """


def as_harness_error(error: BaseException) -> HarnessError:
    """Wrap an unexpected exception in a message that says where it came from."""
    if isinstance(error, HarnessError):
        return error
    if isinstance(error, BirdiError):
        return HarnessError(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return HarnessError(f"Unexpected {type(error).__name__}{place}: {error}")
