"""Whole runs against the scripted server."""

import re
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.models.calling import APIS, NONSENSE, busy, wait_until
from tests.support.model_server import DRIP, DROP, KEY, Fault, ModelServer, Reply, call
from tests.support.running import WITHOUT_OTHER_PLUGINS
from tests.support.shop import FIRST, SECOND

STEPS = [
    ("ask_user", "question", "What is a star item?"),
    ("submit_sql", "sql", FIRST),
    ("submit_sql", "sql", SECOND),
]
ANSWER = "I mean the very first one."
CALLS_A_TASK = {"agent": 3, "user": 2}
DOLLARS_A_CALL = {"openai": 0.00035, "anthropic": 0.00045}


def is_agent(request):
    return bool(request.tools) or "<tool>" in request.text


def solve(request):
    """Plays the agent, in either protocol, and the two stages of the user."""
    if not is_agent(request):
        return '<s>labeled("Star Item")</s>' if "unanswerable()" in request.text else f"<s>{ANSWER}</s>"
    tool, name, value = STEPS[request.turn]
    return call(tool, **{name: value}) if request.tools else f"<tool>{tool}</tool><{name}>{value}</{name}>"


def statuses(run):
    return [task["status"] for task in run.report["tasks"]]


@pytest.fixture
def server(model_server):
    model_server.script = solve
    return model_server


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("protocol", "mode"), [("tools", "c"), ("text", "a")])
def test_each_route_plays_and_is_priced_by_role(run_pytest, shop, server, api, protocol, mode):
    run = run_pytest(shop(2), *server.options(api), f"--birdi-agent={protocol}", f"--birdi-mode={mode}")
    run.result.assert_outcomes(passed=2, warnings=0)
    assert ANSWER in server.requests[-1].text
    assert {request.api for request in server.requests} == {api}
    assert {role: usage.calls for role, usage in run.records["shop_1"].usage.items()} == CALLS_A_TASK
    assert run.summary["cost_usd"] == pytest.approx(10 * DOLLARS_A_CALL[api])


def test_the_roles_can_have_different_providers_and_prices(run_pytest, shop, server):
    options = [shop(1), *server.options(model="openai/local"), *server.options("anthropic", role="user")]
    assert run_pytest(*options).summary["cost_usd"] is None
    priced = run_pytest(*options, "--birdi-price=openai/local=10,100")
    assert priced.summary["cost_usd"] == pytest.approx(3 * 0.002 + 2 * DOLLARS_A_CALL["anthropic"])


def test_a_dropped_temperature_is_reported(run_pytest, shop, server):
    run = run_pytest(shop(1), *server.options(model="o3"))
    assert statuses(run) == ["passed"]
    assert "o3 refuses temperature=0" in run.output
    assert "o3 refuses temperature=0" in str(run.report)


def test_passing_faults_change_no_verdict_and_rpm_holds_across_workers(run_pytest, shop, server):
    faults = {2: busy(429), 4: busy(500), 7: DROP, 9: busy(529)}
    server.script = lambda request: faults.get(request.number) or solve(request)
    started = time.monotonic()
    run = run_pytest(shop(2), *server.options(), "-n", 2, "--birdi-rpm=600")
    assert (run.summary["reward"], len(server.requests)) == (100, 14)
    assert run.summary["cost_usd"] == pytest.approx(10 * DOLLARS_A_CALL["openai"])
    assert server.requests[-1].received_at - started >= 1.3


def test_backoff_does_not_count_against_the_deadline(run_pytest, shop, server):
    run_pytest(shop(1), *server.options())
    late = len(server.requests) + 1
    server.script = lambda r: Fault(429, headers={"Retry-After": 4}) if r.number == late else solve(r)
    assert statuses(run_pytest(shop(1), *server.options(), "--birdi-timeout=3.5")) == ["passed"]


def test_a_deadline_inside_the_providers_call_is_an_error_that_resume_mends(run_pytest, shop, server):
    server.script = lambda request: DRIP if is_agent(request) else solve(request)
    run = run_pytest(shop(1), *server.options(), "--birdi-timeout=1", run_dir="run")
    record = run.records["shop_1"]
    assert (record.status, record.stop_reason) == ("error", "provider_error")
    assert "deadline" in record.error
    server.script = solve
    assert statuses(run_pytest(shop(1), *server.options(), "--birdi-resume", run_dir="run")) == ["passed"]


def test_a_lasting_fault_is_an_error_and_an_overflow_a_failure(run_pytest, shop, server):
    def script(request):
        if "item (1)" in request.text and request.turn == 2:
            return Fault(503, "Down for repairs", headers={"Retry-After": 0})
        return Fault(400, "prompt is too long") if "item (2)" in request.text else solve(request)

    server.script = script
    run = run_pytest(shop(3), *server.options(), "--birdi-retries=1")
    run.result.assert_outcomes(errors=1, failed=1, passed=1)
    assert "Down for repairs" in run.tasks["shop_1"]["error"]
    assert run.tasks["shop_2"]["stop_reason"] == "context_overflow"
    assert (run.summary["reward"], run.summary["complete"]) == (pytest.approx(100 / 3, abs=0.1), False)


@pytest.mark.parametrize(
    ("fault", "workers"),
    [
        (Fault(401, f"Refused: {KEY}"), 2),
        (Fault(404, "Refused"), 0),
        (Fault(429, "Refused", "insufficient_quota"), 0),
    ],
)
def test_a_fatal_fault_stops_the_run_with_one_message_and_no_key(run_pytest, shop, server, fault, workers):
    server.script = lambda request: fault
    run = run_pytest(shop(12), *server.options(), "-n", workers, "--junitxml=junit.xml")
    assert run.result.ret != 0
    assert len(server.requests) <= max(workers, 1)
    assert sum("Refused" in (task["error"] or "") for task in run.report["tasks"]) == 1
    assert "Refused" in run.output
    assert "Traceback" not in run.output
    assert (run.summary["scored"], run.summary["planned"], run.summary["complete"]) == (0, 12, False)
    files = [path for path in run.run_dir.parent.rglob("*") if path.is_file() and path.name != "stdout"]
    assert KEY not in run.output.partition("test session starts")[2]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_max_cost_leaves_a_run_that_resumes_without_paying_twice(run_pytest, shop, server):
    options = [shop(4), *server.options()]
    capped = run_pytest(*options, "--birdi-max-cost=0.003", run_dir="run")
    assert (capped.summary["scored"], capped.summary["complete"]) == (2, False)
    assert capped.result.ret != 0
    resumed = run_pytest(*options, "--birdi-max-cost=1", "--birdi-resume", run_dir="run")
    assert (resumed.summary["reward"], len(server.requests)) == (100, 20)
    assert resumed.summary["cost_usd"] == pytest.approx(20 * DOLLARS_A_CALL["openai"])


def test_a_cached_job_keeps_its_repeats_apart_and_needs_no_key_server_or_litellm(run_pytest, shop, pytester):
    options = [shop(1), "--birdi-repeats=2", "--birdi-cache=cache"]
    with ModelServer(lambda request: solve(request) if request.number <= 5 else "I give up.") as server:
        paid = run_pytest(*options, *server.options())
    assert statuses(paid) == ["passed", "failed"]

    pytester.makepyfile(litellm="raise SystemExit('litellm was imported')")
    free = run_pytest(*options, *[word for word in server.options() if KEY not in word], subprocess=True)
    assert (statuses(free), free.summary["cost_usd"]) == (["passed", "failed"], 0)


@pytest.mark.parametrize(("api", "mode"), [("openai", "a"), ("anthropic", "c")])
def test_nonsense_is_played_and_never_an_error(run_pytest, shop, server, api, mode):
    replies = [
        *NONSENSE.values(),
        call("submit_sql", sql="SELECT '\0\ud83d'"),
        call("ask_user", question="\0\ud83d"),
    ]

    def script(request):
        if not is_agent(request):
            return solve(request)
        reply = next(reply for n, reply in enumerate(replies, start=1) if f"item ({n})" in request.text)
        return reply if request.turn < 2 else Reply(None)

    server.script = script
    run = run_pytest(shop(len(replies)), *server.options(api), f"--birdi-mode={mode}", "--junitxml=junit.xml")
    run.result.assert_outcomes(failed=len(replies))
    assert "agent_exception" not in {task["stop_reason"] for task in run.report["tasks"]}


def test_a_fresh_process_plays_quietly_and_ctrl_c_does_not_wait_for_a_call(shop, server, pytester):
    ended = threading.Event()
    server.script = lambda request: solve(request) if request.number <= 5 else ended.wait(300) and DROP
    options = [*WITHOUT_OTHER_PLUGINS, "-W", "error", shop(2), *server.options("anthropic")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-m", "pytest", *options], cwd=pytester.path, **pipes) as process:
        try:
            wait_until(lambda: len(server.requests) == 6 or process.poll() is not None)
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=60)[0]
        finally:
            ended.set()
            process.kill()
    assert "1 passed" in output
    assert "--birdi-resume" in output
    assert "LiteLLM" not in output


@pytest.mark.parametrize("api", APIS)
def test_litellm_warns_of_nothing_from_a_slow_collection_to_the_exit(run_pytest, shop, server, pytester, api):
    server.script = solve
    pytester.makeconftest("import time\n\ndef pytest_collection_modifyitems():\n    time.sleep(3)")
    run = run_pytest("-W", "error", shop(1), *server.options(api), subprocess=True)
    run.result.assert_outcomes(passed=1)
    # Whether the model's retirement is named depends on the day.
    assert "Warning" not in re.sub(r"Warning:?\s+litellm lists", "", run.output)


def test_the_summary_names_the_parser_when_tool_calls_come_as_text(run_pytest, shop, model_server):
    model_server.script = lambda request: '<tool_call>{"name": "submit_sql", "arguments": {}}</tool_call>'
    summary = " ".join(run_pytest(shop(2), *model_server.options()).output.split())
    assert summary.count("--tool-call-parser hermes") == 1
    assert "--birdi-agent=text" in summary


def test_a_simulator_that_spends_its_cap_asks_for_a_new_run_and_no_resume(run_pytest, shop, server):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    server.script = lambda request: solve(request) if is_agent(request) else Fault(400, said)
    user = [*server.options(role="user"), "--birdi-user-model-arg=max_tokens=500"]
    run = run_pytest(shop(2), *server.options(), *user)
    assert "Start a new run with --birdi-user-model-arg=max_tokens=" in " ".join(run.output.split())
    assert "--birdi-resume" not in run.output
