"""Uses `ModelCalls` as the plugin does, where a whole run would be too slow for a table of cases."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.settings import ModelSpec, Settings
from pytest_birdinteract.core.waiting import on_loop
from pytest_birdinteract.runs.model_calls import ModelCalls
from tests.support.model_server import DEFAULT_MODELS, Call, Fault, Reply

APIS = tuple(DEFAULT_MODELS)
TOOLS = [
    {"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}
]
NONSENSE = {
    "no-content": Reply(None),
    "blank": Reply(" \n"),
    "nul-and-surrogate": Reply("a\0b\ud83d"),
    "broken-json": Reply(calls=[Call("look", '{"sql": "SELECT')]),
    "json-but-no-object": Reply(calls=[Call("look", "[1]"), Call("look", ""), Call("look", '{"a": NaN}')]),
    "surrogate-in-json": Reply(calls=[Call("look", {"a": "\ud83d"})]),
    "odd-names": Reply(calls=[Call("functions.look<|x|>"), Call(""), Call("é" * 99)]),
    "odd-ids": Reply(calls=[Call("look", id=""), Call("look", id="same"), Call("look", id="same")]),
}


def busy(status=503):
    """A passing fault, which asks for no wait."""
    return Fault(status, headers={"Retry-After": 0})


class Caller:
    """`waits` lists the seconds that were given back to the episode."""

    def __init__(self, server, api="openai", *, model=None, args=(), journal=None, **settings):
        spec = ModelSpec(model or DEFAULT_MODELS[api], server.args(api) | dict(args))
        models = dict.fromkeys(("agent", "user", "judge"), spec)
        self.calls = ModelCalls(Settings("demo", models=models, **settings), journal)
        self.calls.check()
        self.waits = []

    def ask(self, text="Hello?", *, item="task_1", repeat=0, role="agent", **fields):
        messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
        return self.calls.complete(item, repeat, ModelRequest(role, messages, **fields), self.waits.append)

    def ask_on_a_loop(self, *args, **kwargs):
        """Ask as an episode of `aplay` does."""
        return asyncio.run(on_loop(lambda: self.ask(*args, **kwargs)))

    def start(self, *args, **kwargs):
        """Ask on another thread, and return the future."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self.ask, *args, **kwargs)
        pool.shutdown(wait=False)
        return future

    @property
    def spent(self):
        return self.calls.total_usage()["agent"]


both_ways = pytest.mark.parametrize("way", [Caller.ask, Caller.ask_on_a_loop])


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
