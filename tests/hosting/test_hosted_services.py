"""Hosted PostgreSQL servers: one behind a pooler, and one that refuses hashed passwords."""

import os
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.hosting.hosted import DEPOT, refusal, server_state, wait_until
from tests.support.environment import PROJECT

pytestmark = pytest.mark.postgres

CONFORMANCE = PROJECT / "tests/data/conformance"
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


def at_port(server, port):
    return server.url.replace(f":{server.port}/", f":{port}/")


@contextmanager
def refusing(server, words):
    """The URL of a way to the server on which SQL with these words fails."""

    def forward(source, target, change):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(change(data))
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", server.port)) as inner:
                back = threading.Thread(target=forward, args=(inner, self.request, bytes), daemon=True)
                back.start()
                forward(self.request, inner, lambda data: data.replace(words, b"X" + words[1:]))
                back.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield at_port(server, proxy.server_address[1])
        finally:
            proxy.shutdown()


def test_a_server_that_refuses_hashed_passwords_gets_plain_ones(existing_server, run_pytest):
    options = (
        f"--birdi-set={CONFORMANCE}",
        f"--birdi-gold={CONFORMANCE / 'gold.jsonl'}",
        "--birdi-agent=oracle",
        "--birdi-sample=2",
    )
    calm = run_pytest(*options, f"--birdi-db={existing_server.url}")
    with refusing(existing_server, b"PASSWORD 'SCRAM-SHA-256$") as url:
        run = run_pytest(*options, f"--birdi-db={url}")
    assert [(each.status, each.reward) for each in run.records.values()] == [
        (each.status, each.reward) for each in calm.records.values()
    ]
    assert "passed" in {each.status for each in run.records.values()}


def test_a_server_that_refuses_the_episodes_roles_stops_the_run_at_the_start(existing_server):
    before = server_state(existing_server)
    with refusing(existing_server, b"SET temp_file_limit") as url:
        assert "cannot make the roles that episodes log in as" in refusal(DEPOT, db=url)
    assert server_state(existing_server) == before


@pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer")
@pytest.mark.parametrize(
    "setting", ["pool_mode = session", "pool_mode = transaction", "ignore_startup_parameters = options"]
)
def test_a_pooler_is_named(existing_server, setting):
    server, before = existing_server, server_state(existing_server)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server.folder / "users.txt").write_text(f'"root" "{server.password}"\n')
    (server.folder / "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\n{setting}\n"
        "auth_type = scram-sha-256\nauth_file = users.txt\n"
    )

    def listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(
        [PGBOUNCER, "pooler.ini"], cwd=server.folder, **server.binaries.as_account
    ) as pooler:
        try:
            wait_until(listening)
            assert "pooler, such as PgBouncer" in refusal(DEPOT, db=at_port(server, port))
        finally:
            pooler.kill()
    assert server_state(server) == before
