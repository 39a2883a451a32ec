import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.model_server import KEY, Fault, call
from tests.support.shop import FIRST, HIDDEN, shop_task


def shared_text(run, *files):
    in_folder = [path for path in run.run_dir.iterdir() if path.is_file()]
    return run.output + "".join(path.read_text() for path in (*in_folder, *files))


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_failures_errors_and_junit(run_pytest, shop, agent, pytester, workers):
    plays = agent("""
        if n == 3:
            raise birdi.AgentOutage("the index is down")
        i.ask_user("Which \\0 \\ud800 \\x1b[2J one?")
        i.submit_sql(FIRST), i.submit_sql(SECOND if n == 1 else WRONG)
    """)
    run = run_pytest(shop(3), plays, workers, "--junitxml=out.xml", "--birdi-report=new/copy.json", "-l")
    run.result.assert_outcomes(passed=1, failed=1, errors=1)
    assert json.loads((pytester.path / "new/copy.json").read_text()) == run.report
    assert (run.summary["reward"], run.summary["errors"]) == (pytest.approx(170 / 3, abs=0.01), 1)
    assert "Which" in run.output and "\x1b[2J" not in run.output
    assert "pytest_birdinteract/" not in run.output
    cases = {case.get("name"): case for case in ElementTree.parse(pytester.path / "out.xml").iter("testcase")}
    failed = cases["test_task[shop_2]"]
    properties = {each.get("name"): each.get("value") for each in failed.iter("property")}
    assert failed.get("classname") == "birdi.shop"
    assert (float(properties["reward"]), "phase" in properties) == (0.7, True)
    assert "phase 2" in failed.find("failure").get("message").lower()
    assert "the index is down" in cases["test_task[shop_3]"].find("error").get("message")


def test_gold_stays_private_unless_asked_for(run_pytest, shop, agent, pytester):
    test = "def test_case(a, b, c, d):\n    print('test_canary')\n    assert False, 'test_canary'"
    tasks = (
        shop_task(1),
        shop_task(2, sol_sql=["SELECT gold_canary"]),
        shop_task(3, category="Management", test_cases=[test]),
    )
    pytester.makepyfile(blabbing="def user(question): return 'Use ' + question.task.phases[0].gold[0]")
    wrong = agent("i.ask_user('How?'), i.submit_sql(WRONG)"), "--birdi-user=blabbing:user"
    for players in (["--birdi-agent=oracle"], wrong):
        run = run_pytest(shop(*tasks), *players, "--junitxml=out.xml", "-l", "-rA")
        assert run.summary["scored"] == 3
        assert [word for word in HIDDEN if word in shared_text(run, pytester.path / "out.xml")] == []
        assert "gold_canary" in (run.run_dir / "private" / "episodes.jsonl").read_text()
    shown = run_pytest(shop(*tasks), *wrong, "--birdi-show-gold")
    assert "gold_canary" in shown.output
    assert "gold_canary" not in json.dumps(shown.report)


def test_a_yaml_set_shows_gold_by_default(run_pytest, agent):
    options = "--birdi-set=demo", "-k", "bikeshare_1", agent("i.submit_sql(WRONG)")
    assert "GROUP BY" in run_pytest(*options).output
    assert "GROUP BY" not in run_pytest(*options, "--birdi-hide-gold").output


def test_the_header_and_the_live_line_name_models_and_costs(run_pytest, shop, model_server):
    model_server.script = lambda request: call("submit_sql", sql=FIRST)
    run = run_pytest(shop(2), *model_server.options(), "-x")
    assert "user model openai/gpt-4o (defaults to --birdi-model)" in run.output
    assert "birdi: 1/2 | reward so far 70.0 | agent 330 tokens $0.00" in run.output
    assert "--birdi-model-arg=api_key=***" in run.output
    assert KEY not in shared_text(run)


@pytest.mark.parametrize(("points", "code"), [("70", 0), ("70.1", 1)])
def test_the_gate_decides_the_exit_code(run_pytest, shop, agent, points, code):
    assert (
        run_pytest(shop(3), agent("i.submit_sql(FIRST)"), f"--birdi-fail-under={points}").result.ret == code
    )


def test_keys_in_headers_lists_and_addresses_are_stored_nowhere(run_pytest, shop, model_server):
    model_server.script = lambda request: Fault(400, "Refused: canary-0001, canary-0003 and canary-0004")
    arguments = (
        'extra_headers={"Proxy-Auth": "canary-0001", "X-Team": "Bearer canary-0002"}',
        'metadata={"spares": [{"api_key": "canary-0003"}], "hook": "/log?v=1&access_token=canary-0004"}',
        "input_cost_per_token=0.25",
    )
    options = (f"--birdi-model-arg={argument}" for argument in arguments)
    run = run_pytest(shop(1), *model_server.options(), *options, "--birdi-max-cost=5")
    assert model_server.requests[0].headers["x-team"] == "Bearer canary-0002"
    assert "canary" not in shared_text(run)
    assert "input_cost_per_token=0.25" in run.output
    assert "--birdi-max-cost includes what the run has cost so far" in run.output


def test_a_password_that_is_a_plain_word_spoils_no_record(run_pytest, agent, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "bikeshare")
    plays = agent("i.submit_sql('SELECT 1 AS bikeshare'); raise OSError(os.environ['DB_PASSWORD'])")
    record = run_pytest("--birdi-set=demo", "-k", "bikeshare_1", plays).records["bikeshare_1"]
    assert record.steps[-1].args == {"sql": "SELECT 1 AS bikeshare"}
    assert "OSError: ***" in record.agent_traceback


def test_the_live_line_keeps_every_cost_on_a_narrow_terminal(
    run_pytest, shop, model_server, pytester, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "72")
    pytester.makeconftest("""
        def pytest_sessionstart(session):
            reporter = session.config.pluginmanager.get_plugin("terminalreporter")
            reporter.isatty = type(reporter.isatty)(True)
    """)
    opening = call("ask_user", question="Which?")
    model_server.script = lambda request: opening if request.tools else "<s>unanswerable()</s>"
    run = run_pytest(shop(1), *model_server.options(), "--color=yes")
    assert re.search(r"reward 0.0 \| agent [\d.]+k tok \$0.\d\d \| user [\d.]+k tok \$0.\d\d", run.output)


def test_warnings_from_the_background_import_stay_silent(run_pytest, shop, pytester, model_server):
    pytester.makeconftest("""
        import warnings

        def pytest_collection_finish():
            warnings.warn_explicit("a canary", UserWarning, "main.py", 1, module="pydantic.main")
    """)
    assert "a canary" not in run_pytest(shop(1), *model_server.options()).output
