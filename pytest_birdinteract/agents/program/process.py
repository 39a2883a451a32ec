"""The harness's hold on a running program, through its keeper."""

import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_birdinteract.values.errors import HarnessError

_KEEPER = Path(__file__).with_name("keeper.py")
_BYTES_KEPT_AT_EACH_END = 32_768
_ENDING_SECONDS = 30


class Process:
    """Starts in a new, empty folder inside `scratch`, which the keeper removes at the end."""

    def __init__(
        self, words: Sequence[str], environment: Mapping[str, str], task: str, scratch: Path
    ) -> None:
        folder, task_file = scratch / "work", scratch / "task.txt"
        folder.mkdir()
        # A file, because a pipe would block on a program that does not read it.
        task_file.write_text(task, encoding="utf-8", errors="replace")
        self._line, theirs = socket.socketpair()
        with theirs, task_file.open("rb") as stdin:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", _KEEPER, str(theirs.fileno()), scratch, *words],
                cwd=folder,
                env={**environment, "PWD": str(folder)},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=[theirs.fileno()],
                # Ctrl-C must reach only the harness, or the program's death would look like its own fault.
                start_new_session=True,
            )
        self._head = self._tail = b""
        self._size = 0
        self._reader = threading.Thread(target=self._read, name="birdi-output", daemon=True)
        self._reader.start()

    def wait(self, seconds: float) -> int | None:
        """The exit status, negative for a signal, or None while the program runs."""
        self._line.settimeout(seconds)
        try:
            report = self._line.recv(1024).decode()
        except TimeoutError:
            return None
        if not report.removeprefix("-").isdecimal():
            raise HarnessError(f"The agent's program {report or 'lost the process that watched it'}.")
        return int(report)

    def end(self) -> str:
        """End the process tree, and return what it printed."""
        self._line.close()
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(_ENDING_SECONDS)
        self._reader.join(1)
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def _read(self) -> None:
        assert self._keeper.stdout
        with self._keeper.stdout as stream:
            while part := stream.read(1 << 16):
                room = _BYTES_KEPT_AT_EACH_END - len(self._head)
                self._size += len(part)
                self._head += part[:room]
                self._tail = (self._tail + part[room:])[-_BYTES_KEPT_AT_EACH_END:]
