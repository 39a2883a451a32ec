"""Fills a private server's folder with databases: from the cache, or else from their dumps."""

import hashlib
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from pytest_birdinteract.databases.server import locales
from pytest_birdinteract.databases.server.admin import Admin
from pytest_birdinteract.databases.server.binaries import Binaries
from pytest_birdinteract.databases.server.cache import Cache
from pytest_birdinteract.databases.server.cluster import Cluster
from pytest_birdinteract.databases.server.demand import Progress
from pytest_birdinteract.databases.server.loading import load_database
from pytest_birdinteract.databases.server.parallel import THREADS
from pytest_birdinteract.databases.server.templates import OFFICIAL_COLLATION, hand_over
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.task import Database

STOCK_PREFIX = "stock_"
STOCK_OWNER = "stock_owner"


def stock_name(database: Database, dumps_hash: str) -> str:
    """What a database is called in the cache, and on the server until the run renames it."""
    return STOCK_PREFIX + hashlib.sha256(f"{database.name} {dumps_hash}".encode()).hexdigest()[:40]


class Stocker:
    def __init__(self, binaries: Binaries, cluster: Cluster, progress: Progress) -> None:
        self._cluster = cluster
        self._progress = progress
        self._installed_locale = locales.installed_locale()
        build = (binaries.folder, binaries.version, platform.machine(), _libc_version())
        self._cache = Cache(repr((*map(str, build), self._installed_locale, locales.has_sources())))
        self.warnings: list[str] = []

    def stock(self, databases: Mapping[str, Database]) -> None:
        """`databases` go by their stock names. The server is stopped before and after."""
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
        if not locales.is_official(locale) and locales.compile_official_locale(self._cluster.locales):
            locale = OFFICIAL_COLLATION
        self._cluster.initialise(locale)
        return locale

    def _load_and_store(self, databases: Mapping[str, Database], locale: str) -> None:
        """Those that load are kept even if others fail."""
        with self._cluster.start() as admin:
            if not admin.rows("SELECT FROM pg_roles WHERE rolname = %s", STOCK_OWNER):
                admin.run("CREATE ROLE {} NOLOGIN", STOCK_OWNER)
        places, faults = {}, []
        pool = ThreadPoolExecutor(THREADS)
        try:
            jobs = {pool.submit(self._load, name, database): name for name, database in databases.items()}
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
        with Admin(dsn) as admin:
            # The cluster still lists it if an earlier load failed, or its files left the cache.
            admin.run("DROP DATABASE IF EXISTS {}", name)
            admin.run("CREATE DATABASE {} TEMPLATE template0", name)
            oid = admin.value("SELECT oid FROM pg_database WHERE datname = %s", name)
        load_database(dsn, name, database)
        with Admin(dsn, name) as admin:
            hand_over(admin, STOCK_OWNER)
        return self._cluster.data / "base" / str(oid)

    def _store(self, locale: str, places: Mapping[str, Path]) -> None:
        try:
            self._cache.store(self._cluster.home, locale, places)
        except OSError as error:
            self.warnings.append(
                f"The loaded databases could not be kept in {self._cache.folder} ({error.strerror}), so the "
                "next run loads them again. Set BIRDI_HOME to a writable folder with free space."
            )


def _libc_version() -> str:
    """Indexes on text are only valid for the sort order of the C library that built them."""
    return " ".join(platform.libc_ver()) if platform.system() == "Linux" else platform.release()
