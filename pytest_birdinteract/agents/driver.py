"""Lets an agent play, and ends the episode whatever the agent does."""

from collections.abc import Callable

from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Agent, Interaction
from pytest_birdinteract.support.threads import Deadline, OutOfTime, run_until
from pytest_birdinteract.support.user_code import call_sync_or_async, users_traceback
from pytest_birdinteract.values.errors import ContextOverflow, EpisodeOver, HarnessError

# Time for an agent to tidy up and return once its episode is decided.
_GRACE_SECONDS = 20


class SelfTimed:
    """The base of an agent of ours that watches `time_to_play` itself, so as to clean up first."""


def drive(agent: Agent, episode: Episode) -> None:
    supervise(agent, episode)
    episode.stop("agent_finished")


def supervise(agent: Agent, episode: Episode) -> None:
    """Let the agent play until it returns, which leaves the episode open, or raises, or is out of time."""
    try:
        if isinstance(agent, SelfTimed):
            _play(agent, episode)
        else:
            run_until(lambda: _play(agent, episode), time_to_play(episode), before_stop=episode.expire)
    except OutOfTime:
        if episode.stop_reason != "deadline" and episode.error is None:
            episode.warnings.append("the agent did not return after the episode ended, and was stopped")


def time_to_play(episode: Episode) -> Callable[[], float]:
    grace: Deadline | None = None

    def time_left() -> float:
        nonlocal grace
        if not episode.done:
            return episode.time_left()
        grace = grace or Deadline(_GRACE_SECONDS)
        return min(grace.time_left(), episode.time_left())

    return time_left


def end_for(error: BaseException, episode: Episode) -> None:
    """End the episode for what its agent raised."""
    cause = _decisive_member(error)
    if isinstance(cause, EpisodeOver):
        episode.warnings.append("the agent went on calling after the episode ended, and was stopped")
    elif isinstance(cause, HarnessError):
        episode.fail(cause)
    elif isinstance(cause, ContextOverflow):
        episode.stop("context_overflow")
    else:
        episode.stop("agent_exception", agent_traceback=users_traceback(error))


def _play(agent: Agent, episode: Episode) -> None:
    try:
        returned = call_sync_or_async(agent, Interaction(episode))
    except (KeyboardInterrupt, OutOfTime):
        raise
    except BaseException as error:
        end_for(error, episode)
    else:
        if isinstance(returned, str) and not episode.done and not episode.progress.opened[0].attempts:
            episode.warnings.append("the agent returned text, which is ignored: pass SQL to submit_sql")


def _decisive_member(error: BaseException) -> BaseException:
    """A task group wraps what its tasks raise, and one outage tends to hit several of them."""
    while isinstance(error, BaseExceptionGroup):
        _, own_faults = error.split((HarnessError, ContextOverflow, EpisodeOver))
        error = (own_faults or error).exceptions[0]
    return error
