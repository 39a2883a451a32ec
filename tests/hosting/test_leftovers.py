"""What a killed run left goes with the next run, and what a live run holds stays."""

import json
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.hosting.hosted import DEPOT, ONE_ROW, dumped, host, is_alive, query, read, server_state, wait_until
from tests.support.environment import PROJECT

pytestmark = pytest.mark.postgres

RUN = """
import json, sys
from pytest_birdinteract.engines.postgres.access import server_of
from tests.hosting.hosted import DEPOT, host

with host(DEPOT, db=sys.argv[1]) as hosted:
    print(json.dumps(vars(server_of(hosted.access))), flush=True)
    sys.stdin.read()
"""
LOAD = """
import signal, sys
from tests.hosting.hosted import Database, Path, host

signal.signal(signal.SIGINT, signal.default_int_handler)
host(Database("slow", "postgresql", dumps=(Path(sys.argv[1]),)))
"""


@contextmanager
def run_killed_afterwards(url=""):
    command = [sys.executable, "-c", RUN, url]
    with subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        try:
            yield json.loads(run.stdout.readline())
        finally:
            run.kill()


def test_a_dead_runs_server_and_folder_are_removed(tmp_path):
    any_run = dumped(tmp_path, "shop", ONE_ROW, dialect="sqlite")
    with run_killed_afterwards() as access:
        with host(any_run):
            data = Path(query(access["dsn"], "SHOW data_directory")[0][0])
        server = psutil.Process(int((data / "postmaster.pid").read_bytes().split()[0]))
        pids = [process.pid for process in (server, *server.children())]
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        # As if the pid had been given to another process.
        with suppress(FileNotFoundError):
            (data / "postmaster.pid").write_text(f"{bystander.pid}\n", encoding="ascii")
        with host(any_run):
            assert bystander.poll() is None
    wait_until(lambda: not data.parents[1].exists())
    assert not any(map(is_alive, pids))


def test_a_dead_runs_databases_and_roles_are_removed(existing_server):
    before = server_state(existing_server)
    # Advisory locks belong to a database, and runs may connect to different ones.
    existing_server.query("CREATE DATABASE birdi_of_the_user")
    elsewhere = existing_server.url_of("root", existing_server.password, "birdi_of_the_user")
    with host(DEPOT, db=elsewhere) as live:
        with run_killed_afterwards(existing_server.url) as access:
            prefix = access["prefix"]
            existing_server.query(f"CREATE ROLE {prefix}1 LOGIN IN ROLE {access['owner_role']}")
            existing_server.query(f"CREATE DATABASE {prefix}1")
            assert prefix in str(server_state(existing_server))
        wait_until(
            lambda: len(existing_server.query("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")) == 1
        )
        with host(DEPOT, db=existing_server.url):
            assert prefix not in str(server_state(existing_server))
        assert read(live, "depot", "SELECT count(*) FROM sites") == [(8,)]
    existing_server.query("DROP DATABASE birdi_of_the_user")
    assert server_state(existing_server) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_interrupted_load_is_done_again(tmp_path, number):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        halfway = Path(folder, "halfway")
        stalls_the_first_time = f"""DO $$ BEGIN IF pg_stat_file('{halfway}', true) IS NULL THEN
            COPY (SELECT pg_backend_pid()) TO '{halfway}'; PERFORM pg_sleep(600); END IF; END $$;"""
        slow = dumped(tmp_path, "slow", f"{ONE_ROW} {stalls_the_first_time} INSERT INTO t VALUES (2);")
        with subprocess.Popen([sys.executable, "-c", LOAD, slow.dumps[0]], cwd=PROJECT) as run:
            try:
                wait_until(lambda: halfway.exists() and halfway.read_bytes())
                run.send_signal(number)
                run.wait(60)
            finally:
                run.kill()
        with host(slow) as hosted:
            assert read(hosted, "slow", "TABLE t") == [(1,), (2,)]
        assert not is_alive(int(halfway.read_bytes()))
