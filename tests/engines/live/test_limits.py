"""Time, rows, connections, and data or servers that change under a run."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import DatabaseError, HarnessError, UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.live import link
from pytest_birdinteract.engines.live.servers import mysql
from pytest_birdinteract.engines.registry import connect, engine_of, host_databases
from pytest_birdinteract.sets.loading import load_task_set

_ALIASES = [f"j{number}" for number in range(25)]
COUNTING = {
    # Without a condition, MySQL can count the rows without making them.
    "mysql": f"SELECT j0.id FROM jars {', jars '.join(_ALIASES)} WHERE {'.id + '.join(_ALIASES)}.id > 0",
    "postgresql": "SELECT generate_series(1, 100000000000)",
    "clickhouse": "SELECT number FROM system.numbers",
}
SALES = "SELECT count(*) FROM sales"


def endless(server):
    return f"SELECT count(*) FROM ({COUNTING[server.dialect]}) numbers"


def running(server):
    return [session for session, sql in server.sessions() if sql and "count(*)" in sql]


def soon(condition):
    deadline = time.monotonic() + 10
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def test_the_time_limit_ends_the_query_on_the_server(server, open_live):
    database = open_live(server.url(), 0.5)
    assert database.read([endless(server)]).timed_out
    assert soon(lambda: not running(server))
    assert database.read([SALES]).rows == [(1,)]


@pytest.mark.parametrize("limit", ["", " LIMIT 1000000000"])
def test_an_endless_result_is_cut_or_refused(server, open_live, limit, monkeypatch):
    for module in (link, mysql):
        monkeypatch.setattr(module, "MOST_ROWS", 12_000)
    database, sql = open_live(server.url()), COUNTING[server.dialect] + limit
    if not limit:
        shown = database.read([sql])
        assert (len(shown.rows), shown.cut) == (10_000, True)
    assert database.read([sql], every_row=True).too_large
    assert database.read([SALES]).rows == [(1,)]


def test_an_empty_result_has_its_columns(server, open_live):
    found = open_live(server.url()).read(["SELECT id, name FROM jars WHERE id = 0"])
    assert (found.rows, found.columns) == ([], ("id", "name"))


def test_a_connection_that_is_lost_in_a_query_is_no_fault_of_the_sql(server, open_live):
    database = open_live(server.url())
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(database.read, [endless(server)])
        server.end_session(soon(lambda: running(server))[0])
        with pytest.raises(DatabaseError):
            reading.result()
    assert database.read([SALES]).rows == [(1,)]


def test_an_idle_connection_that_the_server_dropped_is_replaced(live_mysql, open_live):
    database = open_live(live_mysql.url())
    assert soon(lambda: not live_mysql.sessions())
    database.read([SALES])
    [(session, _)] = live_mysql.sessions()
    live_mysql.end_session(session)
    assert database.read([SALES]).rows == [(1,)]


def test_a_server_that_falls_silent_is_no_fault_of_the_sql(live_mysql, open_live, monkeypatch):
    monkeypatch.setattr(link, "_GRACE_SECONDS", 0.1)
    database = open_live(live_mysql.url(), 0.3)
    with database.transaction():
        live_mysql.process.send_signal(signal.SIGSTOP)
        try:
            # Until all its threads have stopped, one of them can still answer.
            os.waitpid(live_mysql.process.pid, os.WUNTRACED)
            with pytest.raises(DatabaseError, match="did not answer"):
                database.read([SALES])
        finally:
            live_mysql.process.send_signal(signal.SIGCONT)
    assert database.read([SALES]).rows == [(1,)]


def test_a_server_that_is_gone_makes_an_error_and_no_score(live_mysql, write_set):
    with Benchmark(write_set(live_mysql.url())) as bench:
        with pytest.raises(HarnessError, match="Cannot connect"), bench.episode("t0") as episode:
            live_mysql.stop()
            try:
                episode.submit_sql("SELECT 1")
            finally:
                live_mysql.start()
        assert episode.record.stop_reason == "database_error"


@pytest.mark.postgres
def test_waiting_for_another_sessions_lock_is_no_fault_of_the_sql(
    live_postgresql, existing_server, open_live
):
    database, holder = open_live(live_postgresql.url(), 0.6), existing_server.connect("live_shop")
    holder.cursor().execute("BEGIN; LOCK sales")
    with pytest.raises(DatabaseError, match="lock timeout"):
        database.read([SALES])
    holder.close()


def test_a_workers_threads_wait_for_its_share_of_the_connections(live_mysql, write_set):
    task_set = load_task_set(write_set(live_mysql.url(), connections=5), None)
    access = host_databases(task_set, task_set.tasks, Settings("any"), "run").access
    with pytest.raises(UsageError, match="`connections` allows 5"):
        engine_of(access).require_connections(access, 6)
    with closing(connect(replace(access, workers=2))) as opener, ThreadPoolExecutor(8) as threads:
        results = threads.map(
            lambda _: opener.open("shop").read(["SELECT CONNECTION_ID(), SLEEP(0.05)"]), range(8)
        )
        assert len({result.rows[0][0] for result in results}) <= 2


def test_all_workers_together_keep_to_the_limit_on_connections(live_mysql, write_set, run_pytest):
    live_mysql.add_login("few", "SELECT ON shop.*")
    # One to spare, since the server takes a moment to notice that a connection has closed.
    live_mysql.admin("ALTER USER few WITH MAX_USER_CONNECTIONS 3")
    path = write_set(live_mysql.url(user="few"), [{"gold": "SELECT SLEEP(0.03)"}] * 16, connections=2)
    options = (f"--birdi-set={path}", "--birdi-agent=oracle")
    run = run_pytest(*options, "-n2", "--showlocals")
    run.result.assert_outcomes(passed=16)
    stored = b"".join(file.read_bytes() for file in run.run_dir.rglob("*") if file.is_file())
    assert b"r3ad" not in stored and "r3ad" not in run.output


def play_while_selling(server, path, monkeypatch, sql, after):
    """A sale is made after the grade's query number `after`."""
    run, queries = link.Link.run, []

    def run_and_sell(*arguments):
        queries.append(run(*arguments))
        if len(queries) == after:
            server.admin("INSERT INTO sales SELECT 7, 1", "shop")
        return queries[-1]

    # The gold's run for `submit_rows` would otherwise be counted.
    monkeypatch.setattr("pytest_birdinteract.episode.episode.results_at_opening", lambda *_: None)
    with Benchmark(path) as bench, bench.episode("t0") as episode:
        monkeypatch.setattr(link.Link, "run", run_and_sell)
        episode.submit_sql(sql)
    return episode.reward


@pytest.fixture
def selling(server):
    yield server
    server.admin("TRUNCATE TABLE sales; INSERT INTO sales SELECT 1, 2", "shop")


def test_a_write_between_the_two_queries_never_fails_a_right_answer(selling, write_set, monkeypatch):
    path, right = write_set(selling.url(), [{"gold": SALES}]), "SELECT count(id) FROM sales"
    if selling.dialect == "clickhouse":
        with pytest.raises(HarnessError, match="other rows when it ran again"):
            play_while_selling(selling, path, monkeypatch, right, after=1)
    else:
        assert play_while_selling(selling, path, monkeypatch, right, after=1) == 1


@pytest.mark.parametrize("phase", [1, 2])
def test_rows_that_were_right_when_they_were_read_are_no_wrong_answer(selling, write_set, phase):
    path = write_set(selling.url(), [{"gold": SALES, "follow_up": {"request": "Again?", "gold": SALES}}])
    with (
        Benchmark(path) as bench,
        pytest.raises(HarnessError, match="other rows when it ran again"),
        bench.episode("t0") as episode,
    ):
        if phase == 2:
            assert episode.submit_rows(1).passed
        selling.admin("INSERT INTO sales SELECT 7, 1", "shop")
        episode.submit_rows(1)
    assert episode.record.status == "error"


def test_the_agent_does_not_wait_for_the_gold_at_opening_which_still_sees_the_old_data(
    selling, write_set, monkeypatch, request
):
    if selling.dialect == "clickhouse":
        pytest.skip("It has no snapshots.")
    if selling.dialect == "sqlite":
        selling.admin("PRAGMA journal_mode = WAL", "shop")
        request.addfinalizer(lambda: selling.admin("PRAGMA journal_mode = DELETE", "shop"))
    run, sold = link.Link.run, threading.Event()

    def run_once_sold(self, sql, *limits):
        assert sql != SALES or sold.wait(30)
        return run(self, sql, *limits)

    monkeypatch.setattr(link.Link, "run", run_once_sold)
    with (
        Benchmark(write_set(selling.url(), [{"gold": SALES}])) as bench,
        pytest.raises(HarnessError, match="other rows when it ran again"),
        bench.episode("t0") as episode,
    ):
        selling.admin("INSERT INTO sales SELECT 7, 1", "shop")
        sold.set()
        episode.submit_rows(1)


def test_wrong_rows_fail_if_the_golds_data_stood_still(selling, write_set):
    with Benchmark(write_set(selling.url())) as bench, bench.episode("t0") as episode:
        selling.admin("INSERT INTO sales SELECT 7, 1", "shop")
        assert not episode.submit_rows(["tea"]).passed
        assert episode.submit_rows(["rice", "salt"]).passed


@pytest.mark.parametrize(("sql", "after", "reward"), [("SELECT 5", 9, 0), (SALES, 2, 1), (SALES, 1, None)])
def test_tables_without_snapshots_have_the_gold_run_again(
    live_mysql, write_set, monkeypatch, sql, after, reward
):
    live_mysql.admin(
        "ALTER TABLE sales RENAME TO kept; CREATE TABLE sales ENGINE = MyISAM SELECT * FROM kept", "shop"
    )
    try:
        arguments = (live_mysql, write_set(live_mysql.url(), [{"gold": SALES}]), monkeypatch, sql, after)
        if reward is None:
            with pytest.raises(HarnessError, match="other rows when it ran again"):
                play_while_selling(*arguments)
        else:
            assert play_while_selling(*arguments) == reward
    finally:
        live_mysql.admin("DROP TABLE sales; ALTER TABLE kept RENAME TO sales", "shop")
