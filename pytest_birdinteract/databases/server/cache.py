"""Keeps loaded databases between runs.

The cache is one cleanly stopped cluster, stored in immutable parts: a folder for each database, and the
rest. A run copies the rest and the databases that it needs. To add databases, a run loads them into such
a copy and stores the new rest with them. Runs take turns at that, so the rest always knows every database.
"""

import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from pytest_birdinteract.databases.server.demand import Progress
from pytest_birdinteract.databases.server.parallel import for_each, remove_tree
from pytest_birdinteract.support.files import write_atomically
from pytest_birdinteract.support.home import birdi_home

# Raise it when dumps come to load differently, too.
_FORMAT_VERSION = 1
_FIRST_USER_OID = 16384
_UNUSED_SECONDS = 30 * 24 * 3600


class _Part(msgspec.Struct, frozen=True):
    """`place` is where it belongs in the server's folder."""

    folder: str
    place: str
    signature: str


class _Index(msgspec.Struct):
    locale: str
    rest: _Part
    databases: dict[str, _Part]


class Cache:
    """`build` names everything that the files depend on, other than the dumps."""

    def __init__(self, build: str) -> None:
        digest = hashlib.sha256(os.fsencode(build)).hexdigest()[:16]
        self.folder = birdi_home() / "postgres" / f"v{_FORMAT_VERSION}-{digest}"
        self._index: _Index | None = None
        self._lock_error: OSError | None = None

    @contextmanager
    def reading(self, keys: Collection[str]) -> Iterator[set[str]]:
        """Keep the parts from being replaced, and give those of `keys` that are there and whole."""
        with self._lock("index"):
            self._index = self._read_index()
            stored = self._index.databases if self._index else {}
            yield {key for key in keys if key in stored and self._is_whole(stored[key])}

    @contextmanager
    def turn_to_load(self, progress: Progress) -> Iterator[None]:
        with self._lock("loading", lambda: progress("Waiting for another run that is loading databases")):
            yield

    @property
    def locale(self) -> str | None:
        """The locale of the cluster that `reading` found, if it found one."""
        return self._index.locale if self._index else None

    def restore(self, keys: Collection[str], target: Path) -> None:
        """Call it while `reading`."""
        if self._index:
            self._restore_part(self._index.rest, target)
            parts = [self._index.databases[key] for key in keys]
            for_each(lambda part: self._restore_part(part, target), parts)

    def store(self, source: Path, locale: str, places: Mapping[str, Path]) -> None:
        """Call it in the same turn to load as `restore`. `places` are the new databases' folders."""
        if self._lock_error:
            raise self._lock_error
        databases = dict(self._index.databases) if self._index else {}
        databases |= {key: self._add_part(source, place) for key, place in places.items()}
        rest = self._add_part(source, source)
        with self._lock("index"):
            wanted = {key: part for key, part in databases.items() if self._was_used_lately(part)}
            index = _Index(locale, rest, wanted)
            write_atomically(self.folder / "index.json", msgspec.json.encode(index).decode())
            kept = {part.folder for part in (rest, *wanted.values())}
            for folder in self.folder.glob("part-*"):
                if folder.name not in kept:
                    remove_tree(folder)

    @contextmanager
    def _lock(self, name: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """A cache that cannot be locked is still read, but never written to."""
        with ExitStack() as held:
            try:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = filelock.FileLock(self.folder / f"{name}.lock")
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except filelock.Timeout:
                    on_wait()
                    held.enter_context(lock.acquire())
            except OSError as error:
                self._lock_error = error
            yield

    def _read_index(self) -> _Index | None:
        with suppress(OSError, msgspec.DecodeError):
            index = msgspec.json.decode((self.folder / "index.json").read_bytes(), type=_Index)
            return index if self._is_whole(index.rest) else None
        return None

    def _restore_part(self, part: _Part, root: Path) -> None:
        _copy_tree(self.folder / part.folder, root / part.place)
        with suppress(OSError):
            os.utime(self.folder / part.folder)

    def _add_part(self, root: Path, source: Path) -> _Part:
        name = f"part-{secrets.token_hex(8)}"
        try:
            _copy_tree(source, self.folder / name)
        except BaseException:
            remove_tree(self.folder / name)
            raise
        return _Part(name, str(source.relative_to(root)), _signature(self.folder / name))

    def _is_whole(self, part: _Part) -> bool:
        return _signature(self.folder / part.folder) == part.signature

    def _was_used_lately(self, part: _Part) -> bool:
        folder = self.folder / part.folder
        return folder.exists() and time.time() - folder.stat().st_mtime < _UNUSED_SECONDS


def _copy_tree(source: Path, target: Path) -> None:
    """Leaves out the folders of loaded databases below `source`."""
    target.mkdir(mode=0o700, exist_ok=True)
    with os.scandir(source) as entries:
        for entry in entries:
            if not entry.is_dir():
                shutil.copyfile(entry.path, f"{target}/{entry.name}")
            elif source.name != "base" or (entry.name.isdigit() and int(entry.name) < _FIRST_USER_OID):
                _copy_tree(Path(entry), target / entry.name)


def _signature(folder: Path | str) -> str:
    """Changes when a file or folder is lost or cut short, as after a power cut or a partial restore."""
    try:
        with os.scandir(folder) as entries:
            listing = sorted(
                (e.name, _signature(e.path) if e.is_dir() else str(e.stat().st_size)) for e in entries
            )
    except OSError:
        return ""
    return hashlib.sha256(repr(listing).encode()).hexdigest()
