"""Small sets for the hosts' tests, and ways to look at what is hosted."""

import time
from contextlib import closing
from pathlib import Path

import psutil
import psycopg2
import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, Phase, Task, TaskSet
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.registry import host_databases
from tests.support.postgres import DEPOT_DUMPS

DEPOT = Database("depot", "postgresql", dumps=(DEPOT_DUMPS / "readings.sql", DEPOT_DUMPS / "Sites.sql"))
ONE_ROW = "CREATE TABLE t (n int); INSERT INTO t VALUES (1);"
EVERY_KIND = Path(__file__).with_name("every_kind.sql")
# Each of these needs the owner's rights.
OWNERS_WORK = """
    BEGIN;
    CREATE TABLE public.new (n int);
    ALTER TABLE t ADD COLUMN more int;
    ALTER SEQUENCE t_n_seq RESTART; ALTER SEQUENCE t_m_seq RESTART;
    ALTER TYPE mood ADD VALUE 'glad';
    DROP TYPE pair, span; DROP DOMAIN positive;
    DROP TABLE part; DROP TABLE "Odd schema"."100%; {odd}"; DROP SCHEMA "Odd schema";
    DROP SEQUENCE counter; DROP VIEW seen; DROP MATERIALIZED VIEW kept;
    DROP OPERATOR <+> (int, int); DROP AGGREGATE total(int); DROP FUNCTION plus; DROP PROCEDURE idle;
    DROP OPERATOR CLASS pairs USING hash; DROP OPERATOR FAMILY pairs USING hash;
    DROP COLLATION plain; DROP CONVERSION western; DROP STATISTICS linked;
    DROP TEXT SEARCH CONFIGURATION words; DROP TEXT SEARCH DICTIONARY terms;
    SELECT lo_unlink(7), n FROM t WHERE word = 'HELLO'
"""


def dumped(folder, name, *texts, dialect="postgresql", **named_texts):
    """A database with a file for each text or bytes, called 0.sql, 1.sql and so on unless it is named."""
    files = {folder / name / f"{stem}.sql": text for stem, text in [*enumerate(texts), *named_texts.items()]}
    (folder / name).mkdir(exist_ok=True)
    for path, text in files.items():
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Database(name, dialect, dumps=tuple(files))


def host(*databases, progress=lambda _message: None, gold="SELECT 1", **settings):
    phases = (Phase("A request.", gold=(gold,)),)
    tasks = tuple(Task(f"{d.name}_{n}", d.name, phases) for d in databases for n in (1, 2))
    task_set = TaskSet("ours", databases[0].dialect, tasks, {d.name: d for d in databases}, Path("ours"), "")
    return closing(host_databases(task_set, tasks, Settings("ours", **settings), "any run/id é", progress))


def refusal(*databases, **settings):
    with pytest.raises(UsageError) as caught, host(*databases, **settings):
        pass
    return str(caught.value)


def query(dsn, sql, **parameters):
    with closing(psycopg2.connect(dsn, **parameters)) as connection:
        connection.autocommit = True
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None


def read(hosted, name, sql):
    """Run SQL on a shared copy, with the rights of the owner role."""
    access = server_of(hosted.access)
    return query(access.dsn, f"SET ROLE {access.owner_role}; {sql}", dbname=access.shared_copies[name])


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def server_state(server):
    """All that is shared between a server's databases."""
    catalogs = ["pg_authid", "pg_auth_members", "pg_db_role_setting", "pg_shdepend"]
    catalogs += ["pg_parameter_acl"] * (server.binaries.major_version >= 15)
    state = {name: server.query(f"SELECT c::text FROM {name} c ORDER BY 1") for name in catalogs}
    databases = (
        "SELECT datname, datdba, datacl::text, datallowconn, datistemplate FROM pg_database ORDER BY 1"
    )
    return state | {"pg_database": server.query(databases)}
