"""A server that dies, freezes or fills up. None of that may become a verdict."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg2
import pytest

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.postgres import connections, session
from pytest_birdinteract.engines.registry import connect, engine_of
from tests.engines.shop import DUMPS, SLEEPERS, on_copy, opened, rows
from tests.hosting.hosted import dumped, host, wait_until
from tests.support.postgres import StockServer

pytestmark = pytest.mark.postgres

COUNT = "SELECT count(*) FROM items"
SETTINGS = "max_connections = 10\nmax_prepared_transactions = 2\ntimezone = UTC\nintervalstyle = iso_8601\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(StockServer()) as server:
        with (server.folder / "data/postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(SETTINGS)
        server.start()
        server.shop = dumped(tmp_path_factory.mktemp("faults"), "shop", DUMPS["postgresql"])
        server.load("shop_template", *server.shop.dumps)
        yield server


@pytest.fixture(scope="module")
def access(server):
    with host(server.shop, db=server.url) as hosted:
        yield hosted.access


def answers(server):
    with suppress(psycopg2.Error):
        return server.query("SELECT 1")


def while_sleeping(server, database, sql, fault):
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(on_copy, database, sql)
        wait_until(lambda: server.query(SLEEPERS))
        fault(server.query(SLEEPERS)[0][0])
        with pytest.raises(DatabaseError):
            running.result()


@contextmanager
def frozen(server):
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text("utf-8").split()[0]))
    postmaster.suspend()
    processes = [postmaster, *postmaster.children()]
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_the_servers_defaults_do_not_reach_a_session(access):
    with opened(access) as database:
        assert rows(database, "SELECT current_setting('TimeZone'), interval '1 day'::text") == [
            ("Asia/Hong_Kong", "1 day")
        ]


def test_a_backend_ended_from_outside_is_an_error(server, access):
    with opened(access) as database:
        terminate = lambda pid: server.query(f"SELECT pg_terminate_backend({pid})")  # noqa: E731
        while_sleeping(server, database, "SELECT pg_sleep(600)", terminate)
        assert rows(database, COUNT) == [(4,)]


def test_a_crash_is_an_error_even_under_suspicious_sql(server, access):
    with opened(access) as database:
        crash = lambda pid: psutil.Process(pid).send_signal(signal.SIGKILL)  # noqa: E731
        while_sleeping(server, database, "SET statement_timeout = 0; SELECT pg_sleep(600)", crash)
        wait_until(lambda: answers(server))


def test_a_transaction_number_that_a_crash_frees_does_not_stand_for_its_old_rows(server, tmp_path):
    def digest(database, change, number, then=lambda: None):
        with suppress(DatabaseError), database.fresh_copy() as copy:
            while copy.run(["SELECT txid_current() + 1"]).rows[0][0] < number:
                pass
            copy.run([f"UPDATE t SET id = {change} WHERE id = 1"])
            digests.append(engine_of(database).survey(copy).relations["t"])
            then()

    script = "CREATE TABLE t AS SELECT id, repeat('x', 900) FROM generate_series(1, 400) id"
    large, digests = dumped(tmp_path, "large", script), []
    server.load("large_template", *large.dumps)
    with (
        host(large, db=server.url) as hosted,
        closing(connect(hosted.access)) as engine,
        closing(engine.open("large")) as database,
    ):
        # While it is stopped, commits stay in memory.
        ((pid,),) = server.query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
        (writer := psutil.Process(pid)).suspend()
        number = server.query("SELECT txid_current()")[0][0] + 200
        try:
            digest(database, -1, number, writer.kill)
        finally:
            with suppress(psutil.Error):
                writer.kill()
        wait_until(lambda: not writer.is_running())
        wait_until(lambda: answers(server))
        digest(database, -2, number)
    before, after = digests
    assert before != after


def test_a_restart_spoils_only_the_episodes_that_had_changes(server, access):
    with closing(connect(access)) as engine, closing(engine.open("shop")) as changed:
        changed.advance(["DELETE FROM items"])
        with closing(engine.open("shop")) as untouched:
            assert untouched.read([COUNT]).rows == [(4,)]
            with pytest.raises(DatabaseError), untouched.fresh_copy() as under_test:
                server.stop()
                with suppress(psycopg2.Error):
                    under_test.connection.cursor().execute(COUNT)
            with pytest.raises(DatabaseError):
                untouched.read([COUNT])
            server.start()
            assert untouched.read([COUNT]).rows == rows(untouched, COUNT) == [(4,)]
        for step in (changed.read, changed.advance, lambda sqls: on_copy(changed, *sqls)):
            with pytest.raises(DatabaseError):
                step([COUNT])


def test_a_frozen_server_is_an_error_and_not_a_timeout(server, access, monkeypatch):
    seconds = 0.2
    with opened(access, lambda: seconds) as database, database.fresh_copy() as running:
        with monkeypatch.context() as patch, frozen(server):
            for module in (connections, session):
                patch.setattr(module, "SECONDS_TO_ANSWER", 1)
            with pytest.raises(DatabaseError):
                running.run([COUNT])
        seconds = 600
        assert rows(database, COUNT) == [(4,)]


def test_more_episodes_than_connections_take_turns(access):
    def play(_):
        with opened(access) as database:
            return rows(database, "SELECT pg_sleep(0.3)", COUNT)

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(play, range(12))) == [[(4,)]] * 12


def test_a_prepared_transaction_does_not_outlast_its_session(server, access):
    prepare = "DELETE FROM items; PREPARE TRANSACTION 'mine'"
    with opened(access) as database:
        assert on_copy(database, prepare).error is None
        assert database.advance([prepare]).error is None
        assert server.query("SELECT gid FROM pg_prepared_xacts") == []
        assert rows(database, COUNT) == [(4,)]


def test_an_admin_who_is_no_superuser_is_enough(server):
    server.query("CREATE ROLE keeper LOGIN CREATEDB CREATEROLE PASSWORD 'keeper'")
    server.query("CREATE DATABASE kept_template OWNER keeper")
    url = server.url_of("keeper", "keeper")
    server.query(f"SET ROLE keeper; {DUMPS['postgresql']}", "kept_template")
    with (
        host(Database("kept", "postgresql"), db=url) as hosted,
        closing(connect(hosted.access)) as engine,
        closing(engine.open("kept")) as database,
        closing(engine.open("kept", lambda: 0.3)) as hurried,
    ):
        assert database.advance(["DELETE FROM items; SET ROLE NONE; CREATE TABLE t ()"]).error is None
        assert rows(database, "DROP TABLE t", COUNT) == [(0,)]
        assert on_copy(hurried, "SELECT pg_sleep(600)").timed_out
        assert server.query(SLEEPERS) == []
