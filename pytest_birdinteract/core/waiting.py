"""Lets one piece of plain code serve both threads and event loops.

`on_loop` runs a function of ours on the caller's loop, in a greenlet. Where that function waits through this
module, it pauses and the loop goes on. Called from a thread, the same function simply blocks. So the rules of
an episode are written once, and a waiting episode holds no thread.

Code that may pause must hold no `threading` lock while it does, since the loop would wait for it for ever.
"""

import asyncio
import contextvars
import functools
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from pytest_birdinteract.core.pool import Pool
from pytest_birdinteract.core.threads import in_daemon_thread

T = TypeVar("T")

# SQL in flight takes one more thread, and up to two of a stock PostgreSQL server's 100 connections.
_POOL_THREADS = 24


class _Pausable(greenlet):
    """The stack of a function that `on_loop` runs."""


async def on_loop(function: Callable[..., T], *args: object) -> T:
    """Return `function(*args)`, and await whatever it pauses for."""
    stack = _Pausable(function)
    stack.gr_context = getcurrent().gr_context
    handed: Any = stack.switch(*args)
    while not stack.dead:
        try:
            value = await handed
        except BaseException as error:
            handed = stack.throw(type(error), error, error.__traceback__)
        else:
            handed = stack.switch(value)
    result: T = handed
    return result


def can_pause() -> bool:
    """Whether this code runs under `on_loop`."""
    return isinstance(getcurrent(), _Pausable)


def blocks_a_loop() -> bool:
    """Whether a wait here would stop an event loop: a coroutine has called a plain method."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return not can_pause()


def pause_for(awaitable: Awaitable[T]) -> T:
    """Await it. Only for code that `can_pause`."""
    loop_side = getcurrent().parent
    assert loop_side is not None and can_pause()
    result: T = loop_side.switch(awaitable)
    return result


def result_of(future: Future[T]) -> T:
    return pause_for(asyncio.wrap_future(future)) if can_pause() else future.result()


def wait_for_any(futures: Sequence[Future[Any]], seconds: float | None) -> None:
    """Wait until one of them is done, or for that long. None of them is cancelled."""
    if not can_pause():
        wait(futures, seconds, FIRST_COMPLETED)
        return
    woken = asyncio.get_running_loop().create_future()

    def wake(_done: object) -> None:
        # The loop may have closed since.
        with suppress(RuntimeError):
            woken.get_loop().call_soon_threadsafe(woken.cancel)

    for future in futures:
        future.add_done_callback(wake)
    pause_for(asyncio.wait([woken], timeout=seconds))


def sleep(seconds: float) -> None:
    if can_pause():
        pause_for(asyncio.sleep(seconds))
    else:
        time.sleep(seconds)


def in_pool(function: Callable[..., T], *args: object) -> T:
    """Do work that blocks for a limited time, such as SQL. On a loop, a few shared threads do it."""
    if not can_pause():
        return function(*args)
    return result_of(_pool().submit(_for_a_thread(function, args)))


def in_own_thread(function: Callable[..., T], *args: object) -> T:
    """Do work that may block for any time. On a loop, it gets a thread, so that nothing queues behind it."""
    if not can_pause():
        return function(*args)
    return result_of(in_daemon_thread(_for_a_thread(function, args)))


def on_background_loop(function: Callable[[], T]) -> Future[T]:
    """Start it under `on_loop`, on one loop of ours. There it can finish after its caller's loop has gone."""
    return asyncio.run_coroutine_threadsafe(on_loop(function), _background_loop())


async def to_the_end(awaitable: Awaitable[T]) -> T:
    """Await something that must not be left half done. A cancellation is raised once it has ended."""
    task = asyncio.ensure_future(awaitable)
    cancelled: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    result = task.result()
    if cancelled:
        raise cancelled
    return result


def is_being_cancelled() -> bool:
    """Whether somebody cancelled the running task. Otherwise a `CancelledError` is a fault like any other."""
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return False
    return task is not None and task.cancelling() > 0


def _for_a_thread(function: Callable[..., T], args: tuple[object, ...]) -> Callable[[], T]:
    context = contextvars.copy_context()

    def call() -> T:
        try:
            return context.run(function, *args)
        except StopIteration as error:
            # A loop's future cannot carry it, and would never be done.
            raise RuntimeError("StopIteration was raised") from error

    return call


@functools.cache
def _pool() -> Pool:
    return Pool(ThreadPoolExecutor(_POOL_THREADS, "birdi-pool").submit)


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    in_daemon_thread(loop.run_forever, name="birdi-background-loop")
    return loop


# A forked process has none of its parent's threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=_background_loop.cache_clear)
