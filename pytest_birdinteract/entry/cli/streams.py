"""Keeps what a command prints from steering a terminal or CI, wherever the text came from."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from pytest_birdinteract.reports.text import for_a_log


class _Escaping:
    """A text stream that spells out control characters and CI commands.

    With `redraws`, a write may start with a carriage return, as a progress bar's does.
    """

    def __init__(self, stream: TextIO, *, redraws: bool) -> None:
        self._stream = stream
        self._redraws = redraws

    def write(self, text: str) -> int:
        start = "\r" if self._redraws and text.startswith("\r") else ""
        self._stream.write(start + for_a_log(text.removeprefix(start)))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escaped_output() -> Iterator[None]:
    with (
        redirect_stdout(cast(TextIO, _Escaping(sys.stdout, redraws=False))),
        redirect_stderr(cast(TextIO, _Escaping(sys.stderr, redraws=True))),
    ):
        yield
