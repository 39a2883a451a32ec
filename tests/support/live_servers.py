"""Servers for the live engine, on loopback. Each has a database `shop`, and a login that can only read."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.shortcuts import quick_folder

PASSWORD = "r3ad/only@ pass"
_START_SECONDS = 60


def _program(name, install):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"No {name}: {install}")


class OwnServer:
    """A server process in a folder of its own."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="live-server-", dir=quick_folder()))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.process = None

    def url(self, database="shop", user="reader"):
        return f"{self.scheme}://{user}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                return self.admin("SELECT 1")
            except Exception:
                assert self.process.poll() is None and time.monotonic() < deadline, (
                    self.folder / "log"
                ).read_text()
                time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder)


class Mysql(OwnServer):
    """MariaDB, or the `mysqld` of MySQL that BIRDI_TEST_MYSQLD names."""

    scheme = dialect = "mysql"

    def __init__(self):
        mysqld = os.environ.get("BIRDI_TEST_MYSQLD")
        program = mysqld or _program("mariadbd", "apt-get install mariadb-server-core mariadb-client-core")
        pytest.importorskip("pymysql", reason="No driver: pip install pymysql")
        super().__init__()
        options = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-flush-log-at-trx-commit=0"]
        options += ["--user=root"] * (os.geteuid() == 0)
        if mysqld:
            options += [
                "--innodb-redo-log-capacity=8M",
                "--skip-log-bin",
                "--mysqlx=OFF",
                "--secure-file-priv=",
            ]
            first = [mysqld, *options, "--initialize-insecure"]
        else:
            options += [
                "--innodb-log-file-size=4M",
                "--innodb-buffer-pool-size=32M",
                "--character-set-server=utf8mb4",
            ]
            first = [
                "mariadb-install-db",
                *options,
                "--skip-test-db",
                "--auth-root-authentication-method=normal",
            ]
        subprocess.run(first, check=True, capture_output=True)
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        self.command = [program, *options, *address]
        self.start()
        self.add_login("reader", "SELECT ON *.*")

    def admin(self, script, database=None):
        import pymysql

        flags = pymysql.constants.CLIENT.MULTI_STATEMENTS
        login = {"unix_socket": f"{self.folder}/socket", "user": "root", "ssl_disabled": True}
        with pymysql.connect(**login, database=database, autocommit=True, client_flag=flags) as connection:
            cursor = connection.cursor()
            cursor.execute(script)
            while cursor.nextset():
                pass
            return list(cursor.fetchall())

    def add_login(self, user, grant):
        self.admin(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT {grant} TO {user}")

    def load(self, database, script):
        self.admin(f"CREATE DATABASE {database}; USE {database}; {script}")

    def sessions(self):
        """The reader's: each one's id, and its SQL if any is running."""
        return self.admin("SELECT id, info FROM information_schema.processlist WHERE user = 'reader'")

    def end_session(self, session):
        self.admin(f"KILL {session}")


class Postgres:
    """A reader on the tests' shared server."""

    dialect = "postgresql"

    def __init__(self, server):
        self._server, self._logins, self._databases = server, [], []
        self.port = server.port
        self.add_login("reader", "pg_read_all_data")

    def url(self, database="shop", user="reader"):
        return self._server.url_of(f"live_{user}", PASSWORD, f"live_{database}")

    def admin(self, script, database=None):
        return self._server.query(script, f"live_{database}" if database else "postgres")

    def add_login(self, user, grant):
        self._logins.append(f"live_{user}")
        self.admin(f"CREATE ROLE live_{user} LOGIN PASSWORD '{PASSWORD}'")
        self.admin(f"GRANT {grant} TO live_{user}", "shop" if " ON " in grant else None)

    def load(self, database, script):
        self._databases.append(f"live_{database}")
        self.admin(f"CREATE DATABASE live_{database}")
        self.admin(script, database)

    def sessions(self):
        running = "CASE WHEN state = 'active' THEN query END"
        return self.admin(f"SELECT pid, {running} FROM pg_stat_activity WHERE usename = 'live_reader'")

    def end_session(self, session):
        self.admin(f"SELECT pg_terminate_backend({session})")

    def close(self):
        for database in self._databases:
            self.admin(f"DROP DATABASE {database} WITH (FORCE)")
        self.admin(f"DROP ROLE {', '.join(self._logins)}")


class Clickhouse(OwnServer):
    """With only the native port. `limited` is a reader who may change settings."""

    scheme, dialect = "clickhouse+native", "clickhouse"

    def __init__(self):
        program = _program("clickhouse-server", "apt-get install clickhouse-server")
        pytest.importorskip("clickhouse_sqlalchemy", reason="No driver: pip install clickhouse-sqlalchemy")
        super().__init__()
        levels = {"default": 0, "reader": 1, "limited": 2}
        profiles = "".join(f"<{user}><readonly>{level}</readonly></{user}>" for user, level in levels.items())
        users = "".join(
            f"<{user}><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks>"
            f"<profile>{user}</profile><quota>default</quota></{user}>"
            for user in levels
        )
        (self.folder / "config.xml").write_text(
            f"""<yandex><logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host><tcp_port>{self.port}</tcp_port><timezone>UTC</timezone>
            <path>{self.folder}/data/</path><mark_cache_size>10000000</mark_cache_size>
            <profiles>{profiles}</profiles><users>{users}</users><quotas><default/></quotas></yandex>"""
        )
        self.command = [program, f"--config-file={self.folder}/config.xml"]
        self.start()

    def admin(self, script, database=None):
        from clickhouse_driver import Client

        with Client("127.0.0.1", self.port, database=database or "default", password=PASSWORD) as client:
            return [client.execute(sql) for sql in script.split(";") if sql.strip()][-1]

    def load(self, database, script):
        self.admin(f"CREATE DATABASE {database}")
        self.admin(script, database)

    def sessions(self):
        return self.admin("SELECT query_id, query FROM system.processes WHERE user != 'default'")

    def end_session(self, session):
        self.admin(f"KILL QUERY WHERE query_id = '{session}'")


SHOP = """CREATE TABLE jars (id integer PRIMARY KEY, name varchar(20) NOT NULL, grams integer);
    CREATE TABLE sales (id integer PRIMARY KEY, jar integer, FOREIGN KEY (jar) REFERENCES jars (id));"""
CLICKHOUSE_SHOP = """CREATE TABLE jars (id Int32, name String, grams Nullable(Int32)) ENGINE = Memory;
    CREATE TABLE sales (id Int32, jar Int32) ENGINE = Memory;"""
ROWS = """INSERT INTO jars SELECT 1, 'salt', 500; INSERT INTO jars SELECT 2, 'tea', 100;
    INSERT INTO jars SELECT 3, 'rice', 900; INSERT INTO sales SELECT 1, 2"""


def _with_shop(server, tables=SHOP):
    with closing(server):
        server.load("shop", tables + ROWS)
        yield server


@pytest.fixture(scope="session")
def live_mysql():
    yield from _with_shop(Mysql())


@pytest.fixture(scope="module")
def live_postgresql(existing_server):
    yield from _with_shop(Postgres(existing_server))


@pytest.fixture(scope="session")
def live_clickhouse():
    yield from _with_shop(Clickhouse(), CLICKHOUSE_SHOP)
