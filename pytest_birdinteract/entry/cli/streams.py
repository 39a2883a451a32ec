"""Keeps what a command prints from steering a terminal or CI, and a closed pipe from ending the command."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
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
        with self._even_if_unread():
            self._stream.write(start + for_a_log(text.removeprefix(start)))
        return len(text)

    def flush(self) -> None:
        with self._even_if_unread():
            self._stream.flush()

    @contextmanager
    def _even_if_unread(self) -> Iterator[None]:
        """Once the reader has left, as `head` does, the text is dropped and the work goes on."""
        try:
            yield
        except BrokenPipeError:
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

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
        try:
            yield
        finally:
            # Python's own flush at exit would fail on a closed pipe, and change the exit code.
            sys.stdout.flush()
