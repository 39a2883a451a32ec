"""Works on several databases at once. Copying files and waiting for a server both release the GIL."""

import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)
_REMOVERS = 8


def for_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """After an error or Ctrl-C nothing more is started, and what is under way is awaited."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def remove_tree(folder: Path) -> None:
    """A disk that discards freed blocks takes milliseconds for each of a cluster's thousands of files."""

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
