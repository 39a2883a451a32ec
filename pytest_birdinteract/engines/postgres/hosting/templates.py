"""Turns a loaded database into a run's template, on either kind of server."""

import random
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import psycopg2
from psycopg2 import errors

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.engines.host_request import HostRequest, emptiness
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Catalog, HostedTable
from pytest_birdinteract.engines.postgres.access import TIME_ZONE, PostgresAccess
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection, RunNames, describe
from pytest_birdinteract.engines.postgres.replication_role import (
    CREATE_SETTER,
    FIRST_VERSION_TO_GRANT,
    REPLICATION_ROLE,
)
from pytest_birdinteract.engines.scratch import for_each
from pytest_birdinteract.sql.tokens import sets_replication_role

OFFICIAL_COLLATION = "en_US.utf8"

_TABLES = """
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind IN ('r', 'p') AND oid >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = pg_class.tableoid AND objid = pg_class.oid AND deptype = 'e'
    )
"""
_COLUMNS = """
    SELECT t.oid::regclass::text, nspname, relname, ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum)
    FROM pg_class t JOIN pg_namespace n ON n.oid = relnamespace
    WHERE t.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'e')
    ORDER BY 1"""
# Most of the time for a catalog goes into the first connection to each database.
_CATALOG_CONNECTIONS = 4
# The locale's columns differ between versions. macOS and musl accept the official name, yet sort by bytes.
_COLLATION = """
    SELECT to_jsonb(pg_database), 'a' < 'B'::text, current_setting('server_encoding')
    FROM pg_database WHERE datname = current_database()
"""


def database_emptiness(admin: AdminConnection) -> str | None:
    tables = admin.column(_TABLES)
    return emptiness(len(tables), any(admin.rows(f"SELECT FROM {table} LIMIT 1") for table in tables))


def read_catalog(postgres: PostgresAccess) -> Catalog:
    copies = postgres.shared_copies

    def read_tables(name: str) -> list[HostedTable]:
        try:
            with AdminConnection(postgres.dsn, copies[name]) as admin:
                return [
                    HostedTable(
                        table, tuple(columns), not admin.rows(f"SELECT FROM {spelled} LIMIT 1"), schema
                    )
                    for spelled, schema, table, columns in admin.rows(_COLUMNS)
                ]
        except psycopg2.Error as error:
            raise UsageError(
                f"Cannot read the database {name}: {describe(error)}. Check the server."
            ) from None

    with ThreadPoolExecutor(_CATALOG_CONNECTIONS) as pool:
        return dict(zip(copies, pool.map(read_tables, copies), strict=True))


def hand_over(admin: AdminConnection, role: str) -> None:
    """Give every object of the connection's database to `role`."""
    query = files(__package__).joinpath("hand_over.sql").read_text(encoding="utf-8")
    with admin.connection.cursor() as cursor:
        cursor.execute(query, {"role": role})
        # One at a time: a single transaction would hold a lock for each object, and those are limited.
        for (statement,) in cursor.fetchall():
            cursor.execute(statement)


def collation_of(admin: AdminConnection) -> str:
    """The default collation of the connection's database."""
    row, ignores_case, encoding = admin.rows(_COLLATION)[0]
    name = str(row["datcollate"])
    if row.get("datlocprovider", "c") != "c":
        provider = "ICU" if row["datlocprovider"] == "i" else "builtin"
        return f"{row.get('datlocale') or row.get('daticulocale')} ({provider})"
    if name.lower().replace("-", "") != OFFICIAL_COLLATION.lower():
        return name
    return OFFICIAL_COLLATION if ignores_case and encoding == "UTF8" else f"{name} (in byte order)"


def server_facts(
    admin: AdminConnection, collations: Sequence[str], postgres: PostgresAccess
) -> dict[str, str]:
    zones = {settings[TIME_ZONE] for settings in postgres.settings.values()}
    return {
        "version": admin.value("SHOW server_version").split()[0],
        "time_zone": ", ".join(sorted(zones)) or OFFICIAL_TIME_ZONE,
        "collation": ", ".join(sorted(set(collations))),
    }


def collation_warnings(collation: str, fix: str) -> list[str]:
    if collation == OFFICIAL_COLLATION:
        return []
    return [
        f"The databases' collation is {collation}, and the official one is {OFFICIAL_COLLATION}. "
        f"Text may sort differently, which can change verdicts. {fix}"
    ]


def publish_templates(
    dsn: str, names: RunNames, databases: Mapping[str, Mapping[str, str]]
) -> PostgresAccess:
    """Close the run's templates, and make a shared copy of each.

    `databases` has the settings of each, in the order of the templates' numbers.
    """
    templates = {name: names.template(number) for number, name in enumerate(databases)}
    shared_copies = {name: names.shared_copy(number) for number, name in enumerate(databases)}

    def publish(name: str) -> None:
        template, shared = templates[name], shared_copies[name]
        with AdminConnection(dsn) as admin:
            if admin.major_version < FIRST_VERSION_TO_GRANT and is_superuser(admin):
                with AdminConnection(dsn, template) as inside:
                    inside.run(CREATE_SETTER)
            admin.run("ALTER DATABASE {} ALLOW_CONNECTIONS false", template)
            copy_closed(admin, template, shared)
            open_database(admin, shared, names.owner, "CONNECT")

    for_each(publish, databases)
    return PostgresAccess(dsn, names.prefix, names.owner, templates, shared_copies, databases)


def copy_closed(admin: AdminConnection, source: str, target: str) -> None:
    admin.run(
        f"CREATE DATABASE {{}} TEMPLATE {{}} ALLOW_CONNECTIONS false {admin.way_to_copy}", target, source
    )


def open_database(admin: AdminConnection, database: str, role: str, privilege: str) -> None:
    """Allow connections only once strangers are shut out: one of theirs would block copying."""
    admin.run(
        f"REVOKE ALL ON DATABASE {{0}} FROM PUBLIC; GRANT {privilege} ON DATABASE {{0}} TO {{1}};"
        "ALTER DATABASE {0} ALLOW_CONNECTIONS true",
        database,
        role,
    )


def allow_replication_role(admin: AdminConnection, role: str, request: HostRequest) -> list[str]:
    """Let `role` set session_replication_role, as two official tasks do. Warns if tasks need it in vain."""
    if can_grant_parameters(admin):
        run_contended(admin, f"GRANT SET ON PARAMETER {REPLICATION_ROLE} TO {{}}", role)
    if is_superuser(admin):
        return []
    if not (affected := [task.instance_id for task in request.tasks if _needs_replication_role(task)]):
        return []
    return [
        f"These tasks set {REPLICATION_ROLE}, which only a superuser can allow, "
        f"so they may fail: {', '.join(affected)}. Connect as one, or use a private server."
    ]


def _needs_replication_role(task: Task) -> bool:
    texts = [*task.preprocess_sql, *task.clean_up_sql, *(t for p in task.phases for t in (*p.gold, *p.tests))]
    return any(sets_replication_role(text, "postgresql") for text in texts)


def can_grant_parameters(admin: AdminConnection) -> bool:
    return admin.major_version >= FIRST_VERSION_TO_GRANT and is_superuser(admin)


def is_superuser(admin: AdminConnection) -> bool:
    return bool(admin.value("SHOW is_superuser") == "on")


def run_contended(admin: AdminConnection, statement: str, role: str) -> None:
    """Run a GRANT or REVOKE on a parameter, and try again if another run was editing the same row."""
    for _ in range(20):
        try:
            return admin.run(statement, role)
        except (errors.InternalError_, errors.UniqueViolation, errors.UndefinedObject):
            time.sleep(random.uniform(0.01, 0.1))
    return admin.run(statement, role)
