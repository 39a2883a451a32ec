import os
import random
import re
import resource
import shlex
import signal
import subprocess
import sys
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.support.background import is_gone, wait_until
from tests.support.model_server import DROP, Fault, call
from tests.support.shop import FIRST, SECOND, WRONG

STALLS_ON_THREE = """
    if n == 3 and not os.path.exists("mended"):
        pathlib.Path("stalled").touch()
        time.sleep(600)
    i.submit_sql(FIRST), i.submit_sql(SECOND)
"""


@pytest.mark.parametrize(
    ("number", "send", "workers"),
    [(signal.SIGINT, os.killpg, "-n1"), (signal.SIGTERM, os.kill, "-n1"), (signal.SIGTERM, os.kill, "-n0")],
)
def test_a_signal_keeps_the_work_and_prints_the_command_that_resumes(
    start_pytest, run_pytest, shop, agent, pytester, number, send, workers
):
    run = start_pytest(shop(4), agent(STALLS_ON_THREE), workers, "--junitxml=out.xml", "--birdi-fail-under=0")
    run.wait_until((pytester.path / "stalled").exists)
    second = run_pytest(shop(4), agent(STALLS_ON_THREE), "--birdi-resume", run_dir="run")
    assert "Another run is writing" in second.output
    children = run.process.children(recursive=True)
    send(run.process.pid, number)
    assert run.process.wait(60) == pytest.ExitCode.INTERRUPTED
    wait_until(lambda: all(map(is_gone, children)))
    assert (pytester.path / "out.xml").exists() and (run.run_dir / "report.json").exists()
    assert "Traceback" not in run.output
    (pytester.path / "mended").touch()
    [command] = re.findall(r"^  pytest (.*)", run.output, re.MULTILINE)
    resumed = run_pytest(*shlex.split(command), "-n0", run_dir="run")
    assert (resumed.result.ret, resumed.summary["reward"]) == (0, 100)
    assert "2 of 4 are already scored" in resumed.output


def test_a_crashed_worker_costs_one_episode_and_is_an_error(run_pytest, shop, agent, pytester):
    plays = agent(
        "n == 2 and os.kill(os.getpid(), signal.SIGKILL)\ni.submit_sql(FIRST), i.submit_sql(SECOND)"
    )
    run = run_pytest(shop(4), plays, "-n1", "--junitxml=out.xml")
    run.result.assert_outcomes(passed=3, errors=1)
    assert (run.tasks["shop_2"]["stop_reason"], run.summary["reward"]) == ("worker_crash", 75)
    suite = ElementTree.parse(pytester.path / "out.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "errors", "failures")] == ["4", "1", "0"]


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(run_pytest, shop, agent, pytester):
    plays = agent("""
        import resource
        if n == 3 and not os.path.exists("mended"):
            # Python ignores SIGXFSZ, so a write past the limit fails as on a full disk.
            size = os.path.getsize("run/episodes.jsonl") + 100
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        i.submit_sql(FIRST), i.submit_sql(SECOND)
    """)
    command = [shop(5), plays, "--birdi-run-dir=run"]
    # Without -B, the limit could cut short a file of bytecode that other tests then load.
    python = [sys.executable, "-B"]
    full = subprocess.run([*python, "-m", "pytest", "-s", *command], capture_output=True, text=True)
    assert full.returncode != 0
    assert "Free some space" in full.stdout and "Traceback" not in full.stdout + full.stderr
    (pytester.path / "mended").touch()
    resumed = run_pytest(*command, "--birdi-resume", run_dir="run")
    assert "2 of 5 are already scored" in resumed.output
    assert resumed.summary["reward"] == 100


def test_agents_that_misbehave_are_stopped_and_keep_what_they_earned(run_pytest, shop, agent):
    plays = agent("""
        i.submit_sql(FIRST)
        if n == 1:
            time.sleep(600)
        while n == 2:
            try:
                pass
            except Exception:
                pass
        if n == 3:
            i.submit_sql("WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x FROM c) SELECT count(*) FROM c")
        while n == 4:
            i.get_schema()
        if n == 5:
            raise KeyError("my own bug")
        if n == 6:
            raise SystemExit(0)
        while True:
            i.submit_sql(SECOND)
    """)
    run = run_pytest(shop(7), plays, "--birdi-timeout=2")
    run.result.assert_outcomes(failed=6, passed=1)
    assert [task["reward"] for task in run.report["tasks"]] == [0.7] * 6 + [1.0]
    assert [task["stop_reason"] for task in run.report["tasks"]] == [
        *["deadline"] * 3,
        "tool_call_limit",
        *["agent_exception"] * 2,
        "solved",
    ]
    assert 'raise KeyError("my own bug")' in run.output
    assert "pytest_birdinteract" not in run.records["shop_5"].agent_traceback


def test_a_fault_that_the_agent_swallows_is_still_an_error(run_pytest, shop, agent, pytester):
    pytester.makepyfile(
        users="import time\nuser = lambda q: [lambda: 1 / 0, str, lambda: time.sleep(600)][int(q.text)]()"
    )
    plays = agent("""
        try:
            i.ask_user(str(n - 1))
        except Exception:
            i.submit_sql(WRONG), i.submit_sql(WRONG)
    """)
    run = run_pytest(shop(3), plays, "--birdi-user=users:user", "--birdi-timeout=2")
    run.result.assert_outcomes(errors=3)
    assert {task["stop_reason"] for task in run.report["tasks"]} == {"simulator_error"}


@pytest.mark.postgres
def test_a_dead_server_costs_only_the_episode_in_flight(run_pytest, shop, agent):
    plays = agent("""
        import psutil
        if n == 2:
            [server] = [p for p in psutil.Process().children() if p.name() == "postgres"]
            for process in (server, *server.children()):
                process.kill()
        i.submit_sql(FIRST), i.submit_sql(SECOND)
    """)
    run = run_pytest(shop(4, dialect="postgresql"), plays, "--birdi-mode=a", subprocess=True)
    assert [task["stop_reason"] for task in run.report["tasks"]] == [
        "solved",
        "database_error",
        "solved",
        "solved",
    ]


class Provider:
    """A model of mixed skill. It counts the replies that it gives, which are what a user pays for."""

    def __init__(self, failing):
        self.paid = Counter()
        self._failing = failing
        self._random = random.Random(7)
        self._lock = threading.Lock()

    def __call__(self, request):
        number = int(re.search(r"item \((\d+)\)", request.text)[1])
        with self._lock:
            if self._random.random() < self._failing:
                at_once = {"Retry-After": "0"}
                return self._random.choice(
                    [Fault(429, headers=at_once), Fault(503, headers=at_once)] * 20 + [DROP]
                )
            self.paid[number, request.turn] += 1
        sqls = [(FIRST, SECOND), (WRONG, FIRST, SECOND), (WRONG, WRONG), (FIRST, WRONG, WRONG)][number % 4]
        return call("submit_sql", sql=sqls[request.turn])


def test_a_stormy_run_ends_as_a_calm_one_and_pays_twice_only_for_calls_in_flight(
    start_pytest, run_pytest, shop, model_server
):
    def verdicts(run):
        return [(t["instance_id"], t["status"], t["reward"], t["phases"]) for t in run.report["tasks"]]

    command = shop(300), *model_server.options(), "--birdi-retries=12"
    model_server.script = calm_provider = Provider(failing=0)
    calm = run_pytest(*command)
    model_server.script = stormy_provider = Provider(failing=0.2)
    stormy = start_pytest(*command, "-n2")
    stormy.wait_until(lambda: stormy.stored >= 40)
    stormy.process.children()[0].kill()
    stormy.wait_until(lambda: stormy.stored >= 150 and "replacing crashed worker" in stormy.output)
    workers = stormy.process.children()
    stormy.process.kill()
    stormy.process.wait()
    wait_until(lambda: all(map(is_gone, workers)))
    assert stormy.stored < 300
    resumed = run_pytest(*command, "--birdi-resume", "-n3", run_dir="run")
    assert verdicts(resumed) == verdicts(calm)
    assert resumed.summary["complete"] is True
    assert stormy_provider.paid.keys() == calm_provider.paid.keys()
    assert stormy_provider.paid.total() - calm_provider.paid.total() <= len(workers)


def test_a_full_temporary_folder_is_not_blamed_on_the_data(pytester):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    command = [sys.executable, "-B", "-m", "pytest", "--birdi-set=demo", "--birdi-agent=oracle"]
    full = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert full.returncode == pytest.ExitCode.USAGE_ERROR
    assert "Free some space there, or set TMPDIR" in full.stderr
