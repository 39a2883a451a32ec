"""Catches what one thread prints, because a test's words may hold gold. Other threads print as before."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_CHARACTERS_KEPT = 4000


class Printed:
    def __init__(self) -> None:
        self.text = ""


_listeners: dict[int, Printed] = {}
_lock = threading.Lock()


class _Diverter:
    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        printed = _listeners.get(threading.get_ident())
        if printed is None:
            return self.stream.write(text)
        printed.text = (printed.text + text)[-_CHARACTERS_KEPT:]
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


# `print` holds no reference to the stream it writes to, so freeing one under another thread crashes Python.
_diverters: dict[int, _Diverter] = {}


@contextmanager
def catching_output(printed: Printed) -> Iterator[None]:
    thread = threading.get_ident()
    try:
        with _lock:
            _listeners[thread] = printed
            for name in ("stdout", "stderr"):
                if not isinstance(stream := getattr(sys, name), _Diverter):
                    setattr(sys, name, _diverters.setdefault(id(stream), _Diverter(stream)))
        yield
    finally:
        with _lock:
            _listeners.pop(thread, None)
            for name in ("stdout", "stderr"):
                if not _listeners and isinstance(stream := getattr(sys, name), _Diverter):
                    setattr(sys, name, stream.stream)
