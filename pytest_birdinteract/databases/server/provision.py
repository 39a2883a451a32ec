"""Loads a set's dumps into a server that the user runs, as `<db>_template`."""

from collections.abc import Sequence
from contextlib import closing, suppress

import psycopg2
from psycopg2 import errors

from pytest_birdinteract.databases.server.admin import Admin
from pytest_birdinteract.databases.server.demand import Progress
from pytest_birdinteract.databases.server.existing import find_template, refusal, require_privileges
from pytest_birdinteract.databases.server.lease import Lease, sweep_server
from pytest_birdinteract.databases.server.loading import load_database
from pytest_birdinteract.databases.server.reaching import reach, server_label
from pytest_birdinteract.databases.server.templates import OFFICIAL_COLLATION
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.task import Database


def load_into_server(url: str, databases: Sequence[Database], progress: Progress) -> list[Database]:
    """Load the templates that the server lacks, and return those. Each gets its name once it is complete."""
    with reach(url) as admin:
        try:
            missing = [database for database in databases if not find_template(admin, database.name)]
            if no_dumps := [f"{database.name}_template" for database in missing if not database.dumps]:
                raise UsageError(
                    f"{server_label(admin.dsn)} lacks {', '.join(no_dumps)}, and there are no dumps to load. "
                    "Name them with --dumps."
                )
            if missing:
                _load_all(admin, missing, progress)
        except psycopg2.Error as error:
            raise refusal(admin, error) from None
    return missing


def _load_all(admin: Admin, databases: Sequence[Database], progress: Progress) -> None:
    require_privileges(admin)
    sweep_server(admin)
    with closing(Lease(admin.dsn, "setup")) as lease:
        for number, database in enumerate(databases, 1):
            progress(f"Loading {database.name}_template ({number} of {len(databases)})")
            draft = lease.names.template(number)
            _create(admin, draft)
            load_database(admin.dsn, draft, database)
            # Another setup may have been quicker.
            with suppress(errors.DuplicateDatabase, errors.UniqueViolation):
                admin.run("ALTER DATABASE {} RENAME TO {}", draft, f"{database.name}_template")


def _create(admin: Admin, name: str) -> None:
    """With the official collation if the server has it. Runs warn about any other."""
    create = "CREATE DATABASE {} TEMPLATE template0 ENCODING 'UTF8'"
    provider = "LOCALE_PROVIDER libc" if admin.major_version >= 15 else ""
    for locale in (f"LOCALE '{OFFICIAL_COLLATION}' {provider}", f"LOCALE 'en_US.UTF-8' {provider}", ""):
        with suppress(errors.WrongObjectType, errors.InvalidParameterValue):
            return admin.run(f"{create} {locale}", name)
    return admin.run(f"{create} LOCALE 'C' {provider}", name)
