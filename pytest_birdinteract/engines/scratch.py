"""Temporary folders, the removal of those that a killed run left, and work on several at once.

Each folder has a record, which its run keeps locked. The kernel releases the lock however the run ends,
so an unlocked record belongs to a dead run.
"""

import fcntl
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pytest_birdinteract.core.errors import UsageError

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(os.cpu_count() or 1, 4)
_REMOVERS = 8

_FORMAT_VERSION = 1
_SYSTEM_FOLDERS = (Path("/tmp"), Path("/var/tmp"))
_SUFFIX = ".lock"
_KILL_SECONDS = 5


class Scratch:
    """A new private folder, in the first temporary folder that is `usable`.

    A server that runs in it must take the folder's name as its `cluster_name`.
    """

    def __init__(self, usable: Callable[[Path], bool] = lambda _folder: True) -> None:
        name = f"{_name_prefix()}{secrets.token_hex(6)}"
        try:
            choices = (Path(tempfile.gettempdir()).resolve(), *_SYSTEM_FOLDERS)
            self.path = next(f for f in choices if _writable(f) and usable(f)) / name
            self._record = _records_folder() / f"{name}{_SUFFIX}"
            self._lock = os.fdopen(
                os.open(self._record, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", 0
            )
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._lock.write(
                json.dumps({"format_version": _FORMAT_VERSION, "folder": str(self.path)}).encode()
            )
            self.path.mkdir(mode=0o700)
        except (OSError, StopIteration) as error:
            raise UsageError(
                f"Cannot make a temporary folder for the databases: {str(error) or 'none is usable'}. "
                "Set TMPDIR to a folder with free space that every user can enter."
            ) from None

    def close(self) -> None:
        _remove(self.path, self._record)
        self._lock.close()


@contextmanager
def scratch_for_private_data() -> Iterator[Path]:
    """A folder that cannot wait for the next run's sweep. A shell removes it as soon as this process ends."""
    with closing(Scratch()) as scratch:
        command = ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', str(scratch.path)]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as remover:
            try:
                yield scratch.path
            finally:
                remover.kill()  # A forked process may hold the pipe open.


def sweep_scratch() -> None:
    """Stop the servers and remove the folders of this user's dead runs."""
    with suppress(OSError):
        for record in _records_folder().glob(f"{_name_prefix()}*{_SUFFIX}"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                _sweep(record)


def _sweep(record: Path) -> None:
    with os.fdopen(os.open(record, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        if os.fstat(stream.fileno()).st_uid != os.geteuid():
            return
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        content = json.load(stream)
        folder = Path(content["folder"])
        if content["format_version"] == _FORMAT_VERSION and folder.name == record.stem:
            kill_server_processes(folder)
            _remove(folder, record)


def kill_server_processes(folder: Path) -> None:
    """Kill the server of a scratch folder, and the backends that outlived it.

    A saved pid may have been reused. The folder's random name, in a process's title, is proof.
    """
    import psutil

    def kill_if_ours(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            # A zombie has no title, and stays for ever where nothing reaps orphans, as in many containers.
            words = process.cmdline() if process.name().startswith("postgres") else []
            is_backend = " ".join(words).startswith(f"postgres: {folder.name}: ")
            if is_backend or f"--cluster-name={folder.name}" in words:
                process.kill()
                return True
        return False

    deadline = time.monotonic() + _KILL_SECONDS
    while sum(map(kill_if_ours, psutil.process_iter())) and time.monotonic() < deadline:
        time.sleep(0.05)


def for_each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in threads. After an error or Ctrl-C nothing more is started, and running work is awaited."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def remove_tree(folder: Path) -> None:
    """Remove a folder in several threads, since some disks take milliseconds to free each file."""

    def remove_files(names: list[str], parent: int) -> None:
        for name in names:
            with suppress(OSError):
                os.unlink(name, dir_fd=parent)

    # RuntimeError: no thread can start once the interpreter is exiting.
    with suppress(OSError, RuntimeError), ThreadPoolExecutor(_REMOVERS) as pool:
        for _path, _folders, names, parent in os.fwalk(folder):
            if len(names) > _REMOVERS:
                wait([pool.submit(remove_files, names[n::_REMOVERS], parent) for n in range(_REMOVERS)])
    shutil.rmtree(folder, ignore_errors=True)


def _remove(folder: Path, record: Path) -> None:
    remove_tree(folder)
    if not folder.exists():
        record.unlink(missing_ok=True)


def _records_folder() -> Path:
    """Where scratch folders are listed. TMPDIR comes last, because the next run may have another one."""
    return next(filter(_writable, _SYSTEM_FOLDERS), None) or Path(tempfile.gettempdir())


def _writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK | os.X_OK)


def _name_prefix() -> str:
    return f"birdi-{os.geteuid()}-"
