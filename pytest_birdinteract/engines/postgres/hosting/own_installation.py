"""The PostgreSQL that `birdi setup postgres` installs under our home.

Its programs look for their time zones at a fixed path. That path is relative, so the installation still works
when the home is moved, and when the server's user cannot enter the home and is given a copy.
"""

import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path

import filelock

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.extras import require_extra
from pytest_birdinteract.core.files import birdi_home
from pytest_birdinteract.core.releases import OFFICIAL_POSTGRESQL
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.scratch import remove_tree

# Where the programs expect their installation, seen from the server's data folder.
PREFIX = "../../installation"
_MARK = "installed-by-birdi"
_NOT_FOR_THE_SERVER = shutil.ignore_patterns("include", "conda-meta", "terminfo", "doc", "man", "*.a")


def own_folder() -> Path:
    return birdi_home() / f"postgresql-{OFFICIAL_POSTGRESQL}"


def is_own(programs: Path) -> bool:
    """Whether this folder of programs is one of ours, under any home."""
    return (programs.parent / _MARK).exists()


def install(progress: ShowProgress, works: Callable[[], bool]) -> None:
    """Install it unless it `works`. It appears in one step, so a run never finds a part of it."""
    target = own_folder()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(target.with_suffix(".lock"))
        try:
            turn = lock.acquire(blocking=False)
        except filelock.Timeout:
            progress("Waiting for another `birdi setup postgres`")
            turn = lock.acquire()
        with turn:
            staging = target.with_suffix(".partial")
            remove_tree(staging)
            if not works():
                _install_by_way_of(staging, target, progress)
    except OSError as error:
        raise UsageError(
            f"Cannot install PostgreSQL in {target}: {error.strerror}. "
            "Set BIRDI_HOME to a writable folder with free space."
        ) from None


def _install_by_way_of(staging: Path, target: Path, progress: ShowProgress) -> None:
    require_extra("postgres", "`birdi setup postgres`", ["rattler"])
    from pytest_birdinteract.engines.postgres.hosting.conda import CHANNEL, install_package

    progress(f"Installing PostgreSQL {OFFICIAL_POSTGRESQL} from {CHANNEL}")
    new = staging / "new"
    try:
        install_package(f"postgresql {OFFICIAL_POSTGRESQL}.*", new, staging, PREFIX)
        _let_everyone_read(new)
        (new / _MARK).touch()
        if target.exists():
            target.rename(staging / "old")
        new.rename(target)
    finally:
        remove_tree(staging)


def _let_everyone_read(root: Path) -> None:
    """Whatever the umask, since the server may run as another user."""
    for path in (root, *root.rglob("*")):
        if not stat.S_ISLNK(mode := path.lstat().st_mode):
            path.chmod(mode | (0o555 if mode & stat.S_IXUSR else 0o444))


def copy_for_server(installation: Path, target: Path) -> None:
    def link_or_copy(source: str, copy: str) -> None:
        try:
            os.link(source, copy)
        except OSError:
            shutil.copy(source, copy)

    shutil.copytree(
        installation, target, symlinks=True, ignore=_NOT_FOR_THE_SERVER, copy_function=link_or_copy
    )
