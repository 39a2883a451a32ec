"""Spares Python's garbage collector passes that would free little."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def freeze_once() -> None:
    """Exempt all that is loaded from collection. Only once, or a later run's garbage would never be freed."""
    gc.freeze()
