"""Hosts a run's databases on a PostgreSQL server of its own."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack, closing

import psycopg2

from pytest_birdinteract.core.errors import DatabaseError, FatalError, UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import hash_dumps
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.postgres.hosting import locales, templates
from pytest_birdinteract.engines.postgres.hosting.cache import (
    CACHED_OWNER,
    CACHED_PREFIX,
    CacheLoader,
    cached_name,
)
from pytest_birdinteract.engines.postgres.hosting.cluster import Cluster
from pytest_birdinteract.engines.postgres.hosting.installation import find_binaries
from pytest_birdinteract.engines.postgres.hosting.own_settings import session_settings
from pytest_birdinteract.engines.postgres.hosting.restoring import load_database
from pytest_birdinteract.engines.postgres.hosting.row_hashes import hash_name, hash_rows
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection, RunNames

_LOCALE_FIX = "Install that locale (`apt-get install locales`), or use the official server with --birdi-db."


class PrivateHost:
    """The `Host` on a server that is started for the run."""

    def __init__(self, request: HostRequest) -> None:
        request.refuse(
            {each.name: "its dumps are missing" for each in request.databases if not each.has_data},
            _where_dumps_go(request),
        )
        binaries = find_binaries(request.settings.postgresql_exec)
        # Nothing tells when a loader's migrations change, so what it builds is not cached.
        dumped = [database for database in request.databases if not database.loaders]
        self.hashes = {database.name: hash_dumps(database) for database in dumped}
        self._turn = threading.Lock()
        self._failure: str | None = None
        with ExitStack() as on_failure:
            try:
                self._cluster = on_failure.enter_context(closing(Cluster(binaries)))
                official = bool(request.task_set.official)
                cached = {cached_name(d, self.hashes[d.name], official=official): d for d in dumped}
                loader = CacheLoader(binaries, self._cluster, request.progress)
                loader.fill(cached)
                self.warnings = loader.warnings
                self._admin = on_failure.enter_context(self._cluster.start())
                self._open(cached, request)
            except (DatabaseError, OSError, psycopg2.Error) as error:
                raise UsageError(
                    f"Cannot set up a private PostgreSQL server from {binaries.folder}: {error}\n"
                    "Check the free space in TMPDIR, get other binaries with `birdi setup postgres` or name "
                    "them with --postgresql-exec, or use a running server with --birdi-db."
                ) from None
            on_failure.pop_all()

    def ensure_alive(self) -> None:
        with self._turn:
            if not self._failure and (not self._cluster.running or self._admin.lost):
                self._admin.close()
                try:
                    self._admin = self._cluster.revive()
                except (DatabaseError, OSError) as error:
                    self._failure = f"The private PostgreSQL server died, and cannot be restarted. {error}"
            if self._failure:
                raise FatalError(self._failure)

    def close(self) -> None:
        with self._turn:
            self._failure = "The private PostgreSQL server has been stopped."
            self._admin.close()
            self._cluster.close()

    def _open(self, cached: Mapping[str, Database], request: HostRequest) -> None:
        admin, names = self._admin, RunNames.for_run(request.run_id)
        _rename_cached(admin, names, list(cached))
        settings, collations = {}, []
        for number, database in enumerate([*cached.values(), *(d for d in request.databases if d.loaders)]):
            if database.loaders:
                request.progress(f"Building {database.name} with {', '.join(database.loaders)}")
                digest = _build(admin, names.template(number), database, names.owner)
                self.hashes[hash_name(database.name)] = digest
            settings[database.name] = session_settings(admin, names.template(number), database, request)
            if not request.task_set.official and locales.has_own(database):
                self.warnings += locales.older_server_warnings(admin, database)
                with AdminConnection(admin.dsn, names.template(number)) as inside:
                    collations.append(templates.collation_of(inside))
        if len(collations) < len(settings) or not collations:
            collations.append(templates.collation_of(admin))
            self.warnings += templates.collation_warnings(collations[-1], _LOCALE_FIX)
        postgres = templates.publish_templates(admin.dsn, names, settings)
        self.access = request.access(postgres)
        self.facts = templates.server_facts(admin, collations, postgres)
        self.warnings += templates.allow_replication_role(admin, names.owner, request)


def _build(admin: AdminConnection, template: str, database: Database, owner: str) -> str:
    """Returns the hash of what the loaders made."""
    started = admin.value("SELECT clock_timestamp()")
    locales.create_database(admin, template, database)
    load_database(admin.dsn, template, database)
    with AdminConnection(admin.dsn, template) as inside:
        templates.hand_over(inside, owner)
        return hash_rows(inside, started)


def _rename_cached(admin: AdminConnection, names: RunNames, cached: list[str]) -> None:
    admin.run("ALTER ROLE {} RENAME TO {}", CACHED_OWNER, names.owner)
    for number, name in enumerate(cached):
        admin.run("ALTER DATABASE {} RENAME TO {}", name, names.template(number))
    # The cache's other databases have no files here. DROP DATABASE would force a checkpoint for each.
    admin.rows("DELETE FROM pg_database WHERE starts_with(datname, %s) RETURNING oid", CACHED_PREFIX)
    admin.run("REVOKE ALL ON DATABASE postgres, template1 FROM PUBLIC")


def _where_dumps_go(request: HostRequest) -> str:
    task_set = request.task_set
    if task_set.official:
        fix = f"Load the dumps with `birdi setup {task_set.official} --dumps ZIP`"
    elif task_set.written_in_yaml:
        fix = "Name the dumps under `sql`, or a loader under `load`, in the database's definition"
    else:
        fix = f"Put the dumps in {task_set.path}/postgre_table_dumps/<db>_template/"
    return f"{fix}, or use a server that holds <db>_template with --birdi-db."
