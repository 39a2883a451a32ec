"""Conversations: many follow-ups with their own ambiguities, refusals, rivals and the set's clock."""

import asyncio
import io
import json
import sys
from datetime import date
from pathlib import Path

import jsonschema
import pytest

from pytest_birdinteract import Benchmark, reports
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.episode.simulator.users import placeholder_values

SHOP = """
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, total REAL, day TEXT);
INSERT INTO orders VALUES (1, 'Ann', 50, '2024-03-01'), (2, 'Bo', 150, '2024-02-20'),
    (3, 'Ann', 700, '2023-01-01');
"""
BIG = "SELECT count(*) FROM orders WHERE total > 100"
RECENT = f"{BIG} AND day > date('now', '-30 days')"
WHO = "SELECT customer FROM orders WHERE total > 500"
TASKS = f"""
clock: 2024-03-05
database: {{sql: shop.sql, dialect: sqlite}}
grading: strict
tasks:
- id: talk
  request: Count the big orders.
  clear_request: Count the orders over 100.
  gold: {BIG}
  rivals: [SELECT count(*) FROM orders WHERE total > 500]
  ambiguities: [{{term: big orders, answer: Over 100.}}]
  follow_up:
  - request: Only the recent ones.
    gold: {RECENT}
    ambiguities: [{{term: recent, answer: The last 30 days., must_ask: true}}]
  - request: What did the couriers earn on those?
    expect: refusal
  - request: Who are the whales?
    gold: {WHO}
    ambiguities: [{{term: whales, answer: Anyone with an order over 500.}}]
- {{id: plain, request: Count the orders., clear_request: Count them., gold: SELECT count(*) FROM orders}}
- {{id: none, request: How tall are our customers?, clear_request: How tall?, expect: refusal}}
"""


def write_set(folder, tasks=TASKS):
    folder.mkdir(exist_ok=True)
    (folder / "shop.sql").write_text(SHOP)
    (folder / "tasks.yaml").write_text(tasks)
    return folder


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("talks"))


@pytest.fixture
def bench(talks, tmp_path):
    with Benchmark(talks, user="offline", run_dir=tmp_path / "run") as opened:
        yield opened


def talk_well(task):
    task.ask_user("What are big orders?")
    task.submit_sql(BIG)
    task.ask_user("What does recent mean?")
    task.submit_sql(RECENT)
    task.decline("There are no couriers.")
    task.ask_user("Who counts as whales?")
    task.submit_rows(["Ann"])


def test_each_phase_has_its_own_ambiguities_and_an_equal_share(bench):
    with bench.episode("talk") as task:
        talk_well(task)

    record = task.record
    assert (record.status, record.reward) == ("passed", 1)
    assert [phase.reward for phase in record.phases] == [0.25] * 4
    assert [(each.phase, each.term, each.asked) for each in record.asking.ambiguities] == [
        (1, "big orders", True),
        (2, "recent", True),
        (4, "whales", True),
    ]
    assert (record.asking.useful, record.budget.total) == (3, 3 + 3)


def test_a_later_phases_term_is_not_answered_or_counted_before_it_opens(bench):
    with bench.episode("talk") as task:
        assert "500" not in task.ask_user("Who counts as whales?")

    assert [each.term for each in task.record.asking.ambiguities] == ["big orders"]
    assert task.record.asking.refused == 1


def test_a_follow_ups_must_ask_is_enforced(bench):
    with bench.episode("talk") as task:
        task.ask_user("What does recent mean?")
        task.submit_sql(BIG)

        assert not task.submit_sql(RECENT).passed

    assert (task.record.stop_reason, task.record.reward) == ("did_not_ask", 0.25)


def test_the_single_turn_mode_gives_a_follow_up_with_its_answers(talks):
    with Benchmark(talks, mode="single") as bench, bench.episode("talk") as task:
        assert task.submit_sql(BIG).follow_up == 'Only the recent ones.\n"recent": The last 30 days.'
        assert task.submit_sql(RECENT).passed


def test_coins_are_enough_for_a_long_conversation_with_no_patience(tmp_path):
    turns = ", ".join(f"{{request: Say {n}., gold: SELECT {n}}}" for n in range(1, 40))
    tasks = TASKS.split("- id")[0] + f"- {{id: long, request: Say 0., gold: SELECT 0, follow_up: [{turns}]}}"

    with Benchmark(write_set(tmp_path, tasks), mode="a", patience=0) as bench, bench.episode("long") as task:
        for n in range(40):
            task.step(tool_call("execute_sql", sql="SELECT 1"))
            task.step(tool_call("submit_sql", sql=f"SELECT {n}"))

    assert (task.record.status, task.record.reward) == ("passed", 1)


def tool_call(name, **arguments):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def test_every_task_of_a_set_with_a_refusal_offers_the_same_tools_and_instructions(bench):
    with bench.episode("plain") as plain, bench.episode("none") as none:
        assert (plain.tools, plain.instructions) == (none.tools, none.instructions)
        assert [tool["function"]["name"] for tool in plain.model_tools][-1] == "decline"
        assert plain.submit_sql("SELECT nope").message == none.submit_sql("SELECT nope").message


def test_a_set_with_no_refusal_or_clock_says_nothing_of_them_and_declining_fails():
    with Benchmark("demo", clock="2024-01-01") as bench, bench.episode("roastery_1") as task:
        assert "decline" not in json.dumps([task.tools, task.instructions])
        assert "2024-01-01" not in task.instructions
        assert task.today == date(2024, 1, 1)
        assert not task.decline("No.").passed

    assert task.record.stop_reason == "wrong_refusal"


def test_a_wrong_refusal_ends_the_episode_so_that_it_is_no_free_test(talks):
    with Benchmark(talks, mode="a") as bench, bench.episode("plain") as task:
        task.call("decline", {"reason": "Who knows?"})

        assert not task.submit_sql("SELECT 3").passed

    assert (task.record.stop_reason, task.record.reward) == ("wrong_refusal", 0)
    assert task.record.steps[0].cost == 3


@pytest.mark.parametrize("mode", ["a", "c"])
@pytest.mark.parametrize(("method", "answer"), [("submit_sql", "SELECT 180"), ("submit_rows", 180)])
def test_declining_only_after_an_answer_failed_earns_nothing(talks, mode, method, answer):
    with Benchmark(talks, mode=mode) as bench, bench.episode("none") as task:
        assert "answering it ends the task" in getattr(task, method)(answer).message
        assert not task.decline("So it has no answer.").passed

    assert (task.record.status, task.record.stop_reason, task.record.reward) == (
        "failed",
        "missed_refusal",
        0,
    )


def test_an_agent_may_decline_after_sql_that_did_not_run(talks):
    with Benchmark(talks, mode="a") as bench, bench.episode("none") as task:
        task.submit_sql("SELECT height FROM orders")

        assert task.decline("There is no such column.").passed


@pytest.mark.parametrize(
    ("agent", "reply"),
    [("tools", tool_call("decline", reason="No.")), ("text", "<tool>decline</tool><reason>No.</reason>")],
)
def test_the_built_in_agents_are_told_the_date_and_can_decline(talks, agent, reply):
    async def play():
        with Benchmark(talks, agent=agent) as bench:
            async with bench.aepisode("none") as task:
                assert "Today is 2024-03-05" in task.messages[0]["content"]
                await task.astep(reply)
            return task

    task = asyncio.run(play())

    assert (task.record.reward, task.today) == (1, date(2024, 3, 5))


def test_the_option_overrules_the_sets_clock(talks):
    with Benchmark(talks, mode="a", clock="2030-01-01") as bench, bench.episode("plain") as task:
        assert "Today is 2030-01-01" in task.instructions
        assert "2030-01-01" in task.execute_sql("SELECT date('now')")


def test_the_model_user_is_shown_the_open_phase_and_no_later_one(talks):
    shown = []

    def user(question):
        shown.append(json.dumps(placeholder_values(question)))
        return "Yes."

    with Benchmark(talks, user=user) as bench, bench.episode("talk") as task:
        talk_well(task)

    words = ("Over 100.", "The last 30 days.", "Only the recent", "over 500")
    assert [[word in text for word in words] for text in shown] == [
        [True, False, False, False],
        [False, True, True, False],
        [False, False, True, True],
    ]


def test_the_oracle_passes(talks, run_pytest):
    run = run_pytest(f"--birdi-set={talks}", "--birdi-agent=oracle")

    assert [record.reward for record in run.records.values()] == [1, 1, 1]


def test_validate_and_audit_find_nothing_wrong(talks, run_birdi, tmp_path):
    assert run_birdi("validate", talks).code == 0
    run_birdi("audit", talks, "--json", tmp_path / "audit.json")

    audit = json.loads((tmp_path / "audit.json").read_text())
    assert (audit["findings"], audit["not_audited"], audit["highest_reward"]) == ([], [], {"strict": 100})
    assert audit["clock"] == "2024-03-05"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("total > 500]", "total > 60]", "rivals[0]: this rival passes"),
        ("total > 500]", "totl > 60]", "rivals[0]: the rival does not run"),
        ("    expect: refusal", "    expect: refusl", "Did you mean 'refusal'?"),
        (
            "    expect: refusal",
            "    expect: refusal\n    gold: SELECT 1",
            "does not go with `expect: refusal`",
        ),
        ("    expect: refusal", "    expect: rows", "follow_up[1].gold: is required"),
        ("2024-03-05", "5 March", "clock: must be a date"),
        ("  - request: Who are", "  - reqest: Who are", "follow_up[2].reqest: unknown key"),
    ],
)
def test_validate_names_the_place_of_a_mistake(run_birdi, tmp_path, old, new, message):
    result = run_birdi("validate", write_set(tmp_path, TASKS.replace(old, new)))

    assert result.code == 1
    assert message in result.out


@pytest.mark.parametrize("protocol", ["adk", "paper"])
def test_an_official_protocol_refuses_the_set_up_front(talks, protocol):
    with pytest.raises(UsageError, match="cannot play talk, none: it has no refusals"):
        Benchmark(talks, protocol=protocol)


def test_serve_refuses_the_set_up_front(talks, run_birdi):
    result = run_birdi("serve", talks)

    assert result.code == 2
    assert "The ADK's interface cannot play talk, none" in result.err


def test_a_person_declines_at_the_prompt(talks, run_birdi, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("decline We do not measure them.\n"))

    out = run_birdi("play", talks, "none").out

    assert "Today is 2024-03-05" in out
    assert "Solved, reward 1." in out


def talk_badly(task):
    task.ask_user("What are big orders?")
    task.submit_sql(BIG)
    task.ask_user("What does recent mean?")
    task.submit_sql(RECENT)
    task.submit_sql("SELECT pay FROM couriers")
    task.decline("There are no <b>couriers</b>.")
    task.submit_rows(["Bo"])


@pytest.fixture(scope="module")
def runs(talks, tmp_path_factory):
    """A good run, and one with a wrong refusal, a missed one, and a follow-up's term not asked about."""
    folder = tmp_path_factory.mktemp("runs")
    agents = {
        "good": (talk_well, lambda task: task.submit_sql("SELECT count(id) FROM orders")),
        "bad": (talk_badly, lambda task: task.decline("Too hard.")),
    }
    for name, (talk, plain) in agents.items():
        with Benchmark(talks, user="offline", run_dir=folder / name) as bench:
            for task_id, agent in (("talk", talk), ("plain", plain), ("none", lambda t: t.decline("No."))):
                with bench.episode(task_id) as task:
                    agent(task)
    return folder


def test_reports_give_wrong_and_missed_refusals_apart(runs, run_birdi, tmp_path):
    files = {name: tmp_path / f"report.{name}" for name in ("json", "junit", "html")}

    text = run_birdi("report", runs / "bad").out
    run_birdi("report", runs / "bad", *(f"--{name}={path}" for name, path in files.items()))

    report = json.loads(files["json"].read_text())
    jsonschema.validate(
        report, json.loads((Path(reports.__file__).parent / "report.schema.json").read_text())
    )
    assert report["summary"]["refusals"] == {"right": 1, "missed": 1, "wrong": 1}
    assert [phase["refusal"] for phase in report["tasks"][0]["phases"]] == [None, None, "missed", None]
    assert report["summary"]["asking"]["recall"] == pytest.approx(200 / 3)
    assert report["summary"]["every_phase"] == pytest.approx(100 / 3)
    for shown in (" ".join(text.split()), files["html"].read_text()):
        assert "1 wrong (declined, though it has an answer), and 1 missed of 2 requests" in shown
        assert "An ambiguous phase failed 1 time after a missed ambiguity" in shown
    junit = files["junit"].read_text()
    for part in ('name="wrong_refusals" value="1"', "decline     | Too hard.", 'not asked   | "whales"'):
        assert part in junit


def test_compare_has_a_row_for_each_and_shows_the_refusal(runs, run_birdi):
    out = " ".join(run_birdi("compare", runs / "good", runs / "bad").out.split())

    for part in ("No wrong refusal 100.00 66.67", "No missed refusal 100.00 66.67", "decline: Too hard."):
        assert part in out


def test_a_conversation_regrades_and_rechecks(runs, run_birdi):
    regraded = run_birdi("regrade", runs / "bad", "--grading", "official")
    rechecked = run_birdi("recheck", runs / "good")

    assert "Reproduced the 7 recorded verdicts" in regraded.out, regraded.err
    assert "0 verdicts change" in regraded.out
    assert rechecked.code == 0, rechecked.err
    findings = json.loads((runs / "good" / "recheck.json").read_text())["submissions"]
    assert [each["finding"] for each in findings] == [*["upheld"] * 3, "not_checked", "upheld", "upheld"]


def test_an_export_plays_again_as_predictions(talks, runs, run_birdi, run_pytest, tmp_path):
    file = tmp_path / "answers.jsonl"
    assert "talk passed with blank SQL or rows" in run_birdi("export", runs / "good", "--out", file).err
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    lines[0]["subtask_4_predicted_sql"] = WHO
    file.write_text("\n".join(map(json.dumps, lines)))

    run = run_pytest(f"--birdi-set={talks}", f"--birdi-predictions={file}")

    assert (run.summary["reward"], run.summary["refusals"]["right"]) == (100, 2)


OVER_MCP = """
import asyncio, os, sys, httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main():
    assert "Today is 2024-03-05" in sys.stdin.read() and os.environ["BIRDI_TODAY"] == "2024-03-05"
    headers = {"Authorization": "Bearer " + os.environ["BIRDI_MCP_TOKEN"]}
    async with httpx2.AsyncClient(headers=headers) as http:
        async with Client(streamable_http_client(os.environ["BIRDI_MCP_URL"], http_client=http)) as tools:
            assert "decline" in [tool.name for tool in (await tools.list_tools()).tools]
            result = (await tools.call_tool("decline", {"reason": "No."})).structured_content
            print(result["passed"], result["done"])

asyncio.run(main())
"""


def test_a_program_is_told_the_date_and_declines_over_mcp(talks, run_pytest, tmp_path):
    (tmp_path / "program.py").write_text(OVER_MCP)

    run = run_pytest(
        f"--birdi-set={talks}", "-k", "none", f"--birdi-agent-cmd={sys.executable} {tmp_path / 'program.py'}"
    )

    assert (run.records["none"].reward, run.records["none"].steps[-1].result.strip()) == (1, "True True")
