"""Spares Python's garbage collector passes that would free little."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_OBJECTS_BETWEEN_PASSES = 200_000


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collector_slowed() -> Iterator[None]:
    """For work that builds much and keeps it, but may run too long to go without any collection."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_PASSES, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def kept_for_good(step: str) -> Iterator[None]:
    """For a step of a run's start, whose objects live to the end. No later pass looks at them."""
    with collector_paused():
        yield
        _freeze_once(step)


@cache
def _freeze_once(_step: str) -> None:
    """Only once, or the garbage of a process's later runs would never be freed."""
    gc.freeze()
