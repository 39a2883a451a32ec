"""The official orchestrator's part, played against all three services."""

import re

import pytest

from tests.services.adk import (
    AGENT,
    DATABASE,
    USER,
    Client,
    Served,
    model_options,
    orchestrate,
    while_serving_here,
)
from tests.support.background import free_base_port
from tests.support.model_server import Fault, ModelServer, call
from tests.support.shop import FIRST, HIDDEN, SECOND, WRONG, shop_task

ASK, LOOK = call("ask_user", question="Which?"), call("execute_sql", sql=FIRST)
PASS_1, PASS_2, MISS, BROKEN = (call("submit_sql", sql=sql) for sql in (FIRST, SECOND, WRONG, "SELEC"))
NAMES = call("get_all_external_knowledge_names")
REPLIES = {
    1: [LOOK, NAMES, ASK, PASS_1, ASK, PASS_2],
    2: [ASK, BROKEN, PASS_1, ASK, MISS, PASS_2],
    3: [MISS, MISS, PASS_1],
    4: [ASK, ASK, MISS, PASS_1],
    5: [PASS_1, Fault(500)],
}


def script(request):
    return REPLIES[int(re.search(r"star item \((\d+)\)", request.text)[1])][request.turn]


@pytest.fixture(scope="module")
def model():
    with ModelServer(script) as server:
        yield server


@pytest.fixture(scope="module")
def served(tmp_path_factory, big_shop, telling_user, model):
    options = [telling_user, "--retries=0", *model_options(model)]
    with Served(tmp_path_factory.mktemp("served"), big_shop, *options) as server:
        yield server


def outcome(state):
    return state["phase1_completed"], state["phase2_completed"], state["total_reward"]


def answers(state):
    return [turn["content"] for turn in state["dialogue_history"] if turn["role"] == "user"]


def test_a_interact_is_one_call(served, model):
    state = orchestrate(served, shop_task(1), "a", budget_remaining=16, initial_budget=16)

    assert outcome(state) == (True, True, 1.0)
    assert (state["budget_remaining"], state["initial_budget"]) == (4.5, 16)
    assert answers(state) == ["Phase 1 of shop_1.", "Phase 2 of shop_1."]
    assert state["tool_trajectory"][0]["args"] == {"sql": FIRST}
    assert "Reward: 0.3" in state["_last_submit_raw"]
    record = served.records()["shop_1"]
    assert (record.reward, record.usage["agent"].calls, record.warnings) == (1.0, 6, ())
    seen = str([state, [request.body for request in model.requests]])
    assert not [word for word in HIDDEN if word in seen]


def test_c_interact_is_one_call_a_submission(served, model):
    debugged, lost = (orchestrate(served, shop_task(number), "c", max_turn=5) for number in (2, 3))

    assert outcome(debugged) == (True, True, 0.7)
    assert answers(debugged) == ["Phase 1 of shop_2.", "Phase 2 of shop_2."]
    assert outcome(lost) == (False, False, 0)
    records = served.records("c")
    assert (records["shop_2"].reward, records["shop_3"].stop_reason) == (0.7, "out_of_submissions")
    assert records["shop_3"].phases[0].attempts[0].verdict.cause == "test_failed"
    seen = str([debugged, lost, [request.body for request in model.requests]])
    assert not [word for word in HIDDEN if word in seen]


def test_the_agent_keeps_the_orchestrators_budget(served):
    state = orchestrate(served, shop_task(4), "a", budget_remaining=3)

    assert (outcome(state), len(answers(state))) == ((False, False, 0), 1)
    record = served.records()["shop_4"]
    assert record.stop_reason == "out_of_budget"
    assert "the orchestrator set a budget of 3" in record.warnings[0]


def test_a_providers_fault_is_a_500_and_an_error(served):
    with pytest.raises(AssertionError, match="ended as an ERROR"):
        orchestrate(served, shop_task(5), "a")
    record = served.records()["shop_5"]
    assert (record.status, record.stop_reason, record.reward) == ("error", "provider_error", 0)


def test_any_id_gets_a_session_but_only_a_known_one_runs(served):
    assert served.post(AGENT, "/init_session", "nobody", mode="a-interact")["session_id"]
    assert served.send(AGENT, "/run_session", {"task_id": "nobody", "message": "Go."})[0] == 404


def test_three_processes_score_as_one_does(pytester, run_birdi, big_shop, telling_user, model):
    client = Client(free_base_port(), "shared")

    def alone(name, *options):
        folder = pytester.path / name
        return Served(
            folder, big_shop, f"--only={name}", *options, base_port=client.base_port, token="shared"
        )

    def play():
        return orchestrate(client, shop_task(1), "a"), orchestrate(client, shop_task(2), "c")

    urls = f"--user-url={client.url(USER)}", f"--database-url={client.url(DATABASE)}"
    agent = big_shop, "--only=agent", "--token=shared", *urls, *model_options(model)
    with alone("user", telling_user) as user, alone("database") as database:
        a, c = while_serving_here(run_birdi, client, play, *agent)

    assert (outcome(a), outcome(c)) == ((True, True, 1.0), (True, True, 0.7))
    assert answers(c) == ["Phase 1 of shop_2.", "Phase 2 of shop_2."]
    assert [step["result"].partition("\n\n")[0] for step in a["tool_trajectory"][:2]] == [
        "label\none",
        '["Plain Item"]',
    ]
    assert [database.report(mode)["summary"]["reward"] for mode in "ac"] == [100, 70]
    assert not user.runs and not (pytester.path / "birdi-runs").exists()
