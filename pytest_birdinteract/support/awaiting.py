"""Calls a user's code, sync or async, from a thread of ours."""

import asyncio
import atexit
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from pytest_birdinteract.support.threads import in_daemon_thread

_HEARTBEAT_SECONDS = 0.1
_TIDYING_SECONDS = 5

# Loops are used again, because an async client made at import works only on the loop that first used it.
_idle_loops: list[asyncio.AbstractEventLoop] = []


def call_sync_or_async(function: Callable[[Any], Any], argument: object) -> Any:
    result = function(argument)
    if not inspect.isawaitable(result):
        return result
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # An async agent is asking an async user, and loops do not nest.
        return in_daemon_thread(_wait_for, result).result()
    return _wait_for(result)


class _DaemonThreads(ThreadPoolExecutor):
    """A loop takes no other kind of executor."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        return in_daemon_thread(partial(function, *args, **keywords))


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    try:
        loop = _idle_loops.pop()
    except IndexError:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_DaemonThreads())
    heartbeat = loop.create_task(_keep_awake())
    try:
        return loop.run_until_complete(awaitable)
    finally:
        left_over = {heartbeat, *asyncio.all_tasks(loop)}
        for task in left_over:
            task.cancel()
        _, stuck = loop.run_until_complete(asyncio.wait(left_over, timeout=_TIDYING_SECONDS))
        if not stuck:
            _idle_loops.append(loop)


async def _keep_awake() -> None:
    """A thread can be stopped at its deadline only while it runs Python."""
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)


@atexit.register
def _close_loops() -> None:
    while _idle_loops:
        _idle_loops.pop().close()
