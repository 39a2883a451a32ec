"""An outside program: its command line, its environment and its running process."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_birdinteract.core.errors import HarnessError, UsageError
from pytest_birdinteract.core.secrets import hide_passwords

_SCRIPT = re.compile(r"[^\s-]\S*\.(py|sh|js|mjs|ts|rb)")
_SHELL_OPERATORS = ("|", "||", "&&", ">", ">>", "<", "2>&1")
_HARNESS_VARIABLE = re.compile(r"PYTEST_\w+|BIRDI_(HOME|SERVE_TOKEN)|OLDPWD")
_LIBPQ_VARIABLE = re.compile(r"PG[A-Z]+")

_KEEPER = Path(__file__).with_name("keeper.py")
_BYTES_KEPT_AT_EACH_END = 32_768
_ENDING_SECONDS = 30


def command_words(command: str, option: str = "--birdi-agent-cmd") -> list[str]:
    """Raises `UsageError` for a command that could not start in any episode."""
    try:
        program, *arguments = shlex.split(command) or [""]
    except ValueError as error:
        raise UsageError(f"{option} cannot be split into words: {error}. Check its quotes.") from None
    if re.match(r"\w+=", program) or any(word in _SHELL_OPERATORS for word in arguments):
        raise UsageError(
            f"{option} is not run by a shell, so it cannot set variables, pipe or redirect. "
            "Put that in a script, or use sh -c '...'."
        )
    if not (found := shutil.which(os.path.expanduser(program))):  # noqa: PTH111 (Path drops a leading ./)
        raise UsageError(
            f"{option}: {program!r} is not a program on PATH, nor the path of an executable file. "
            "For a script, put its interpreter first, as in: python agent.py"
        )
    if arguments and _SCRIPT.fullmatch(arguments[0]) and not _existing(arguments[0]):
        raise UsageError(f"{option}: there is no script {arguments[0]} in {Path.cwd()}. Correct its path.")
    return [str(Path(found).absolute()), *map(_anchored, arguments)]


def inherited_environment(db_url: str | None) -> dict[str, str]:
    """Our environment, less what leads to the run's server or gold. In a worker, `db_url` is masked."""

    def is_ours(name: str, value: str) -> bool:
        if db_url and (_LIBPQ_VARIABLE.fullmatch(name) or hide_passwords(db_url) in hide_passwords(value)):
            return True
        return bool(_HARNESS_VARIABLE.fullmatch(name))

    environment = {name: value for name, value in os.environ.items() if not is_ours(name, value)}
    for name in ("PATH", "PYTHONPATH"):
        if environment.get(name):
            folders = (str(Path(folder).absolute()) for folder in environment[name].split(os.pathsep))
            environment[name] = os.pathsep.join(folders)
    # A proxy could not reach the episode's tools, and must not see their token.
    direct = ",".join(filter(None, [environment.get("no_proxy") or environment.get("NO_PROXY"), "127.0.0.1"]))
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environment) and direct[0] != "*":
        environment |= {"no_proxy": direct, "NO_PROXY": direct}
    return environment


def _anchored(word: str) -> str:
    option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    return f"{option}{equals}{_existing(value) or value}"


def _existing(word: str) -> Path | None:
    """A bare word must name a file, because a subcommand such as `run` may also be a folder here."""
    try:
        path = Path(word).expanduser()
        return path.absolute() if path.is_file() or ("/" in word and path.exists()) else None
    except (OSError, RuntimeError):
        return None


class Process:
    """A running program. It starts in a new folder inside `scratch`, which is removed at the end."""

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
        self._report = ""
        self._reader = threading.Thread(target=self._read, name="birdi-output", daemon=True)
        self._reader.start()

    def wait(self, seconds: float) -> int | None:
        """The exit status, negative for a signal, or None while the program runs."""
        self._line.settimeout(seconds)
        try:
            report = self._report = self._report or self._line.recv(1024).decode()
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
