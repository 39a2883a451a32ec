"""`birdi serve`, a program that plays over MCP, and `birdi play`."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed import Bench, Row
from benchmarks.speed._players import QUESTION, gold, probe, write_tasks
from pytest_birdinteract import Benchmark
from tests.services.adk import BIRDI, DATABASE, USER, Served

_BARE_SERVER = Path(__file__).with_name("_bare_server.py")
_PROGRAM = """\
import json, os, sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

url, number = urlsplit(os.environ["BIRDI_MCP_URL"]), int(os.environ["BIRDI_INSTANCE_ID"].split("_")[1])
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
headers["Authorization"] = "Bearer " + os.environ["BIRDI_MCP_TOKEN"]
connection = HTTPConnection(url.hostname, url.port)

def send(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    connection.request("POST", url.path, body, headers)
    assert not json.load(connection.getresponse())["result"].get("isError")

send("tools/list")
for name, arguments in json.load(open(sys.argv[1]))[number]:
    send("tools/call", name=name, arguments=arguments)
"""
_ROUTES = {"get_schema": "/schema", "ask_user": "/ask", "execute_sql": "/execute", "submit_sql": "/submit"}


def rows(bench: Bench) -> Iterator[Row]:
    usual, large = (write_tasks(bench.folder / f"set-{tables}", 320, tables) for tables in (10, 100))
    yield _serve(bench, usual, "`birdi serve`, one client", clients=1, episodes=100, queries=3)
    yield _serve(bench, large, "the same, 320 clients, long episodes", clients=320, episodes=320, queries=30)
    yield _program(bench, usual, "an MCP program, 6 calls an episode", episodes=20, queries=3)
    yield _program(bench, large, "the same, 303 calls", episodes=2, queries=300)
    yield _play(bench, usual)


def _moves(number: int, queries: int) -> list[tuple[str, dict[str, str]]]:
    explored = [("execute_sql", {"sql": probe(each)}) for each in range(queries)]
    asked = [("get_schema", {}), ("ask_user", {"question": QUESTION})]
    return [*asked, *explored, ("submit_sql", {"sql": gold(number)})]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def _bare_server(kind: str, task_set: Path) -> Iterator[tuple[int, int]]:
    """Yields its port and its process id."""
    command = [sys.executable, str(_BARE_SERVER), kind, str(task_set / "shop")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline()), server.pid
        finally:
            server.send_signal(signal.SIGTERM)


def _serve(bench: Bench, task_set: Path, measure: str, *, clients: int, episodes: int, queries: int) -> Row:
    """The floor is Starlette on uvicorn, which gets the same requests, runs their SQL and stores nothing."""

    def episode(ports: dict[int, int], number: int) -> None:
        lines = {service: HTTPConnection("127.0.0.1", port) for service, port in ports.items()}

        def post(route: str, service: int = DATABASE, **body: Any) -> Any:
            lines[service].request("POST", route, json.dumps({"task_id": f"shop_{number}", **body}).encode())
            reply = lines[service].getresponse()
            assert reply.status == 200, reply.read()
            return json.load(reply)

        with closing(lines[USER]), closing(lines[DATABASE]):
            for service in (DATABASE, USER):
                post("/init_task", service, task_data={"_interact_mode": "a-interact"})
            for name, arguments in _moves(number, queries):
                last = post(_ROUTES[name], USER if name == "ask_user" else DATABASE, **arguments)
            assert last["passed"]
            post("/cleanup_task")

    def cpu_ms(process_id: int, ports: dict[int, int]) -> float:
        server = psutil.Process(process_id)
        before = sum(server.cpu_times()[:2])
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(partial(episode, ports), range(episodes)))
        return (sum(server.cpu_times()[:2]) - before) * 1000 / episodes / (queries + 6)

    with (
        Served(bench.folder / f"served-{clients}", task_set, "--user=offline") as ours,
        _bare_server("http", task_set) as (port, bare_id),
    ):
        return bench.compare(
            f"{measure}: CPU for a request",
            partial(cpu_ms, ours.process_id, {each: ours.base_port + each for each in (USER, DATABASE)}),
            "Starlette, running the same SQL",
            partial(cpu_ms, bare_id, {USER: port, DATABASE: port}),
            unit="ms",
        )


def _program(bench: Bench, task_set: Path, measure: str, *, episodes: int, queries: int) -> Row:
    """The floor starts the same program for each episode, against one MCP server that only runs its SQL."""
    program, moves = bench.folder / "program.py", bench.folder / "moves.json"
    program.write_text(_PROGRAM)
    moves.write_text(json.dumps([_moves(number, queries) for number in range(episodes)]))
    command, ids = [sys.executable, str(program), str(moves)], [f"shop_{n}" for n in range(episodes)]
    options = {"mode": "a", "user": "offline", "patience": 200, "agent_cmd": shlex.join(command)}

    def ours() -> None:
        assert all(played.play(task_id).status == "passed" for task_id in ids)

    def bare() -> None:
        for task_id in ids:
            given = {"BIRDI_MCP_URL": url, "BIRDI_MCP_TOKEN": "none", "BIRDI_INSTANCE_ID": task_id}
            subprocess.run(command, env=os.environ | given, check=True)

    with Benchmark(task_set, **options) as played, _bare_server("mcp", task_set) as (port, _):
        url = f"http://127.0.0.1:{port}/mcp"
        played.play(ids[0])
        return bench.compare(
            measure,
            lambda: _seconds(ours) * 1000 / episodes,
            "the program, against a bare MCP server",
            lambda: _seconds(bare) * 1000 / episodes,
            unit="ms",
        )


def _play(bench: Bench, task_set: Path) -> Row:
    """The floor is a Python script that opens the database and runs the same SQL."""
    sqls = [*map(probe, range(3)), gold(0)]
    typed = (
        f"schema\nask {QUESTION}\n" + "".join(f"sql {sql};\n" for sql in sqls[:-1]) + f"submit {gold(0)};\n"
    )
    script = (
        f"import sqlite3, sys\nfor s in {sqls!r}: print(sqlite3.connect(sys.argv[1]).execute(s).fetchall())"
    )
    run = partial(subprocess.run, capture_output=True, check=True, text=True, input=typed)

    def ours() -> None:
        assert "Solved" in run([*BIRDI, "play", task_set, "shop_0", "--mode=a", "--user=offline"]).stdout

    return bench.compare(
        "`birdi play`, a whole episode from a pipe",
        partial(_seconds, ours),
        "Python, running the same SQL",
        partial(_seconds, partial(run, [sys.executable, "-c", script, task_set / "shop" / "shop.sqlite"])),
    )
