"""A run's score is of one state of the data, and of one agent."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import FatalError

TASKS = """
tasks:
  - {id: a, request: r, gold: SELECT count(*) FROM o}
  - {id: b, request: r, gold: SELECT count(*) FROM o}
"""


def change(file, sql):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(sql)


@pytest.fixture
def tasks(pytester):
    change(pytester.path / "shop.sqlite", "CREATE TABLE o AS SELECT 1 AS id")
    return pytester.makefile(".yaml", tasks=TASKS)


def test_a_file_that_changes_stops_the_run(tasks):
    def agent(task):
        change(tasks.parent / "shop.sqlite", "CREATE TABLE other(id); DELETE FROM o")
        task.submit_sql("SELECT 0")

    with Benchmark(tasks) as bench:
        assert bench.play("a", lambda task: task.submit_sql("SELECT 1")).reward == 1
        record = bench.play("b", agent)
        with pytest.raises(FatalError, match="changed while it was in use"):
            bench.play("a", agent)

    assert (record.status, record.reward) == ("error", 0) and "shop.sqlite" in record.error


def test_a_duckdb_file_that_is_replaced_stops_the_run(pytester):
    duckdb = pytest.importorskip("duckdb")
    for name, rows in (("shop", 1), ("newer", 2)):
        with duckdb.connect(f"{name}.duckdb") as connection:
            connection.execute(f"CREATE TABLE o AS FROM range({rows})")
    tasks = pytester.makefile(".yaml", tasks="database: {name: shop, file: shop.duckdb}" + TASKS)

    with Benchmark(tasks) as bench:
        assert bench.play("a", lambda task: task.submit_sql("SELECT 1")).reward == 1
        (pytester.path / "newer.duckdb").replace("shop.duckdb")
        record = bench.play("b", lambda task: task.submit_sql("SELECT 2"))

    assert record.status == "error" and "changed while it was in use" in record.error


AGENT = """
from pytest_birdinteract import AgentOutage

def play(task):
    from helpers.words import SQL
    if task.instance_id == "b":
        raise AgentOutage("down")
    task.submit_sql(SQL)
"""


def test_a_change_in_what_the_agent_imports_is_named_in_every_report(tasks, pytester, run_birdi):
    pytester.makepyfile(own_agent=AGENT, **{"helpers/words": "SQL = 'SELECT 1'", "unrelated": ""})
    options = (f"--birdi-set={tasks}", "--birdi-agent=own_agent:play", "--birdi-run-dir=run")
    pytester.runpytest(*options)
    pytester.makepyfile(unrelated="OTHER = 1")
    pytester.runpytest(*options, "--birdi-resume")
    assert json.loads((pytester.path / "run/report.json").read_text())["run"]["warnings"] == []

    pytester.makepyfile(**{"helpers/words": "SQL = 'SELECT 2'"})
    texts = [pytester.runpytest(*options, "--birdi-resume").stdout.str()]

    for kind in ("html", "markdown", "junit"):
        run_birdi("report", "run", f"--{kind}=out")
        texts.append((pytester.path / "out").read_text())
    texts += [run_birdi("compare", "run", "run").out, run_birdi("export", "run", "--force", "--out=out").err]
    assert all("code changed between the parts" in " ".join(text.split()) for text in texts)
    assert "agent code" in (pytester.path / "run/report.json").read_text()


FIXTURE = """
import pytest

@pytest.fixture
def birdi_agent():
    import own_agent
    return own_agent.play
"""
COMMAND = f"--birdi-agent-cmd={sys.executable}"
PROGRAM = {"own_agent": "import sys, helpers.words; sys.exit(75)"}
OTHER_AGENTS = {
    "one of two conftests": ({"conftest": FIXTURE, "tests/conftest": "", "own_agent": AGENT}, "-q"),
    "a plugin": ({"conftest": "pytest_plugins = 'mine'", "mine": FIXTURE, "own_agent": AGENT}, "-q"),
    "a script": (PROGRAM, f"{COMMAND} own_agent.py"),
    "a module": (PROGRAM, f"{COMMAND} -m own_agent"),
    "a package": ({"own/__main__": PROGRAM["own_agent"]}, f"{COMMAND} -m own"),
    "a shell's command": (PROGRAM, f"--birdi-agent-cmd=sh -c '{sys.executable} -m own_agent'"),
}


@pytest.mark.parametrize(("files", "option"), OTHER_AGENTS.values(), ids=OTHER_AGENTS)
def test_a_change_is_noticed_however_the_agent_is_named(tasks, pytester, monkeypatch, files, option):
    monkeypatch.setenv("PYTHONPATH", ".")
    pytester.makepyfile(**files, **{"helpers/words": "SQL = 'SELECT 1'"})
    options = (f"--birdi-set={tasks}", option, "--birdi-run-dir=run", "-k", "[b]")
    pytester.runpytest(*options)
    pytester.makepyfile(**{"helpers/words": "SQL = 'SELECT 22'"})
    pytester.runpytest(*options, "--birdi-resume")
    assert "agent code" in str(json.loads((pytester.path / "run/report.json").read_text())["run"]["warnings"])


LOADER = """
import contextlib, os, psycopg2

def build(**login):
    with contextlib.closing(psycopg2.connect(**login)) as connection, connection:
        connection.cursor().execute(
            "CREATE TABLE o AS SELECT %s AS id, now() AS applied, gen_random_uuid() AS u", [os.environ["ID"]]
        )
"""


def test_a_loader_that_builds_other_rows_cannot_resume(pytester, monkeypatch):
    pytester.makepyfile(migrations=LOADER)
    tasks = pytester.makefile(".yaml", tasks='database: {name: shop, load: "migrations:build"}' + TASKS)
    options = (f"--birdi-set={tasks}", "--birdi-agent=oracle", "--birdi-run-dir=run")
    monkeypatch.setenv("ID", "1")
    assert [pytester.runpytest_subprocess(*options, *more).ret for more in ([], ["--birdi-resume"])] == [0, 0]

    monkeypatch.setenv("ID", "2")
    result = pytester.runpytest_subprocess(*options, "--birdi-resume")

    assert result.ret == pytest.ExitCode.USAGE_ERROR and "database:shop (rows)" in result.stderr.str()
