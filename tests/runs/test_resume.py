from xml.etree import ElementTree

import pytest

from tests.support.model_server import Fault, call
from tests.support.shop import FIRST, SECOND, WRONG, shop_task

FLAKY = """
    with open("played", "a") as played:
        played.write(f"{n}")
    if n == 2 and not os.path.exists("mended"):
        raise birdi.AgentOutage("down")
    i.submit_sql(WRONG if n == 1 else FIRST), i.submit_sql(SECOND)
"""


@pytest.mark.parametrize("options", [["-n0"], ["-n2"], ["-x"], ["--lf"], ["--lf", "-n2"]])
def test_only_errors_are_played_again_and_reports_cover_the_whole_run(
    run_pytest, shop, agent, pytester, options
):
    command = shop(3), agent(FLAKY)
    assert run_pytest(*command, run_dir="run").summary["complete"] is False
    (pytester.path / "mended").touch()
    resumed = run_pytest(*command, *options, "--birdi-resume", "--junitxml=out.xml", run_dir="run")
    assert (pytester.path / "played").read_text() == "1232"
    assert [task["status"] for task in resumed.report["tasks"]] == ["failed", "passed", "passed"]
    assert resumed.summary["complete"] is True
    if options != ["-x"]:
        assert len(list(ElementTree.parse(pytester.path / "out.xml").iter("testcase"))) == 3


def test_an_unfinished_episode_replays_its_replies(run_pytest, shop, model_server):
    opening = [call("execute_sql", sql="SELECT random()"), call("submit_sql", sql=WRONG)]
    model_server.script = lambda request: opening[request.turn] if request.turn < 2 else Fault(503)
    command = shop(1), *model_server.options(), "--birdi-mode=a", "--birdi-retries=0"
    assert run_pytest(*command, run_dir="run").summary["errors"] == 1
    model_server.requests.clear()
    model_server.script = lambda request: call("submit_sql", sql=SECOND if request.turn == 3 else FIRST)
    resumed = run_pytest(*command, "--birdi-resume", run_dir="run")
    assert [request.turn for request in model_server.requests] == [2, 3]
    assert [phase["attempts"] for phase in resumed.tasks["shop_1"]["phases"]] == [2, 1]
    assert resumed.records["shop_1"].usage["agent"].calls == 4


def test_a_changed_run_is_refused_by_name_and_left_as_it_was(run_pytest, shop, pytester, model_server):
    command = *model_server.options(), "-k", "shop_1"
    first = run_pytest(shop(2), *command, run_dir="run")
    stored = {path: path.read_bytes() for path in first.run_dir.rglob("*") if path.is_file()}
    pytester.makefile(".txt", **{"prompts/agent_c": "Be brief."})
    changes = {
        "--birdi-patience=5": "patience: 3 against 5",
        "--birdi-model-arg=temperature=1": "model-arg temperature: none against 1",
        "--birdi-user=offline": "user: two-stage against offline",
        "--birdi-prompts=prompts": "prompts: hash",
        "-kshop": "selection: the run did not plan shop_2",
    }
    for option, phrase in changes.items():
        refused = run_pytest(shop(2), *command, option, "--birdi-resume", run_dir="run")
        assert (refused.result.ret, phrase in refused.output) == (pytest.ExitCode.USAGE_ERROR, True)
    other_gold = shop(shop_task(1, sol_sql=[SECOND]), shop_task(2))
    assert "data: hash" in run_pytest(other_gold, *command, "--birdi-resume", run_dir="run").output
    assert {path: path.read_bytes() for path in stored} == stored


def test_a_half_written_record_is_played_again(run_pytest, shop):
    command = shop(2), "--birdi-agent=oracle"
    log = run_pytest(*command, run_dir="run").run_dir / "episodes.jsonl"
    log.write_bytes(log.read_bytes()[:-40])
    assert run_pytest(*command, "--birdi-resume", run_dir="run").summary["scored"] == 2
    assert len(log.read_text().splitlines()) == 2


def test_without_a_folder_the_latest_run_is_resumed(run_pytest, shop, agent, pytester):
    command = shop(3), agent(FLAKY), "--birdi-run-dir="
    run_pytest(*command)
    (pytester.path / "mended").touch()
    run_pytest(*command, "--birdi-resume").result.assert_outcomes(passed=2, failed=1)
    assert len(list((pytester.path / "birdi-runs").iterdir())) == 1


def test_timeouts_retries_and_prices_may_change(run_pytest, shop, model_server):
    command = shop(1), *model_server.options()
    run_pytest(*command, run_dir="run")
    changed = "request_timeout=30", "num_retries=2", "ssl_verify=False", "input_cost_per_token=0.1"
    options = (f"--birdi-model-arg={argument}" for argument in changed)
    run_pytest(*command, *options, "--birdi-resume", run_dir="run").result.assert_outcomes(failed=1)


def test_a_folder_after_resume_is_not_taken_for_the_latest_run(run_pytest, shop):
    command = shop(1), "--birdi-agent=oracle"
    run_pytest(*command, run_dir="mine")
    run_pytest(*command, "--birdi-run-dir=")
    refused = run_pytest(*command, "--birdi-run-dir=", "--birdi-resume", "mine")
    assert refused.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "--birdi-run-dir=mine" in refused.output
