import json
import shutil
import socket
import sysconfig

import pytest

from tests.support.environment import PROJECT
from tests.support.model_server import KEY, call
from tests.support.shop import FIRST, SECOND

CONFORMANCE = PROJECT / "tests/data/conformance"

OWN_AGENT = f"""
import pytest

@pytest.fixture
def birdi_agent():
    return lambda interaction: interaction.submit_sql({FIRST!r})
"""

# Runs in a worker, and leaves what that worker was given and what it opened.
WITNESS = """
import json, os, pathlib, sys

opened = []
sys.addaudithook(lambda event, args: event in ("open", "sqlite3.connect") and opened.append(str(args[0])))

def pytest_sessionfinish(session):
    given = [session.config.workerinput, session.config.invocation_params.args, dict(os.environ)]
    seen = {"given": repr(given), "opened": list(opened), "litellm": "litellm" in sys.modules}
    pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


@pytest.fixture
def run_on(run_pytest):
    def run(machines, *options):
        return run_pytest("--dist=load", *(each.option for each in machines), *options, subprocess=True)

    return run


def test_sqlite_with_keys_files_and_the_run_folder_on_the_controller(
    run_on, machine, shop, model_server, pytester
):
    machines = [machine(), machine()]
    for each in machines:
        (each.work / "conftest.py").write_text(WITNESS)
    model_server.script = lambda request: call("submit_sql", sql=(FIRST, SECOND)[request.turn])

    run = run_on(machines, shop(6), *model_server.options(), "-v", "--junitxml=junit.xml")

    run.result.assert_outcomes(passed=6)
    assert (run.summary["reward"], len(model_server.requests)) == (100, 12)
    assert "[gw0]" in run.output and "[gw1]" in run.output
    assert (pytester.path / "junit.xml").read_text().count('name="reward"') == 6
    for each in machines:
        seen = json.loads((each.work / "seen.json").read_text())
        assert "--birdi-model-arg=api_key=" in seen["given"] and KEY not in seen["given"]
        assert not seen["litellm"]
        assert [path for path in seen["opened"] if "shop.sqlite" in path]
        assert not [path for path in seen["opened"] if str(pytester.path) in path]
        assert not [path for path in each.files() if path.suffix in (".sqlite", ".jsonl")]
        assert not list((each.root / "home").iterdir())


@pytest.mark.postgres
def test_a_shared_server_gives_the_official_verdicts(run_on, machine, existing_server):
    databases = existing_server.query("SELECT datname FROM pg_database ORDER BY 1")
    run = run_on(
        [machine(), machine()],
        f"--birdi-set={CONFORMANCE}",
        f"--birdi-gold={CONFORMANCE / 'gold.jsonl'}",
        f"--birdi-predictions={CONFORMANCE / 'predictions.jsonl'}",
        f"--birdi-db={existing_server.url}",
        "--birdi-sample=30",
        "--tb=no",
    )
    cases = map(json.loads, (CONFORMANCE / "expected.jsonl").read_text("utf-8").splitlines())
    expected = {case["instance_id"]: case["official"] for case in cases if case["instance_id"] in run.tasks}
    assert len(expected) == 30
    assert {name: [each["passed"] for each in task["phases"]] for name, task in run.tasks.items()} == expected
    assert existing_server.query("SELECT datname FROM pg_database ORDER BY 1") == databases


def test_the_controllers_ini_file_selects_and_a_workers_conftest_plays(run_on, machine, shop, pytester):
    shop(3)
    pytester.makeini("[pytest]\nbirdi_set = shop\naddopts = -k shop_2")
    pytester.makeconftest(OWN_AGENT)
    worker = machine()
    (worker.work / "conftest.py").write_text(OWN_AGENT)
    run = run_on([worker])
    assert {name: task["reward"] for name, task in run.tasks.items()} == {"shop_2": 0.7}


def test_a_worker_without_the_conftest_is_refused(run_on, machine, shop, pytester, model_server):
    pytester.makeconftest(OWN_AGENT)
    run = run_on([machine()], shop(1), *model_server.options())
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "overrides birdi_agent, but not on every worker" in run.output
    assert not model_server.requests and not run.run_dir.exists()


def test_another_release_is_refused(run_on, machine, shop, tmp_path):
    older = tmp_path / "pytest_birdinteract-0.0.1.dist-info"
    older.mkdir()
    (older / "METADATA").write_text("Name: pytest-birdinteract\nVersion: 0.0.1\n")
    run = run_on([machine(PYTHONPATH=str(tmp_path))], shop(1), "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "has pytest-birdinteract 0.0.1. Install version" in run.output


def test_a_worker_without_the_plugin_is_refused(run_on, machine, shop, tmp_path):
    (tmp_path / "execnet").symlink_to(f"{sysconfig.get_path('purelib')}/execnet")
    run = run_on([machine("-S", PYTHONPATH=str(tmp_path))], shop(1), "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "lacks pytest-birdinteract. Install version" in run.output


def test_a_private_server_is_refused(run_on, machine):
    run = run_on([machine()], "--birdi-set=demo-pg", "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "Remote workers cannot reach a private PostgreSQL server. Add --birdi-db" in run.output


def test_one_socket_for_two_workers_is_refused(run_on, machine, shop):
    run = run_on([machine()] * 2, shop(1), "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "a socket server holds one worker" in run.output


def test_a_machine_that_does_not_answer_is_named(run_pytest, shop):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        run = run_pytest("--dist=load", f"--tx=socket={address}", shop(1), "--birdi-agent=oracle")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"Cannot start a worker on {address}" in run.output


@pytest.mark.parametrize(("count", "scored"), [(2, 5), (1, 0)])
def test_a_lost_machine_costs_only_its_episode(run_on, run_pytest, machine, shop, agent, count, scored):
    plays = agent("""
        if n == 1 and os.environ.get("FRAGILE"):
            os._exit(1)
        i.submit_sql(FIRST), i.submit_sql(SECOND)
    """)
    machines = [machine(FRAGILE="1") for _ in range(count)]
    for each in machines:
        shutil.copy("my_agent.py", each.work)
    run = run_on(machines, shop(6), plays)
    assert "Traceback" not in run.output and "--birdi-resume" in run.output
    assert run.tasks["shop_1"]["stop_reason"] == "worker_crash"
    assert (run.summary["scored"], run.summary["complete"]) == (scored, False)
    assert run_pytest(shop(6), plays, "--birdi-resume", run_dir=run.run_dir).summary["reward"] == 100
