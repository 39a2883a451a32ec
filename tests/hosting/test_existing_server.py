import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pytest_birdinteract.core.errors import FatalError, UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.engines.postgres.hosting import lease
from pytest_birdinteract.engines.postgres.hosting.existing import load_into_server
from pytest_birdinteract.engines.postgres.hosting.row_hashes import hash_rows
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.engines.registry import connect, require_connections
from tests.hosting.hosted import (
    DEPOT,
    EVERY_KIND,
    ONE_ROW,
    OWNERS_WORK,
    dumped,
    host,
    query,
    read,
    refusal,
    server_state,
    wait_until,
)

pytestmark = pytest.mark.postgres

OWNERS = "SELECT relname, relowner, relacl::text FROM pg_class WHERE oid >= 16384 ORDER BY 1"


@pytest.fixture
def server(existing_server):
    """Removes what a test added, and checks that the product left nothing else."""
    before = server_state(existing_server)
    yield existing_server
    for (name,) in existing_server.query("SELECT datname FROM pg_database WHERE datname ILIKE 'own%'"):
        existing_server.query(f'DROP DATABASE "{name}" WITH (FORCE)')
    existing_server.query("DROP ROLE IF EXISTS ann")
    assert server_state(existing_server) == before


def on_server(name):
    return Database(name, "postgresql")


def test_objects_are_handed_over_in_a_copy_only(server):
    server.load("Own_template", EVERY_KIND)
    before = server_state(server), server.query(OWNERS, "Own_template")
    with closing(server.connect()) as bystander, host(on_server("own"), db=server.url) as hosted:
        assert read(hosted, "own", OWNERS_WORK) == [(1, 1)]
        prefix, owner = server_of(hosted.access).prefix, server_of(hosted.access).owner_role
        server.query(f"CREATE ROLE {prefix}1 LOGIN IN ROLE {owner}")
        server.query(f"CREATE DATABASE {prefix}1 OWNER {prefix}1")
        lingering = server.connect(f"{prefix}1")
        hosted.close()
        lingering.close()
        bystander.cursor().execute("SELECT 1")
    assert (server_state(server), server.query(OWNERS, "Own_template")) == before


def test_the_collation_is_recorded_with_a_warning(server):
    url = server.url_of("root", server.password, "depot_template").replace(
        "postgresql:", "postgresql+psycopg2:"
    )
    with host(DEPOT, db=url, gold="SET session_replication_role = replica") as hosted:
        assert hosted.facts["collation"] == "C"
        assert "can change verdicts" in hosted.warnings[0]
        assert len(hosted.warnings) == 1
        with closing(connect(hosted.access)) as engine, closing(engine.open("depot")) as database:
            sql = "SET session_replication_role = replica; SHOW session_replication_role"
            with database.fresh_copy() as session:
                assert session.run([sql]).rows == [("replica",)]


def test_runs_at_once_do_not_disturb_each_other(server):
    all_started = threading.Barrier(3, timeout=60)

    def run(_):
        with host(DEPOT, db=server.url) as hosted:
            all_started.wait()
            return read(
                hosted, "depot", "WITH gone AS (DELETE FROM readings RETURNING 1) SELECT count(*) FROM gone"
            )

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == [[(60,)]] * 3


def test_missing_and_empty_templates_are_named(server):
    message = refusal(DEPOT, on_server("alien"), on_server("polar"), db=server.url)
    assert "alien_template is missing" in message
    assert "polar_template is missing" in message
    assert "birdi setup" in message
    server.query("CREATE DATABASE own_template")
    assert "own_template is empty" in refusal(DEPOT, on_server("own"), db=server.url)


def test_a_busy_template_keeps_its_connection(server):
    with closing(server.connect("depot_template")) as browser:
        assert "depot_template while it is in use" in refusal(DEPOT, db=server.url)
        browser.cursor().execute("SELECT 1")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://root:hunter2@127.0.0.1:{port}", "refused the login"),
        ("postgresql://root:hunter2@127.0.0.1:{port}/%zz", "cannot be read"),
        ("postgresql://root:a@hunter2@127.0.0.1:{port}", "percent-encoded"),
        ("postgresql://root:hunter2/a@127.0.0.1:{port}", "percent-encoded"),
        ("postgresql://root:hunter2%@127.0.0.1:{port}", "percent-encoded"),
        ("mysql://root:hunter2@127.0.0.1:{port}", "cannot be read"),
        ("host='{folder}' password=hunter2", "Cannot connect"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(server, tmp_path, url, words):
    message = refusal(DEPOT, db=url.format(port=server.port, folder=tmp_path))
    assert words in message
    assert "hunter2" not in message


def test_a_user_who_is_no_superuser(server, tmp_path):
    server.query("CREATE ROLE ann LOGIN PASSWORD 'p'")
    url = server.url_of("ann", "p")
    assert "ALTER ROLE ann CREATEDB CREATEROLE" in refusal(DEPOT, db=url)
    server.query("ALTER ROLE ann CREATEDB CREATEROLE")
    assert "too few privileges" in refusal(DEPOT, db=url)
    assert "needs a superuser" in refusal(DEPOT, db=url, superuser=True)
    own = dumped(tmp_path, "own", f"{ONE_ROW} CREATE SCHEMA s; CREATE TABLE s.u (n serial);")
    load_into_server(url, [own], lambda _message: None)
    with host(own, db=url, gold="SET session_replication_role = replica") as hosted:
        assert read(hosted, "own", "DROP SCHEMA s CASCADE; CREATE TABLE u AS TABLE t; TABLE u") == [(1,)]
        assert "own_1, own_2" in hosted.warnings[-1]


def test_a_server_that_admits_only_its_admin_is_refused_at_the_start(server):
    rules = server.folder / "data/pg_hba.conf"
    stock_rules = rules.read_bytes()

    def enforce(text):
        loaded_at = server.query("SELECT pg_conf_load_time()")
        rules.write_bytes(text)
        server.query("SELECT pg_reload_conf()")
        wait_until(lambda: server.query("SELECT pg_conf_load_time()") != loaded_at)

    enforce(b"host all root 127.0.0.1/32 scram-sha-256\n")
    try:
        assert "does not let the run's own roles log in" in refusal(DEPOT, db=server.url)
    finally:
        enforce(stock_rules)


def test_64_workers_fit_a_stock_server_and_more_are_told_what_they_need(server):
    with host(DEPOT, db=server.url) as hosted:
        require_connections(hosted, 64)
        with pytest.raises(UsageError, match=r"max_connections is 100.*Use -n \d+ or less"):
            require_connections(hosted, 100)


def test_a_restart_is_awaited_for_a_bounded_time(server, monkeypatch):
    with host(DEPOT, db=server.url) as hosted:
        server.stop()
        try:
            with monkeypatch.context() as patch, pytest.raises(FatalError, match="--birdi-resume"):
                patch.setattr(lease, "AWAIT_SECONDS", 0.2)
                hosted.ensure_alive()
        finally:
            starter = threading.Thread(target=server.start)
            starter.start()
        hosted.ensure_alive()
        assert read(hosted, "depot", "SELECT count(*) FROM sites") == [(8,)]
        starter.join()


def test_an_idle_run_takes_its_lock_again(server):
    holders = "SELECT pid FROM pg_locks WHERE locktype = 'advisory'"
    with host(DEPOT, db=server.url) as hosted:
        [(first,)] = server.query(holders)
        query(server_of(hosted.access).dsn, f"SELECT pg_terminate_backend({first})")
        wait_until(lambda: server.query(holders) not in ([], [(first,)]))


def test_setup_loads_only_what_is_missing_and_never_half(server, tmp_path):
    messages = []
    databases = [dumped(tmp_path, "depot", ONE_ROW), dumped(tmp_path, "own", ONE_ROW)]
    with pytest.raises(UsageError, match=r"own_bad/0\.sql, line 2"):
        load_into_server(
            server.url, [*databases, dumped(tmp_path, "own_bad", f"{ONE_ROW}\nx")], messages.append
        )
    assert [message.split()[1] for message in messages] == ["own_template", "own_bad_template"]
    assert server.query("SELECT datname FROM pg_database WHERE datname ~ '^own'") == [("own_template",)]
    assert server.query("TABLE t", "own_template") == [(1,)]
    assert server.query("SELECT count(*) FROM sites", "depot_template") == [(8,)]
    with pytest.raises(UsageError, match="lacks alien_template"):
        load_into_server(server.url, [on_server("own"), on_server("alien")], messages.append)


def test_the_hash_follows_the_rows_and_not_their_order(server):
    server.query("CREATE DATABASE own_rows")
    changes = [
        "UPDATE t SET n = 3 - n",
        "UPDATE t SET amount = -amount",
        "UPDATE t SET at = at + interval '1 microsecond'",
        "UPDATE t SET doc = '[]'",
        "UPDATE t SET word = upper(word)",
        "UPDATE t SET word = NULL",
        "INSERT INTO t SELECT * FROM t",
    ]
    with AdminConnection(server.url_of("root", server.password, "own_rows")) as admin:
        admin.run(
            "CREATE TABLE t AS SELECT id, id AS n, 1.5 AS amount, now() AS at, to_json(id) AS doc, "
            "'a'::text AS word, point(1, 2) AS place, ARRAY[now()] AS ats FROM generate_series(1, 2) id"
        )
        hashes = [hash_rows(admin)]
        admin.run("UPDATE t SET n = n WHERE id = 1")
        assert hash_rows(admin) == hashes[0]
        for change in changes:
            admin.run(change)
            hashes.append(hash_rows(admin))
    assert len(set(hashes)) == len(hashes)
