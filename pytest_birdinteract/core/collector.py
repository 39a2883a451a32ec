"""Keeps Python's garbage collector away from work that frees little."""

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
    """What is loaded by now lives to the end. In a later run of the same process, that is not so."""
    gc.freeze()
