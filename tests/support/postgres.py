"""A PostgreSQL server as a user would have one, for tests of `--birdi-db`."""

import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg2
import pytest

from pytest_birdinteract.engines.postgres.hosting.installation import find_binaries
from pytest_birdinteract.engines.scratch import remove_tree
from tests.support.background import free_base_port
from tests.support.environment import PROJECT
from tests.support.shortcuts import quick_folder

DEPOT_DUMPS = PROJECT / "tests/data/conformance/postgre_table_dumps/depot_template"


class StockServer:
    """Default settings, but no fsync unless `durable`. The superuser is `root`, as in official images."""

    password = "s3cret/p@ss word"

    def __init__(self, *, durable=False):
        self.binaries = find_binaries(None)
        self.durable = durable
        parent = "/tmp" if durable else quick_folder()
        self.folder = Path(tempfile.mkdtemp(prefix="stock-postgres-", dir=parent))
        self.port = free_base_port()
        (self.folder / "password").write_text(self.password, encoding="utf-8")
        if account := self.binaries.account:
            os.chown(self.folder, account.pw_uid, account.pw_gid)
        login = ("-U", "root", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", "-D", "data", *login, "--encoding=UTF8", "--locale=C", "--no-sync")

    @property
    def url(self):
        return self.url_of("root", self.password)

    def url_of(self, user, password, database="postgres"):
        return f"postgresql://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        connection = psycopg2.connect(self.url, dbname=database)
        connection.autocommit = True
        return connection

    def query(self, sql, database="postgres"):
        with closing(self.connect(database)) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def load(self, database, *files):
        """With psql, so that it does not depend on the loader under test."""
        self.query(f'CREATE DATABASE "{database}"')
        url = self.url_of("root", self.password, database)
        command = [
            self.binaries.folder / "psql",
            url,
            "-X",
            "-v",
            "ON_ERROR_STOP=1",
            *(f"-f{f}" for f in files),
        ]
        done = subprocess.run(command, capture_output=True, env={"PGCLIENTENCODING": "UTF8"})
        assert done.returncode == 0, done.stderr

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync={self.durable}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def close(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        remove_tree(self.folder)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self.binaries.folder / program, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            **self.binaries.as_account,
        )
        assert done.returncode == 0, [done.stderr, *(log.read_bytes() for log in self.folder.glob("log"))]


@pytest.fixture(scope="session")
def existing_server():
    """Holds the conformance set's `depot_template`. Leave it running, and as you found it."""
    with closing(StockServer()) as server:
        server.start()
        server.load("depot_template", DEPOT_DUMPS / "Sites.sql", DEPOT_DUMPS / "readings.sql")
        yield server
