"""Logs in to an existing server once as episodes do, so that a refusal stops the run before any of them."""

from dataclasses import replace

from pytest_birdinteract.core.errors import DatabaseError, UsageError
from pytest_birdinteract.engines.host_request import HostRequest
from pytest_birdinteract.engines.postgres.access import PostgresAccess
from pytest_birdinteract.engines.postgres.connections import AdminPool
from pytest_birdinteract.engines.postgres.hosting.server import server_label
from pytest_birdinteract.engines.postgres.logins import Logins
from pytest_birdinteract.sql.tokens import quote_name


def with_working_logins(request: HostRequest, postgres: PostgresAccess) -> PostgresAccess:
    """The access with which episodes can log in. Raises `UsageError` if there is none."""
    admin, role = AdminPool(postgres.dsn), f"{postgres.prefix}probe"
    try:
        try:
            logins = _create(admin, role, request, postgres)
        except DatabaseError:
            # Neon takes a password only as plain text.
            postgres = replace(postgres, plain_passwords=True)
            logins = _create(admin, role, request, postgres)
        for database in list(postgres.shared_copies.values())[:1]:
            _log_in(logins, role, database, postgres)
        admin.run(f"DROP ROLE {quote_name(role)}")
    except DatabaseError as error:
        raise UsageError(
            f"{server_label(postgres.dsn)} cannot make the roles that episodes log in as: {_reason(error)}.\n"
            "Check the server's log, or run without --birdi-db."
        ) from None
    finally:
        admin.idle.close_all()
    return postgres


def _create(admin: AdminPool, role: str, request: HostRequest, postgres: PostgresAccess) -> Logins:
    logins = Logins(admin, request.access(postgres), postgres)
    admin.run(logins.creation_sql(role))
    return logins


def _log_in(logins: Logins, role: str, database: str, postgres: PostgresAccess) -> None:
    """A server may admit the URL's user alone, as Debian's does on its socket."""
    try:
        logins.connect(role, database).close()
    except DatabaseError as error:
        raise UsageError(
            f"{server_label(postgres.dsn)} does not let the run's own roles log in: {_reason(error)}.\n"
            "Name a host in the URL in place of a socket, or let all users log in with a password "
            "in pg_hba.conf."
        ) from None


def _reason(error: DatabaseError) -> str:
    """The server's own first line. The next may quote the SQL, with its password."""
    return str(error.__cause__ or error).partition("\n")[0].strip().rstrip(".")
