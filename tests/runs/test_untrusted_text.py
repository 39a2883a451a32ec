"""Text from a database, a gold or a model stays text, and has a limit."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.errors import UsageError

STEERING = "\x1b[31m\n  ::error::boom\n##[error]\r"


@pytest.fixture
def write_set(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE o AS SELECT 1 AS id")

    def write(gold):
        (tmp_path / "tasks.yaml").write_text(f"tasks: [{{id: a, request: r, gold: {json.dumps(gold)}}}]")
        return tmp_path / "tasks.yaml"

    return write


@pytest.mark.parametrize("command", [["validate"], ["audit", "--show-gold"]])
def test_a_golds_error_steers_no_terminal(write_set, run_birdi, command):
    result = run_birdi(*command, write_set(f'SELECT o."{STEERING}" FROM o'))

    assert "\\x1b[31m" in result.out
    assert not re.search(r"\x1b|^\s*::|##\[|\r", result.out, re.MULTILINE)


def test_nor_does_a_usage_error(run_birdi, pytester):
    errors = run_birdi("report", STEERING).err, pytester.runpytest(f"--birdi-set=x{STEERING}x").stderr.str()

    assert all("\\x1b[31m" in text and not re.search(r"\x1b|^\s*::", text, re.MULTILINE) for text in errors)


def test_sql_over_the_limit_is_refused(write_set):
    longest, told = "SELECT 1".ljust(100_000), []

    def agent(task):
        told.extend([task.execute_sql(longest + " "), task.submit_sql([longest, "SELECT 1"]).message])
        task.submit_sql(longest)

    with Benchmark(write_set("SELECT id FROM o"), mode="a") as bench:
        record = bench.play("a", agent)

    assert all("the limit is 100,000" in text for text in told)
    assert record.agent_traceback is None and record.error is None
    assert [attempt.verdict.cause for attempt in record.phases[0].attempts] == ["did_not_run", None]


def test_a_reply_over_the_limit_is_refused(write_set):
    with Benchmark(write_set("SELECT id FROM o"), user=lambda _: "x" * 1_000_001) as bench:
        record = bench.play("a", lambda task: task.ask_user("What?"))
        with bench.episode("a") as episode, pytest.raises(UsageError, match="the limit is 1,000,000"):
            episode.step("x" * 1_000_001)

    assert record.stop_reason == "simulator_error" and "1,000,000" in record.error


def test_a_reply_of_many_spaces_is_still_checked(write_set):
    with Benchmark(write_set("SELECT id FROM o"), user=lambda _: f"SELECT{' ' * 50_000}x, y FROM") as bench:
        record = bench.play("a", lambda task: task.ask_user("What?"))

    assert record.steps[0].leaks == ("sql",)
