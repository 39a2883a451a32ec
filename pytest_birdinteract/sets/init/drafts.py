"""The hidden folder in which `birdi init` or `generate` writes files before they join a set."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError

_PREFIX = ".birdi-init-"


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A place to write in, which is removed afterwards. So is `folder`, if it is new and stays empty."""
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _in_use(folder), tempfile.TemporaryDirectory(prefix=_PREFIX, dir=folder) as draft:
            yield Path(draft).absolute()
    except OSError as error:
        raise UsageError(f"Cannot write the set in {folder}: {error}. Name a folder you can write.") from None
    finally:
        for each in new_folders:
            with suppress(OSError):  # It stays once it holds the set.
                each.rmdir()


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A draft to fill, which becomes `out` when it is whole."""
    with draft_in(out.resolve().parent) as drafts:
        (draft := drafts / "set").mkdir()
        yield draft
        if out.is_dir():
            for each in draft.iterdir():
                each.rename(out / each.name)
        else:
            draft.rename(out)


@contextmanager
def _in_use(folder: Path) -> Iterator[None]:
    """Every command that has a draft here shares a lock. So with none, the drafts are of killed ones."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for left in folder.glob(f"{_PREFIX}*"):
                shutil.rmtree(left, ignore_errors=True)
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)
