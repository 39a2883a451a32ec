"""The database and user services, as an agent written for the ADK calls them."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.services.adk import AGENT, DATABASE, USER, Served
from tests.support.shop import FIRST, FOLLOW_UP, HIDDEN, SECOND, WRONG


@pytest.fixture(scope="module")
def served(tmp_path_factory, big_shop, telling_user):
    with Served(tmp_path_factory.mktemp("served"), big_shop, telling_user) as server:
        yield server


def test_each_service_is_healthy(served):
    assert [served.send(service, "/health") for service in (AGENT, USER, DATABASE)] == [
        (200, {"status": "healthy", "service": name})
        for name in ("system_agent", "user_simulator", "db_environment")
    ]


def test_an_episode_has_the_adks_replies_and_a_phase_pays_once(served):
    served.init("shop_1")
    assert served.ask("shop_1", "Which?") == "Phase 1 of shop_1."
    assert served.post(DATABASE, "/execute", "shop_1", sql=FIRST) == {
        "result": "label\none",
        "success": True,
        "error": None,
    }
    refused = served.post(DATABASE, "/execute", "shop_1", sql="DELETE FROM items")
    assert not refused["success"] and "SELECT" in refused["error"]
    assert served.submit("shop_1", "SELEC")["message"].startswith("[exec_err_flg] Error executing")
    assert served.submit("shop_1", WRONG) == {
        "passed": False,
        "message": "Your SQL is not correct.",
        "reward": 0,
        "phase_completed": None,
        "has_follow_up": False,
        "follow_up_query": None,
    }
    first = served.submit("shop_1", FIRST)
    assert "Reward: 0.7" in first.pop("message")
    assert first == {
        "passed": True,
        "reward": 0.7,
        "phase_completed": 1,
        "has_follow_up": True,
        "follow_up_query": FOLLOW_UP,
    }
    for _ in range(2):
        assert served.post(USER, "/phase_transition", "shop_1") == {"status": "ok", "phase": 2}
    assert served.ask("shop_1", "Which?") == "Phase 2 of shop_1."
    assert [served.submit("shop_1", SECOND)["reward"] for _ in range(2)] == [0.3, 0]
    served.clean_up("shop_1")

    record = served.records()["shop_1"]
    assert (record.status, record.reward) == ("passed", 1.0)
    assert sum(step.cost for step in record.steps) > record.budget.total
    assert record.budget.left == 0


def test_no_route_tells_what_is_hidden(served):
    served.init("shop_2")

    def look_up(route, **fields):
        return served.post(DATABASE, route, "shop_2", **fields)

    replies = [
        look_up("/schema"),
        look_up("/all_column_meanings"),
        look_up("/column_meaning", table_name="items", column_name="label"),
        look_up("/knowledge_names"),
        look_up("/knowledge"),
        look_up("/knowledge", knowledge_name="Plain Item"),
        look_up("/knowledge", knowledge_name="Star Item"),
        *(served.submit("shop_2", sql) for sql in (WRONG, "SELECT 1, 2", FIRST)),
    ]
    broken = served.send(USER, "/ask", {"task_id": "shop_2", "question": "Break."})

    schema, meanings, meaning, names, everything, entry, *_ = replies
    assert "CREATE TABLE items" in schema["schema"]
    assert json.loads(meanings["column_meanings"]) == {"shop|Items|Label": "Its näme."}
    assert meaning == {"meaning": "Its näme."}
    assert names == {"names": ["Plain Item"]}
    assert json.loads(everything["knowledge"]) == [json.loads(entry["knowledge"])]
    assert broken[0] == 500
    assert not [word for word in HIDDEN if word in str([replies, broken])]


def test_a_fault_of_the_user_is_an_error_and_a_right_answer_is_still_called_right(served):
    served.init("shop_3")
    assert served.send(USER, "/ask", {"task_id": "shop_3", "question": "Break."})[0] == 500
    assert served.ask("shop_3", "Which?") == "Phase 1 of shop_3."
    first = served.submit("shop_3", FIRST)
    assert (first["message"], first["follow_up_query"]) == ("Phase 1 passed. Reward: 0.7", FOLLOW_UP)
    assert served.submit("shop_3", SECOND)["passed"]
    served.clean_up("shop_3")
    record = served.records()["shop_3"]
    assert (record.status, record.stop_reason, record.reward) == ("error", "simulator_error", 0)

    served.init("shop_3")
    assert served.submit("shop_3", FIRST)["reward"] == 0.7


def test_gold_and_code_in_a_request_are_ignored(served, tmp_path):
    mark = tmp_path / "ran"
    served.init(
        "shop_4",
        category="Management",
        selected_database="another",
        sol_sql=[WRONG],
        preprocess_sql=["DELETE FROM items"],
        test_cases=[f"open({str(mark)!r}, 'w').close()\ndef test_case(*arguments): pass"],
        follow_up={"query": "Something else."},
    )
    assert not served.submit("shop_4", WRONG)["passed"]
    assert served.submit("shop_4", FIRST)["follow_up_query"] == FOLLOW_UP
    assert not mark.exists()


def test_each_mode_pays_its_own_rewards_into_its_own_run(served):
    served.init("shop_5", "c")
    rewards = [served.submit("shop_5", sql)["reward"] for sql in (WRONG, FIRST, WRONG, SECOND)]
    served.clean_up("shop_5")
    assert rewards == [0, 0.5, 0, 0.2]
    assert served.records("c")["shop_5"].reward == 0.7


def test_starting_a_task_again_keeps_both_plays(served):
    served.init("shop_6")
    served.init("shop_6")
    served.submit("shop_6", FIRST)
    served.init("shop_6")
    assert served.submit("shop_6", FIRST)["phase_completed"] == 1
    served.clean_up("shop_6")
    plays = [record.stop_reason for name, record in served.records().items() if name.startswith("shop_6")]
    assert plays == ["abandoned", "agent_finished"]


def test_a_session_without_a_model_is_an_error_and_not_a_failure(served):
    served.init("shop_7")
    status, reply = served.send(AGENT, "/init_session", {"task_id": "shop_7", "mode": "a-interact"})
    served.clean_up("shop_7")
    assert status == 503 and "--model" in reply["detail"]
    assert served.records()["shop_7"].status == "error"


def test_thirty_two_episodes_are_open_at_once_and_stay_apart(served):
    all_open = Barrier(32, timeout=60)

    def play(number):
        task_id = f"shop_{number}"
        served.init(task_id)
        all_open.wait()
        assert served.ask(task_id, "Which?") == f"Phase 1 of {task_id}."
        for sql in (FIRST, SECOND)[: number % 3]:
            served.submit(task_id, sql)
        served.clean_up(task_id)

    numbers = range(20, 52)
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(play, numbers))
    records = served.records()
    assert [records[f"shop_{n}"].reward for n in numbers] == [(0, 0.7, 1)[n % 3] for n in numbers]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("/execute", b"", 400),
        ("/execute", b"{not json", 400),
        ("/execute", b'"\xff\xfe"', 400),
        ("/execute", b"[" * 100_000, 400),
        ("/execute", [], 422),
        ("/execute", {"sql": FIRST}, 422),
        ("/execute", {"task_id": 8, "sql": FIRST}, 422),
        ("/execute", {"task_id": "\ud800", "sql": FIRST}, 404),
        ("/submit", {"task_id": "shop_8", "sql": None}, 422),
        ("/init_task", {"task_id": "shop_8", "task_data": {"_interact_mode": "b"}}, 422),
        ("/submit", {"task_id": "shop_8", "sql": "x" * (8 << 20)}, 413),
        ("/execute", {"task_id": "shop_9", "sql": FIRST}, 404),
        ("/init_task", {"task_id": "../nowhere", "task_data": {}}, 404),
        ("/nowhere", {}, 404),
        ("/execute", None, 405),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_request_gets_a_4xx_with_its_cause(served, route, body, status):
    got, reply = served.send(DATABASE, route, body)
    assert got == status
    assert reply["detail"]


@pytest.mark.parametrize("sql", ["", "SELECT '\0'", "SELECT '\ud800'", []], ids=ascii)
def test_unusable_sql_is_a_wrong_answer(served, sql):
    served.init("shop_10")
    assert not served.submit("shop_10", sql)["passed"]
    served.clean_up("shop_10")
    assert {record.status for name, record in served.records().items() if "shop_10" in name} == {"failed"}


def test_cleaning_up_an_unknown_task_is_fine(served):
    assert served.clean_up("nobody") == {"status": "ok", "task_id": "nobody"}


@pytest.mark.parametrize("header", [{"Origin": "https://page.example"}, {"Host": "page.example"}])
def test_a_web_page_is_refused(served, header):
    assert served.send(DATABASE, "/cleanup_task", {"task_id": "nobody"}, header)[0] == 403
