"""Lets an agent play, and ends the episode whatever the agent does."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable

from pytest_birdinteract.core.errors import ContextOverflow, EpisodeOver, HarnessError
from pytest_birdinteract.core.threads import Deadline, OutOfTime, run_until, tell_to_unwind
from pytest_birdinteract.core.user_code import (
    call_sync_or_async,
    fault_of_another_loop,
    is_async,
    suits_a_loop,
    users_traceback,
)
from pytest_birdinteract.core.waiting import (
    in_own_thread,
    is_being_cancelled,
    on_loop,
    pause_for,
    to_the_end,
)
from pytest_birdinteract.engines.registry import fault_of_our_limit
from pytest_birdinteract.episode.agents.scripted import is_scripted
from pytest_birdinteract.episode.interaction import Agent, Interaction, hand_to_caller
from pytest_birdinteract.episode.shared import SharedEpisode

# Time for an agent to tidy up and return once its episode is decided.
_GRACE_SECONDS = 20
# Time for an async agent to unwind once it is told to.
_UNWINDING_SECONDS = 2
_POLL_SECONDS = 1


class SelfTimed:
    """The base of an agent of ours that watches `time_to_play` itself, so as to clean up first."""


def drive(agent: Agent, episode: SharedEpisode) -> None:
    """Let the agent play the whole episode, on another thread."""
    supervise(agent, episode)
    episode.stop("agent_finished")


async def adrive(agent: Agent, episode: SharedEpisode, interrupt: Callable[[], None]) -> None:
    """`drive`, on the running loop. When it is cancelled, it calls `interrupt` and then stops the agent."""
    play = _Play(agent, episode)
    playing = asyncio.create_task(on_loop(play.on_this_loop))
    timed_here = not isinstance(agent, SelfTimed)
    time_left = time_to_play(episode) if timed_here else lambda: _POLL_SECONDS
    try:
        while not playing.done() and (left := time_left()) > 0:
            await asyncio.wait([playing], timeout=min(left, _POLL_SECONDS))
        if playing.done():
            playing.result()
        else:
            await on_loop(episode.expire)
            raise OutOfTime
    except OutOfTime:
        _note_stopped(episode)
    except BaseException:
        interrupt()
        raise
    finally:
        if not playing.done():
            if timed_here:
                playing.cancel()
                play.unwind_thread()
            playing.add_done_callback(lambda task: task.cancelled() or task.exception())
            await to_the_end(asyncio.wait([playing], timeout=_UNWINDING_SECONDS if timed_here else None))
    episode.stop("agent_finished")


def supervise(agent: Agent, episode: SharedEpisode) -> None:
    """Let the agent play until it returns, which leaves the episode open, or raises, or is out of time."""
    play = _Play(agent, episode)
    try:
        if isinstance(agent, SelfTimed):
            play.on_this_thread()
        else:
            run_until(
                play.on_this_thread, time_to_play(episode), episode.expire, shares_thread=is_scripted(agent)
            )
    except OutOfTime:
        _note_stopped(episode)
        if is_async(agent):
            # The next episode is to get the same loop.
            play.ended.wait(_UNWINDING_SECONDS)


def time_to_play(episode: SharedEpisode) -> Callable[[], float]:
    grace: Deadline | None = None

    def time_left() -> float:
        nonlocal grace
        if not episode.done:
            return episode.time_left()
        grace = grace or Deadline(_GRACE_SECONDS)
        return min(grace.time_left(), episode.time_left())

    return time_left


def end_for(error: BaseException, episode: SharedEpisode) -> None:
    """End the episode for what its agent raised."""
    cause = _decisive_member(error)
    if isinstance(cause, EpisodeOver):
        episode.warnings.append("the agent went on calling after the episode ended, and was stopped")
    elif isinstance(cause, HarnessError):
        episode.fail(cause)
    elif isinstance(cause, ContextOverflow):
        episode.stop("context_overflow")
    elif fault := fault_of_another_loop(cause, "The agent") or fault_of_our_limit(cause):
        episode.fail(fault)
    elif isinstance(cause, Warning):
        episode.fail(HarnessError(f"A filter such as -W error raised the agent's warning: {cause!r}"))
    else:
        episode.stop("agent_exception", agent_traceback=users_traceback(error))


class _Play:
    """One call of an agent, on a thread or on an event loop. Whatever it raises is scored."""

    def __init__(self, agent: Agent, episode: SharedEpisode) -> None:
        self.ended = threading.Event()
        self._agent = agent
        self._episode = episode
        self._thread: threading.Thread | None = None

    def on_this_thread(self) -> None:
        self._score(lambda interaction: call_sync_or_async(self._call, interaction))

    def on_this_loop(self) -> None:
        self._score(self._call_from_loop)

    def unwind_thread(self) -> None:
        """Stop a plain agent that `on_this_loop` gave a thread."""
        if thread := self._thread:
            tell_to_unwind(thread)

    def _score(self, call: Callable[[Interaction], object]) -> None:
        episode = self._episode
        interaction = Interaction(episode)
        episode.unwinds_agent = True
        try:
            returned = call(interaction)
        except (KeyboardInterrupt, OutOfTime):
            raise
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            end_for(error, episode)
        else:
            if isinstance(returned, str) and not episode.done and not episode.progress.opened[0].attempts:
                episode.warnings.append("the agent returned text, which is ignored: pass SQL to submit_sql")
        finally:
            self.ended.set()
        episode.unwinds_agent = False
        hand_to_caller(interaction)

    def _call(self, interaction: Interaction) -> object:
        returned = self._agent(interaction)
        return self._with_its_loop(returned) if inspect.isawaitable(returned) else returned

    async def _with_its_loop(self, awaitable: Awaitable[object]) -> object:
        self._episode.loop = asyncio.get_running_loop()
        try:
            return await awaitable
        finally:
            self._episode.loop = None

    def _call_from_loop(self, interaction: Interaction) -> object:
        if suits_a_loop(self._agent) and not isinstance(self._agent, SelfTimed):
            returned = self._agent(interaction)
        else:
            returned = in_own_thread(self._call_in_thread, interaction)
        return pause_for(returned) if inspect.isawaitable(returned) else returned

    def _call_in_thread(self, interaction: Interaction) -> object:
        self._thread = threading.current_thread()
        try:
            return self._agent(interaction)
        finally:
            self._thread = None


def _note_stopped(episode: SharedEpisode) -> None:
    if episode.stop_reason != "deadline" and episode.error is None:
        episode.warnings.append("the agent did not return after the episode ended, and was stopped")


def _decisive_member(error: BaseException) -> BaseException:
    """The error that counts, out of a task group's. A fault of the harness comes before the agent's own."""
    while isinstance(error, BaseExceptionGroup):
        _, own_faults = error.split((HarnessError, ContextOverflow, EpisodeOver))
        error = (own_faults or error).exceptions[0]
    return error
