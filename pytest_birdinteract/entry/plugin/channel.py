"""Carries `Controller` calls from a worker to the controller, over xdist's own connection.

So litellm is imported once, and keys, limits and the run folder stay in one process, also when workers
are on other machines. A message is one ASCII JSON string: `[call number, kind, payload]`.
"""

import itertools
import json
import queue
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, get_type_hints

from pytest_birdinteract.core import errors
from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.codec import from_plain, to_json
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.core.waiting import in_own_thread
from pytest_birdinteract.runs.controller import Assignment, Controller, SharedInputs
from pytest_birdinteract.runs.selection import Selection

T = TypeVar("T")

_LOST = "The run's controller has stopped."


def serve(channel: Any, controller: Controller) -> None:
    """Answer one worker's calls. One that waits gets a thread, as execnet's carries all of its messages."""

    def send(*message: Any) -> None:
        # A worker that has crashed needs no answer.
        with suppress(OSError):
            channel.send(to_json(message))

    def receive(text: str) -> None:
        number, name, plain = json.loads(text)
        if "on_wait" in _parameters_of(name):
            in_daemon_thread(answer, number, name, plain)
        else:
            answer(number, name, plain)

    def answer(number: int, name: str, plain: dict[str, Any]) -> None:
        try:
            kinds = _parameters_of(name)
            arguments: dict[str, Any] = {key: from_plain(value, kinds[key]) for key, value in plain.items()}
            if "on_wait" in kinds:
                arguments["on_wait"] = lambda seconds: send(number, "wait", seconds)
            send(number, "result", getattr(controller, name)(**arguments))
        except Exception as error:
            fault = error if isinstance(error, errors.ContextOverflow) else errors.as_harness_error(error)
            known = next(kind for kind in type(fault).__mro__ if kind.__module__ == errors.__name__)
            send(number, "error", [known.__name__, str(fault)])

    channel.setcallback(receive)


@cache
def _parameters_of(call: str) -> dict[str, Any]:
    return get_type_hints(getattr(Controller, call))


class RemoteController:
    """A worker's `Controller`. Any thread may call it."""

    def __init__(self, channel: Any) -> None:
        self.on_lost: Callable[[errors.FatalError], None] = lambda _: None
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}
        self._lost = False
        channel.setcallback(self._receive, endmarker=None)

    def select(self, selection: Selection) -> None:
        self._call("select", type(None), selection=selection)

    def shared_inputs(self) -> SharedInputs:
        return self._call("shared_inputs", SharedInputs)

    def assign(self, item_id: str) -> Assignment:
        return self._call("assign", Assignment, item_id=item_id)

    def documentation(self, database: str) -> Database:
        return self._call("documentation", Database, database=database)

    def file_bytes(self, database: str, offset: int) -> bytes:
        return self._call("file_bytes", bytes, database=database, offset=offset)

    def complete(self, item_id: str, request: ModelRequest, on_wait: Callable[[float], None]) -> ModelReply:
        return in_own_thread(
            lambda: self._call("complete", ModelReply, on_wait, item_id=item_id, request=request)
        )

    def finish(self, record: EpisodeRecord, *, interrupted: bool = False) -> EpisodeRecord:
        return self._call("finish", EpisodeRecord, record=record, interrupted=interrupted)

    def _call(
        self, name: str, kind: type[T], on_wait: Callable[[float], None] | None = None, **arguments: Any
    ) -> T:
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        try:
            if self._lost:
                raise errors.FatalError(_LOST)
            self._channel.send(to_json([number, name, arguments]))
            while True:
                what, payload = replies.get()
                if what == "result":
                    return from_plain(payload, kind)
                if what == "error":
                    raise getattr(errors, payload[0])(payload[1])
                if on_wait:
                    on_wait(payload)
        except OSError:
            raise errors.FatalError(_LOST) from None
        finally:
            del self._waiting[number]

    def _receive(self, text: str | None) -> None:
        if text is None:
            self._lost = True
            self.on_lost(errors.FatalError(_LOST))
            for replies in list(self._waiting.values()):
                replies.put(("error", [errors.FatalError.__name__, _LOST]))
            return
        number, what, payload = json.loads(text)
        if waiting := self._waiting.get(number):
            waiting.put((what, payload))
