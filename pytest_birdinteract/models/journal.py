"""Every paid call of a run, so that a resumed episode replays its replies and no cost is forgotten."""

import asyncio
import json
import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.codec import from_plain, to_json
from pytest_birdinteract.core.errors import ContextOverflow, HarnessError, UsageError
from pytest_birdinteract.core.files import append_line
from pytest_birdinteract.core.fingerprints import journal_name
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.core.threads import Deadline, in_daemon_thread
from pytest_birdinteract.core.waiting import can_pause, on_background_loop, pause_for

_LONGEST_PAUSE = 3600
_FORMAT_VERSION = 1

T = TypeVar("T")


@dataclass(frozen=True)
class CallResult:
    """What one model call came to.

    It is a `reply`, an `overflow` of the context, or neither: a reply that was paid for and is `unusable`.
    `notes` say what had to be changed for the model, and `warnings` what seems wrong with its server.
    """

    usage: Usage = field(default_factory=Usage)
    reply: ModelReply | None = None
    overflow: str | None = None
    unusable: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def deliver(self) -> ModelReply:
        if self.reply is None:
            raise ContextOverflow(self.overflow)
        return self.reply

    def from_cache(self) -> "CallResult":
        """The same result, with nothing to pay."""
        calls = self.usage.calls
        return replace(
            self, usage=Usage(calls, cached_calls=calls, cut_off_replies=self.usage.cut_off_replies)
        )


@dataclass(frozen=True)
class JournalEntry:
    """A line of a journal. Those of one `key` are replayed in order. One with no key is only counted."""

    item_id: str
    role: Role
    key: str | None
    outcome: CallResult  # The name is stored.
    format_version: int = _FORMAT_VERSION


class Journal:
    """The record of a run's model calls: a file for each item, and the sums of them all.

    With no folder it only adds up. It has no lock, so callers must take turns.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.by_item: dict[str, dict[Role, Usage]] = {}
        self.total: dict[Role, Usage] = {}
        self.notes: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        for path in sorted(folder.glob("*.jsonl")) if folder else ():
            for entry in filter(None, _read(path)):
                self._count(entry)

    def add(self, entry: JournalEntry) -> None:
        """Raises `OSError`."""
        self._count(entry)
        if path := self._path(entry.item_id):
            path.parent.mkdir(parents=True, exist_ok=True)
            append_line(path, to_json(entry))

    def results(self, item_id: str) -> dict[str, deque[CallResult]]:
        found: dict[str, deque[CallResult]] = defaultdict(deque)
        path = self._path(item_id)
        for entry in _read(path) if path and item_id in self.by_item else ():
            if entry is None:
                # After a gap, replies would go to the wrong calls.
                break
            if entry.key is not None:
                found[entry.key].append(entry.outcome)
        return dict(found)

    def _path(self, item_id: str) -> Path | None:
        return self._folder and self._folder / f"{journal_name(item_id)}.jsonl"

    def _count(self, entry: JournalEntry) -> None:
        for sums in (self.by_item.setdefault(entry.item_id, {}), self.total):
            sums[entry.role] = sums.get(entry.role, Usage()) + entry.outcome.usage
        self.notes |= dict.fromkeys(entry.outcome.notes)
        self.warnings |= dict.fromkeys(entry.outcome.warnings)


def _read(path: Path) -> Iterator[JournalEntry | None]:
    """None stands for a damaged line. A last line that was never finished is left out."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"Cannot read the model replies in {path}: {error.strerror}.") from None
    for line in lines:
        try:
            plain = json.loads(line)
            if plain["format_version"] > _FORMAT_VERSION:
                raise UsageError(
                    f"{path} was written by a newer pytest-birdinteract. Upgrade to resume this run."
                )
            yield from_plain(plain, JournalEntry)
        except (ValueError, KeyError, TypeError):
            yield None


class ItemCalls:
    """The model calls of one try at an item. Once it is stopped, every wait ends by raising the reason."""

    def __init__(self, item_id: str, earlier: dict[str, deque[CallResult]]) -> None:
        self.item_id = item_id
        self._earlier = earlier
        self._sent: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._stopped: HarnessError | None = None
        self._paused: set[Future[None]] = set()

    def advance(self, key: str, request_hash: str) -> tuple[CallResult | None, int]:
        """The result to replay, if any, and how often this request was made before."""
        with self._changed:
            self.raise_if_stopped()
            self._sent[request_hash] += 1
            waiting = self._earlier.get(key)
            return waiting.popleft() if waiting else None, self._sent[request_hash] - 1

    def stop(self, reason: HarnessError) -> None:
        with self._changed:
            self._stopped = reason
            self._earlier.clear()
            self._sent.clear()
            self._wake()

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise type(self._stopped)(*self._stopped.args)

    def sleep(self, seconds: float) -> None:
        self._wait(lambda: False, seconds)

    def run(self, work: Callable[[], T], seconds: float | None, *, pauses: bool) -> Future[T]:
        """Wait for `work`, for at most that long.

        An HTTP call cannot be interrupted, so it runs on a thread that nobody has to wait for. If the caller
        is on an event loop, work that `pauses` shares one such thread.
        """
        self.raise_if_stopped()
        if pauses and can_pause():
            result = on_background_loop(work)
        else:
            result = in_daemon_thread(work, name="birdi-model-call")
        result.add_done_callback(self._wake)
        self._wait(result.done, seconds)
        return result

    def _wake(self, _result: object = None) -> None:
        with self._changed:
            self._changed.notify_all()
            while self._paused:
                if (waiter := self._paused.pop()).set_running_or_notify_cancel():
                    waiter.set_result(None)

    def _pause(self, done: Callable[[], bool], seconds: float) -> None:
        """Wait on an event loop, with no thread."""
        deadline = Deadline(seconds)
        while (left := deadline.time_left()) > 0:
            with self._changed:
                if done() or self._stopped:
                    return
                self._paused.add(waiter := Future[None]())
            woken = asyncio.wrap_future(waiter)
            try:
                pause_for(asyncio.wait([woken], timeout=min(left, _LONGEST_PAUSE)))
            finally:
                woken.cancel()
                with self._changed:
                    self._paused.discard(waiter)

    def _wait(self, done: Callable[[], bool], seconds: float | None) -> None:
        if can_pause():
            self._pause(done, math.inf if seconds is None else seconds)
        else:
            with self._changed:
                self._changed.wait_for(lambda: done() or self._stopped, seconds)
        if not done():
            self.raise_if_stopped()
