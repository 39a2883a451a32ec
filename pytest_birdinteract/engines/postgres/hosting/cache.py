"""Keeps loaded databases between runs, and fills a private server from them or else from the dumps.

The cache is one cleanly stopped cluster, stored in immutable parts: a folder for each database, and the
rest. A run copies the rest and the databases that it needs. To add databases, a run loads them into such
a copy and stores the new rest with them. Runs take turns at that, so the rest always knows every database.
"""

import hashlib
import os
import platform
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import birdi_home, write_atomically
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.engines.postgres.hosting import installation, locales
from pytest_birdinteract.engines.postgres.hosting.cluster import Cluster
from pytest_birdinteract.engines.postgres.hosting.dumps import may_have_settings
from pytest_birdinteract.engines.postgres.hosting.installation import Binaries
from pytest_birdinteract.engines.postgres.hosting.restoring import load_database
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.engines.postgres.hosting.templates import OFFICIAL_COLLATION, hand_over
from pytest_birdinteract.engines.scratch import THREADS, for_each, remove_tree

# Raise it when the cache's layout changes, or the way in which dumps load.
_FORMAT_VERSION = 1
_FIRST_USER_OID = 16384
_UNUSED_SECONDS = 30 * 24 * 3600

CACHED_PREFIX = "stock_"
CACHED_OWNER = "stock_owner"


def cached_name(database: Database, dumps_hash: str, *, official: bool) -> str:
    """What a database is called in the cache, and on the server until the run renames it."""
    key = f"{database.name} {dumps_hash}"
    # A zone decides what the dump's times mean. Other databases keep the key that release 0.1.0 gave them.
    if database.timezone not in (None, OFFICIAL_TIME_ZONE) or (not official and may_have_settings(database)):
        key += f" with settings, in {database.timezone}"
    return CACHED_PREFIX + hashlib.sha256(key.encode()).hexdigest()[:40]


class CacheLoader:
    """The loader of a private server: from the cache, or from the dumps, which it then caches."""

    def __init__(self, binaries: Binaries, cluster: Cluster, progress: ShowProgress) -> None:
        self._cluster = cluster
        self._progress = progress
        self._installed_locale = installation.installed_locale()
        build = (binaries.folder, binaries.version, platform.machine(), _libc_version())
        self._cache = Cache(repr((*map(str, build), self._installed_locale, installation.has_sources())))
        self.warnings: list[str] = []

    def fill(self, databases: Mapping[str, Database]) -> None:
        """`databases` is keyed by `cached_name`. The server is stopped before and after."""
        with self._cache.reading(databases) as cached:
            if self._cache.locale and len(cached) == len(databases):
                self._cache.restore(cached, self._cluster.home)
                return
        with self._cache.turn_to_load(self._progress):
            with self._cache.reading(databases) as cached:
                self._cache.restore(cached, self._cluster.home)
            missing = {name: database for name, database in databases.items() if name not in cached}
            if missing or not self._cache.locale:
                self._load_and_store(missing, self._cache.locale or self._initialise())

    def _initialise(self) -> str:
        self._progress("Setting up a private PostgreSQL server (once)")
        locale = self._installed_locale
        if not installation.is_official(locale) and installation.compile_locale(
            self._cluster.locales, "en_US"
        ):
            locale = OFFICIAL_COLLATION
        self._cluster.initialise(locale)
        return locale

    def _load_and_store(self, databases: Mapping[str, Database], locale: str) -> None:
        """Load databases and cache them. Those that load are kept even if others fail."""
        if wanted := {name for each in databases.values() for name in locales.to_install(each)}:
            # A server with compiled locales no longer sees the system's, so the official one comes first.
            for name in ("en_US", *wanted):
                installation.compile_locale(self._cluster.locales, name)
        with self._cluster.start() as admin:
            if not admin.rows("SELECT FROM pg_roles WHERE rolname = %s", CACHED_OWNER):
                admin.run("CREATE ROLE {} NOLOGIN", CACHED_OWNER)
        places, faults = {}, []
        pool = ThreadPoolExecutor(THREADS)
        try:
            jobs = {pool.submit(self._load, name, database): name for name, database in databases.items()}
            if databases:
                self._progress(f"Loading the dumps of {', '.join(d.name for d in databases.values())}")
            for number, job in enumerate(as_completed(jobs), 1):
                try:
                    places[jobs[job]] = job.result()
                    self._progress(f"Loaded {databases[jobs[job]].name} ({number} of {len(jobs)})")
                except UsageError as fault:
                    faults.append(str(fault))
        finally:
            # After Ctrl-C, the loads that are under way end when the server does.
            pool.shutdown(wait=False, cancel_futures=True)
        self._cluster.stop()
        self._store(locale, places)
        if faults:
            raise UsageError("\n".join(sorted(faults)))

    def _load(self, name: str, database: Database) -> Path:
        dsn = self._cluster.dsn
        with AdminConnection(dsn) as admin:
            # The cluster still lists it if an earlier load failed, or its files left the cache.
            admin.run("DROP DATABASE IF EXISTS {}", name)
            locales.create_database(admin, name, database)
            oid = admin.value("SELECT oid FROM pg_database WHERE datname = %s", name)
        load_database(dsn, name, database)
        with AdminConnection(dsn, name) as admin:
            hand_over(admin, CACHED_OWNER)
        return self._cluster.data / "base" / str(oid)

    def _store(self, locale: str, places: Mapping[str, Path]) -> None:
        try:
            self._cache.store(self._cluster.home, locale, places)
        except OSError as error:
            self.warnings.append(
                f"The loaded databases could not be kept in {self._cache.folder} ({error.strerror}), so the "
                "next run loads them again. Set BIRDI_HOME to a writable folder with free space."
            )


class _Part(msgspec.Struct, frozen=True):
    """One folder of the cache.

    `place` is where it belongs in the server's folder.
    """

    folder: str
    place: str
    signature: str


class _Index(msgspec.Struct):
    """The cache's list of its parts."""

    locale: str
    rest: _Part
    databases: dict[str, _Part]


class Cache:
    """The stored cluster for one installation of PostgreSQL.

    `build` names everything that the files depend on, other than the dumps.
    """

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
    def turn_to_load(self, progress: ShowProgress) -> Iterator[None]:
        with self._lock("loading", lambda: progress("Waiting for another run that is loading databases")):
            yield

    @property
    def locale(self) -> str | None:
        """The locale of the cluster that `reading` found, if it found one."""
        return self._index.locale if self._index else None

    def restore(self, keys: Collection[str], target: Path) -> None:
        """Copy the cached cluster and databases out. Call it inside `reading`."""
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
    """A value that changes when a file or folder is lost or cut short, as after a power cut."""
    try:
        with os.scandir(folder) as entries:
            listing = sorted(
                (e.name, _signature(e.path) if e.is_dir() else str(e.stat().st_size)) for e in entries
            )
    except OSError:
        return ""
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _libc_version() -> str:
    """The C library's version. An index on text is only valid for the library that built it."""
    return " ".join(platform.libc_ver()) if platform.system() == "Linux" else platform.release()
