import json

import pytest

from tests.support.environment import SHARED
from tests.support.shop import FOLLOW_UP, results, shop_task


def outcome(task):
    return task["status"], task["reward"], [(p["passed"], p["attempts"]) for p in task["phases"]]


def test_c_interact_pays_by_submission(run_pytest, shop, agent):
    tasks = [shop_task(n, follow_up=n < 6) for n in range(1, 8)]
    plays = agent("""
        scripts = [
            [FIRST, SECOND], [WRONG, FIRST, WRONG, SECOND], [FIRST, WRONG, WRONG, SECOND],
            [WRONG, WRONG, FIRST], [FIRST, SECOND, SECOND], [FIRST], [WRONG, FIRST],
        ]
        for sql in scripts[n - 1]:
            i.submit_sql(sql)
    """)
    run = run_pytest(shop(*tasks), plays)
    assert [outcome(task) for task in run.report["tasks"]] == [
        ("passed", 1.0, [(True, 1), (True, 1)]),
        ("passed", 0.7, [(True, 2), (True, 2)]),
        ("failed", 0.7, [(True, 1), (False, 2)]),
        ("failed", 0.0, [(False, 2)]),
        ("passed", 1.0, [(True, 1), (True, 1)]),
        ("passed", 1.0, [(True, 1)]),
        ("passed", 0.5, [(True, 2)]),
    ]
    assert run.tasks["shop_4"]["stop_reason"] == "out_of_submissions"


def test_c_interact_counts_questions_over_both_phases(run_pytest, shop, agent):
    plays = agent(f"""
        assert "items" in i.get_schema() and i.budget_left == 3
        assert i.execute_sql(FIRST).startswith("Refused")
        i.ask_user("What is a star item?"), i.ask_user("Why?")
        assert i.submit_sql(FIRST).follow_up == i.request == {FOLLOW_UP!r}
        assert "Questions left: 0" in i.ask_user("Which one?")
        assert i.ask_user("And?").startswith("Refused")
        assert i.submit_sql(SECOND).follow_up is None and i.done
    """)
    run = run_pytest(shop(1), plays, "--birdi-patience=1")
    record = run.records["shop_1"]
    assert (record.status, record.agent_traceback) == ("passed", None)
    assert run.tasks["shop_1"]["budget"] == {"total": 3, "left": 0}
    assert "knowledge_canary" in results(record, "ask_user")[0]


def test_a_interact_ends_on_the_submission_that_empties_the_purse(run_pytest, shop, agent):
    plays = agent("""
        spend = {1: 3, 2: 2, 3: 5, 4: 0}[n]
        for _ in range(spend):
            i.get_schema()
        if n == 3:
            assert "submit_sql" in i.ask_user("Too dear?") and i.budget_left == 1
            i.get_schema()
            assert not i.done
        if n == 4:
            i.submit_sql(WRONG)
        follow_up = i.submit_sql(FIRST).follow_up
        assert (follow_up is None) == i.done
        i.submit_sql(SECOND)
    """)
    tasks = [shop_task(n, ambiguities=0) for n in range(1, 5)]
    run = run_pytest(shop(*tasks), plays, "--birdi-mode=a-interact", "--birdi-patience=0")
    assert [outcome(task) for task in run.report["tasks"]] == [
        ("failed", 0.7, [(True, 1)]),
        ("passed", 1.0, [(True, 1), (True, 1)]),
        ("failed", 0.7, [(True, 1)]),
        ("failed", 0.7, [(True, 2)]),
    ]
    assert [record.agent_traceback for record in run.records.values()] == [None] * 4
    assert {task["budget"]["left"] for task in run.report["tasks"]} == {0}
    assert run.tasks["shop_1"]["stop_reason"] == "out_of_budget"


@pytest.mark.shared
def test_official_ledgers_replay_coin_for_coin(run_pytest, shop, agent):
    file = SHARED / "recorded" / "ledgers.jsonl"
    ledgers = [json.loads(line) for line in file.read_text().splitlines()]
    tasks = [shop_task(n, ambiguities=int(each["coins"] - 12) // 2) for n, each in enumerate(ledgers)]
    plays = agent(f"""
        import json
        ledger = json.loads(pathlib.Path({str(file)!r}).read_text().splitlines()[n])
        for step in ledger["steps"]:
            sql = (FIRST, SECOND)[i.phase - 1] if step.get("passed") else WRONG
            names = dict.fromkeys(["question", "table_name", "column_name", "knowledge_name"], "x")
            i.call(step["tool"], names | dict(sql=sql))
    """)
    run = run_pytest(shop(*tasks), plays, "--birdi-mode=a")
    assert len(ledgers) == 10
    for ledger, record in zip(ledgers, run.records.values(), strict=True):
        assert (record.budget.total, record.reward) == (ledger["coins"], ledger["reward"])
        expected = [(step["tool"], max(step["coins_after"], 0)) for step in ledger["steps"]]
        assert [(step.tool, step.budget_left) for step in record.steps] == expected
        if ledger["steps"][-1]["coins_after"] == -1:
            assert record.stop_reason in ("out_of_budget", "solved")


def test_single_mode_gives_the_clear_request_all_knowledge_and_one_submission(run_pytest, shop, agent):
    plays = agent("""
        assert "clear_canary" in i.request and "knowledge_canary" in i.get_all_knowledge_definitions()
        assert i.ask_user("What?").startswith("Refused")
        for sql in [FIRST, WRONG, SECOND]:
            i.submit_sql(sql)
    """)
    run = run_pytest(shop(1), plays, "--birdi-mode=single")
    assert outcome(run.tasks["shop_1"]) == ("failed", 0.7, [(True, 1), (False, 1)])
    refused = run_pytest(shop(shop_task(1, query=None)), plays, "--birdi-mode=single")
    assert refused.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "clear request" in refused.output
