"""An episode that a script plays itself: one tool call, or one of a model's messages, at a time."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, Self

from pytest_birdinteract.core.chat import Message
from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.records import Chat, EpisodeRecord
from pytest_birdinteract.core.waiting import in_pool, on_loop, to_the_end
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.agents.driver import end_for
from pytest_birdinteract.episode.interaction import Interaction, episode_of
from pytest_birdinteract.episode.shared import SharedEpisode
from pytest_birdinteract.episode.turns import Turns
from pytest_birdinteract.models.policy_replies import read_policy_reply
from pytest_birdinteract.models.replies import sendable
from pytest_birdinteract.runs.item_run import ItemRun


class Ending:
    """How an episode ended. Taking the gold out of its record waits until somebody reads that."""

    def __init__(self, reward: float, make_record: Callable[[], EpisodeRecord]) -> None:
        self.reward = reward
        self._record: EpisodeRecord | Callable[[], EpisodeRecord] = make_record

    @property
    def record(self) -> EpisodeRecord:
        if callable(record := self._record):
            record = self._record = record()
        return record


Finish = Callable[[ItemRun], Ending]

# Not in the episodes themselves, so that nothing leads from them to the gold.
_ENDINGS: "weakref.WeakKeyDictionary[OpenEpisode, Ending]" = weakref.WeakKeyDictionary()


class OpenEpisode(Interaction):
    """An `Interaction` that its caller ends, with `close` or by leaving a `with` block.

    `messages` and `step` play the built-in agent's conversation, with the caller in place of its model.
    An exception in the `with` block is scored as the agent's.
    """

    def __init__(self, item_run: ItemRun, finish: Finish) -> None:
        super().__init__(item_run.episode)
        self._closed = False
        # Weak, like the episode itself, so that nothing leads from here to the gold.
        self._item_run = weakref.ref(item_run)
        self._finish: Callable[[], Finish | None] = weakref.WeakMethod(finish)
        self._chat: Chat | None = None
        self._steps = Turns()

    @property
    def record(self) -> EpisodeRecord | None:
        """None until the episode is closed."""
        return _ENDINGS[self].record if self._closed else None

    @property
    def reward(self) -> float:
        """What has been earned so far. An ERROR earns nothing."""
        if self._closed:
            return _ENDINGS[self].reward
        episode = episode_of(self)
        return episode.progress.reward if episode.error is None else 0.0

    @property
    def request(self) -> str:
        return self.record.phases[-1].request if self.record else super().request

    @property
    def phase(self) -> int:
        return len(self.record.phases) if self.record else super().phase

    @property
    def budget_left(self) -> float:
        return self.record.budget.left if self.record else super().budget_left

    @property
    def messages(self) -> list[Message]:
        """What the built-in agent would send to its model now. After the end, the whole conversation."""
        return list(sendable(self._current().messages))

    @property
    def step_tools(self) -> list[dict[str, Any]]:
        """The tools that the built-in agent would send with `messages`: none, if it acts in text."""
        return list(to_plain(self._current().tools))

    @property
    def step_arguments(self) -> dict[str, Any]:
        """What else it would send, such as the protocol's token cap and stop words."""
        return self._started().arguments()

    def step(self, message: object, *, cut_off: bool = False) -> list[Message]:
        """Play the model's reply to `messages`, and return the messages that follow it.

        `message` is an assistant message, as a dict or a client's object, or only its text. `cut_off` says
        that it ended at the token limit. Once the episode is over, a step does nothing and returns [].
        """
        with self._steps.queued():
            if self.done:
                return []
            conversation, episode = self._started(), episode_of(self)
            sent = conversation.next_messages()
            reply = read_policy_reply(message, sent, cut_off=cut_off)
            # A reply from `complete` is in the transcript already.
            if message is not episode.last_completion:
                episode.note_reply(reply)
            episode.last_completion = None
            conversation.step(reply)
            episode.chat = Chat(conversation.chat(sent, reply), conversation.specs())
            return list(sendable(_added(sent, list(self._current().messages))))

    async def astep(self, message: object, *, cut_off: bool = False) -> list[Message]:
        """`step`, without blocking the event loop."""
        return await on_loop(lambda: self.step(message, cut_off=cut_off))

    def close(self) -> EpisodeRecord:
        """End the episode as it stands, store it and free its database."""
        self._close()
        return _ENDINGS[self].record

    async def aclose(self) -> EpisodeRecord:
        """`close`, without blocking the event loop."""
        await self._aclose()
        return _ENDINGS[self].record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._end_for(error)
        self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._end_for(error)
        await self._aclose()

    def _close(self) -> None:
        item_run, finish = self._item_run(), self._finish()
        if item_run and finish:
            finish(item_run)

    async def _aclose(self) -> None:
        item_run, finish = self._item_run(), self._finish()
        if item_run and finish:
            await finish_on_loop(item_run, finish)

    def _end_for(self, error: BaseException | None) -> None:
        if error is None or (item_run := self._item_run()) is None:
            return
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError | GeneratorExit):
            item_run.interrupt()
        else:
            end_for(error, item_run.episode)

    def _started(self) -> Conversation:
        """It is never kept here, because a protocol's conversation holds the episode, and so the gold."""
        episode_of(self)
        item_run = self._item_run()
        assert item_run
        return item_run.conversation()

    def _current(self) -> Chat:
        """The messages and tools to send now, or the last ones once the episode is closed."""
        if self._chat is None or not self._closed:
            conversation, episode = self._started(), episode_of(self)
            self._chat = Chat(conversation.next_messages(), conversation.specs())
            if episode.done and episode.chat:
                self._chat = episode.chat
        return self._chat

    def _behind(self) -> SharedEpisode:
        episode = self._episode()
        if self._closed or episode is None:
            raise UsageError("This episode is closed. Start another with Benchmark.episode().")
        return episode


class OpeningEpisode:
    """What `Benchmark.aepisode` returns. Use it in `async with`, or await it and call `aclose` later."""

    def __init__(self, opening: Callable[[], Coroutine[Any, Any, OpenEpisode]]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, OpenEpisode]:
        return self._opening().__await__()

    async def __aenter__(self) -> OpenEpisode:
        self._episode = await self._opening()
        return self._episode

    def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Awaitable[None]:
        return self._episode.__aexit__(kind, error, traceback)


def end_with(episode: OpenEpisode, ending: Ending) -> None:
    _ENDINGS[episode] = ending
    episode._closed = True


async def finish_on_loop(item_run: ItemRun, finish: Finish) -> Ending:
    """Store an episode and free its database, even if the caller is cancelled meanwhile."""

    def settle_and_finish() -> Ending:
        item_run.episode.settle()
        return in_pool(finish, item_run)

    return await to_the_end(on_loop(settle_and_finish))


def _added(sent: list[Message], now: list[Message]) -> list[Message]:
    """What follows the reply. A protocol that rewrites its one message gives that message anew."""
    kept = 0
    while kept < min(len(sent), len(now)) and sent[kept] == now[kept]:
        kept += 1
    new = now[kept:]
    return new[1:] if new and new[0]["role"] == "assistant" else new
