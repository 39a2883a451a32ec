"""Lets an agent play, and ends the episode whatever the agent does."""

from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Agent, Interaction
from pytest_birdinteract.support.timelimits import Deadline, OutOfTime, run_until
from pytest_birdinteract.support.user_code import call_sync_or_async, users_traceback
from pytest_birdinteract.values.errors import ContextOverflow, EpisodeOver, HarnessError

# Time for an agent to tidy up and return once its episode is decided.
_GRACE_SECONDS = 20


def drive(agent: Agent, episode: Episode) -> None:
    grace: Deadline | None = None

    def time_left() -> float:
        nonlocal grace
        if not episode.done:
            return episode.time_left()
        grace = grace or Deadline(_GRACE_SECONDS)
        return min(grace.time_left(), episode.time_left())

    try:
        run_until(lambda: _play(agent, episode), time_left, before_stop=episode.expire)
    except OutOfTime:
        if grace:
            episode.warnings.append("the agent did not return after the episode ended, and was stopped")
    episode.stop("agent_finished")


def _play(agent: Agent, episode: Episode) -> None:
    try:
        call_sync_or_async(agent, Interaction(episode))
    except (KeyboardInterrupt, OutOfTime):
        raise
    except EpisodeOver:
        episode.warnings.append("the agent went on calling after the episode ended, and was stopped")
    except BaseException as error:
        cause = _only_member(error)
        if isinstance(cause, HarnessError):
            episode.fail(cause)
        elif isinstance(cause, ContextOverflow):
            episode.stop("context_overflow")
        else:
            episode.stop("agent_exception", agent_traceback=users_traceback(error))


def _only_member(error: BaseException) -> BaseException:
    """An async agent's task group wraps whatever its tasks raise."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
