"""Loads the Python code that a user names, calls it whether sync or async, and shows its faults."""

import asyncio
import atexit
import importlib
import inspect
import sys
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_birdinteract.core.errors import HarnessError, UsageError
from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.core.waiting import (
    blocks_a_loop,
    can_pause,
    in_own_thread,
    is_being_cancelled,
    pause_for,
)

_PACKAGE = str(Path(__file__).parents[1])

_HEARTBEAT_SECONDS = 0.1
_TIDYING_SECONDS = 5

_OF_ANOTHER_LOOP = ("is bound to a different event loop", "attached to a different loop")
_SEVERAL_LOOPS = (
    "uses something that belongs to another event loop. In a coroutine, call tools with acall. Play all "
    "episodes that share it on one loop, with Benchmark.aplay: those that threads play at once each have "
    "their own."
)

# Loops are used again, because an async client made at import works only on the loop that first used it.
_idle_loops: list[asyncio.AbstractEventLoop] = []


def load_callable(reference: str, what: str, beside: Path | None = None) -> Callable[..., Any]:
    """Find MODULE:NAME, where MODULE is a `.py` file, or imports from `beside` or the working folder."""
    module_name, _, name = reference.rpartition(":")
    try:
        module = _import(module_name, beside)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"Cannot import {module_name} for the {what} {reference}: {type(error).__name__}: {error}. "
            "Give MODULE:NAME, where MODULE imports from this folder, or PATH.py:NAME."
        ) from None
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise UsageError(f"{module_name} has no callable named {name!r}. Name the {what} as MODULE:NAME.")
    return found


def users_traceback(error: BaseException) -> str:
    """The traceback from the user's first frame on, without ours."""
    summary = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in summary.stack if not frame.filename.startswith(_PACKAGE)]
    while frames and "asyncio" in Path(frames[0].filename).parts:
        del frames[0]
    summary.stack = traceback.StackSummary.from_list(frames)
    return "".join(summary.format()).rstrip()


def fault_of_another_loop(error: BaseException, whose: str) -> HarnessError | None:
    """A harness error, if `error` says that an object was used on a second event loop. Else None."""
    if isinstance(error, RuntimeError) and any(words in str(error) for words in _OF_ANOTHER_LOOP):
        return HarnessError(f"{whose} {_SEVERAL_LOOPS} ({error})")
    return None


def _import(name: str, beside: Path | None) -> ModuleType:
    folders = [Path.cwd(), beside] if beside else [Path.cwd()]
    if name.endswith(".py"):
        file = (beside / name if beside and (beside / name).exists() else Path(name)).resolve(strict=True)
        folders, name = [file.parent], file.stem
    for folder in map(str, folders):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def is_async(function: Callable[..., Any]) -> bool:
    """Whether it is declared `async`. A plain function may still return something to await."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def suits_a_loop(function: Callable[..., Any]) -> bool:
    """Whether it can be called without blocking an event loop: it is async, or one of our own."""
    while isinstance(function, partial):
        function = function.func
    return is_async(function) or str(getattr(function, "__module__", "")).startswith("pytest_birdinteract.")


def call_sync_or_async(
    function: Callable[[Any], Any], argument: object, loop: asyncio.AbstractEventLoop | None = None
) -> Any:
    """Call a player or a tool, and await its result if need be: on `loop`, if that is running."""
    result = function(argument) if suits_a_loop(function) else in_own_thread(function, argument)
    if not inspect.isawaitable(result):
        return result
    if can_pause():
        return pause_for(_without_own_cancellation(result))
    if blocks_a_loop():
        # A coroutine has called a plain method, and loops do not nest.
        return in_daemon_thread(_wait_for, result).result()
    if loop and loop.is_running():
        return _wait_on(loop, result)
    return _wait_for(result)


async def _without_own_cancellation(awaitable: Awaitable[Any]) -> Any:
    """Await it. A `CancelledError` of its own becomes an ordinary error, so that the caller goes on."""
    try:
        return await awaitable
    except asyncio.CancelledError as error:
        if is_being_cancelled():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error


def _wait_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[Any]) -> Any:
    async def without_exit() -> Any:
        try:
            return await awaitable
        except SystemExit as error:
            # It would end the loop, which is not ours.
            raise RuntimeError(f"SystemExit: {error}") from error

    future = asyncio.run_coroutine_threadsafe(without_exit(), loop)
    try:
        # In short waits, so that this thread can be stopped at its deadline.
        while not future.done() and not loop.is_closed():
            wait([future], _HEARTBEAT_SECONDS)
        return future.result(0)
    finally:
        if not loop.is_closed():
            future.cancel()


class _DaemonThreads(ThreadPoolExecutor):
    """An executor with a daemon thread for each call. A loop accepts only a `ThreadPoolExecutor`."""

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
    """Wake the loop regularly: a thread can be stopped at its deadline only while it runs Python."""
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)


@atexit.register
def _close_loops() -> None:
    while _idle_loops:
        _idle_loops.pop().close()
