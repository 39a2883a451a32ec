"""A server that the user runs: loads templates into it, and hosts a run's databases as copies of them."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import psycopg2
from psycopg2 import errors

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.host_request import HostRequest, ShowProgress
from pytest_birdinteract.engines.postgres.hosting import locales, templates
from pytest_birdinteract.engines.postgres.hosting.lease import Lease, sweep_server
from pytest_birdinteract.engines.postgres.hosting.login_check import with_working_logins
from pytest_birdinteract.engines.postgres.hosting.own_settings import session_settings
from pytest_birdinteract.engines.postgres.hosting.restoring import load_database
from pytest_birdinteract.engines.postgres.hosting.row_hashes import hash_name, hash_rows
from pytest_birdinteract.engines.postgres.hosting.server import (
    AdminConnection,
    describe,
    reach,
    server_label,
)
from pytest_birdinteract.engines.scratch import for_each

_LOCALE_FIX = "Load the templates into a server that has that locale."


class ExistingHost:
    """The `Host` on a server that the user runs."""

    def __init__(self, request: HostRequest, url: str) -> None:
        # The server's data need not be that of the set's dumps.
        self.hashes: dict[str, str] = {}
        with reach(url) as admin, ExitStack() as on_failure:
            try:
                require_privileges(admin, superuser=request.settings.superuser)
                sweep_server(admin)
                sources = _find_sources(admin, request)
                self._lease = on_failure.enter_context(closing(Lease(admin.dsn, request.run_id)))
                self._open(admin, sources, request)
            except psycopg2.Error as error:
                raise refusal(admin, error) from None
            on_failure.pop_all()

    def ensure_alive(self) -> None:
        self._lease.ensure_held()

    def close(self) -> None:
        self._lease.close()

    def _open(self, admin: AdminConnection, sources: dict[str, str], request: HostRequest) -> None:
        names = self._lease.names
        collations, faults = [], {}

        def adopt(numbered: tuple[int, str]) -> None:
            number, name = numbered
            _copy(admin.dsn, sources[name], names.template(number), names.owner)
            with AdminConnection(admin.dsn, names.template(number)) as inside:
                templates.hand_over(inside, names.owner)
                request.progress(f"Reading the rows of {sources[name]}")
                self.hashes[hash_name(name)] = hash_rows(inside)
                collations.append(templates.collation_of(inside))
                if fault := templates.database_emptiness(inside):
                    faults[name] = f"{sources[name]} {fault}"

        for_each(adopt, enumerate(sources))
        request.refuse(faults, f"Drop each empty template, and load it again. {_how_to_load(request)}")
        settings = {d.name: session_settings(admin, sources[d.name], d, request) for d in request.databases}
        postgres = templates.publish_templates(admin.dsn, names, settings)
        postgres = with_working_logins(request, postgres)
        self.access = request.access(postgres)
        self.facts = templates.server_facts(admin, collations or [templates.collation_of(admin)], postgres)
        self.warnings = [
            text for each in request.databases for text in locales.older_server_warnings(admin, each)
        ]
        if not all(map(locales.has_own, request.databases)):
            self.warnings += templates.collation_warnings(self.facts["collation"], _LOCALE_FIX)
        self.warnings += templates.allow_replication_role(admin, names.owner, request)


def find_template(admin: AdminConnection, name: str) -> str | None:
    """The server's `<name>_template`, in whichever letter case it was created."""
    found = admin.column(
        "SELECT datname FROM pg_database WHERE lower(datname) = lower(%s::name) ORDER BY datname <> %s::name",
        *[f"{name}_template"] * 2,
    )
    return found[0] if found else None


def require_privileges(admin: AdminConnection, superuser: bool = False) -> None:
    if templates.is_superuser(admin):
        return
    user, enough = admin.rows(
        "SELECT quote_ident(user), rolcreatedb AND rolcreaterole FROM pg_roles WHERE rolname = user"
    )[0]
    if superuser:
        raise UsageError(f"--birdi-superuser needs a superuser's URL, and {user} is not one.")
    if not enough:
        raise UsageError(
            f"{server_label(admin.dsn)} gives {user} too few privileges: a run creates databases and roles. "
            f"Connect as a superuser, or have one run: ALTER ROLE {user} CREATEDB CREATEROLE"
        )


def refusal(admin: AdminConnection, error: psycopg2.Error) -> UsageError:
    if isinstance(error, errors.InsufficientPrivilege):
        fix = "The user has too few privileges: connect as a superuser, or as the owner of the templates."
    else:
        fix = "Check the server's log, and its free space."
    return UsageError(f"{server_label(admin.dsn)} could not prepare the databases: {describe(error)}.\n{fix}")


def _find_sources(admin: AdminConnection, request: HostRequest) -> dict[str, str]:
    found = {database.name: find_template(admin, database.name) for database in request.databases}
    faults = {name: f"{name}_template is missing" for name, source in found.items() if not source}
    request.refuse(faults, f"{server_label(admin.dsn)} must hold each of them. {_how_to_load(request)}")
    return {name: source for name, source in found.items() if source}


def _copy(dsn: str, source: str, target: str, owner: str) -> None:
    with AdminConnection(dsn) as admin:
        try:
            templates.copy_closed(admin, source, target)
        except errors.ObjectInUse as error:
            raise UsageError(
                f"{server_label(dsn)} cannot copy {source} while it is in use: {describe(error)}.\n"
                "Close the connections to it (psql, a database browser, another harness), and try again."
            ) from None
        # Without a superuser, a schema can only be given to a role that could have created it.
        templates.open_database(admin, target, owner, "CREATE")


def _how_to_load(request: HostRequest) -> str:
    task_set = request.task_set
    if task_set.official:
        return f"To load the dumps into it: birdi setup {task_set.official} --dumps ZIP --db URL"
    return f"To load the set's dumps into it: birdi setup {request.settings.set} --db URL"


def load_into_server(url: str, databases: Sequence[Database], progress: ShowProgress) -> list[Database]:
    """Load the templates that the server lacks, and return those. Each gets its name once it is complete."""
    with reach(url) as admin:
        try:
            missing = [database for database in databases if not find_template(admin, database.name)]
            if no_dumps := [f"{database.name}_template" for database in missing if not database.has_data]:
                raise UsageError(
                    f"{server_label(admin.dsn)} lacks {', '.join(no_dumps)}, and there are no dumps to load. "
                    "Name them with --dumps."
                )
            if missing:
                _load_all(admin, missing, progress)
        except psycopg2.Error as error:
            raise refusal(admin, error) from None
    return missing


def unused_dump_warnings(databases: Sequence[Database], loaded: Sequence[Database]) -> list[str]:
    """Warn of dumps that were not loaded, since they may be newer than what the server has."""
    if kept := [f"{each.name}_template" for each in databases if each.has_data and each not in loaded]:
        return [
            f"The server already has {some_of(kept, 5)}, so those dumps were not loaded. "
            "To load one again, drop its template first."
        ]
    return []


def _load_all(admin: AdminConnection, databases: Sequence[Database], progress: ShowProgress) -> None:
    require_privileges(admin)
    sweep_server(admin)
    with closing(Lease(admin.dsn, "setup")) as lease:
        for number, database in enumerate(databases, 1):
            progress(f"Loading {database.name}_template ({number} of {len(databases)})")
            draft = lease.names.template(number)
            locales.create_database(admin, draft, database, official=True)
            load_database(admin.dsn, draft, database)
            # Another setup may have been quicker.
            with suppress(errors.DuplicateDatabase, errors.UniqueViolation):
                admin.run("ALTER DATABASE {} RENAME TO {}", draft, f"{database.name}_template")
