"""Tools of one's own."""

import asyncio
import json
import shutil
import sys
from enum import Enum
from typing import Annotated, Literal

import pytest

from pytest_birdinteract import AgentOutage, Benchmark, BirdiError, tool
from tests.services.test_python_agents import reachable_text
from tests.support.environment import CHECKOUT, PROJECT, needs_checkout
from tests.support.shop import FIRST, HIDDEN, SECOND, results

MODULE = '''
from pytest_birdinteract import tool

@tool(cost={cost})
def label(context, number: int) -> str:
    """Read an item's label."""
    return context.query(f"SELECT label FROM items WHERE id = {{number}}")[0][0]{more}
'''


@tool(cost=1.5)
def labels(
    context, ids: list[int], order: Literal["asc", "desc"] = "asc", most: Annotated[int, "How many."] = 5
) -> str:
    """List labels.

    Args:
        ids: The items,
            by id.
    """
    rows = context.query(f"SELECT id, label FROM items ORDER BY id {order}")
    return ",".join([label for number, label in rows if number in ids][:most])


@tool
def repeat(context, text: str, times: int = 1) -> str:
    return text * times


def test_a_tool_is_described_by_its_annotations_and_docstring(folder):
    with Benchmark(folder, mode="a", tools=[labels]) as bench, bench.episode("shop_1") as episode:
        assert episode.tools[-1]["function"] == {
            "name": "labels",
            "description": "List labels. Costs 1.5 coins.",
            "parameters": {
                "type": "object",
                "properties": {
                    "ids": {
                        "type": "array",
                        "items": {"type": "integer"},
                        "description": "The items, by id.",
                    },
                    "order": {"type": "string", "enum": ["asc", "desc"], "description": "The order."},
                    "most": {"type": "integer", "description": "How many."},
                },
                "required": ["ids"],
            },
        }
        assert episode.call("labels", {"ids": [1], "most": None}) == "one\n\n[Coins left: 14.5 of 16]"
        assert "needs the argument ids" in episode.call("labels", {})
        assert "cannot use the argument order" in episode.call("labels", {"ids": [1], "order": "; DROP"})
        assert episode.budget_left == 14.5


@pytest.mark.parametrize(
    ("text", "times", "cost"),
    [(" a", 999, 0.5), (" a", 1000, 1), (" a" * 249, 0, 0.5), (" a" * 250, 0, 1), ("1,", 600, 1)],
    ids=["short result", "long result", "short argument", "long argument", "digits"],
)
def test_with_no_cost_a_call_follows_the_leaderboards_rule(folder, text, times, cost):
    @tool()
    def say(context, text: str) -> str:
        return text * times

    with Benchmark(folder, mode="a", tools=[say]) as bench:
        record = bench.play("shop_1", lambda task: task.call("say", {"text": text}))
    assert (record.steps[0].cost, record.budget.left) == (cost, 16 - cost)


def test_a_tool_needs_its_coins_and_takes_no_question(folder):
    for mode, last in (("a", "Refused"), ("c", "one")):
        with Benchmark(folder, mode=mode, tools=[labels]) as bench, bench.episode("shop_1") as episode:
            assert [episode.call("labels", {"ids": [1]}) for _ in range(11)][-1].startswith(last)
            assert episode.budget_left == (1 if mode == "a" else 5)


def test_the_context_reads_only_and_leads_to_nothing_hidden(folder):
    @tool(cost=0)
    async def look(context) -> str:
        assert "only SQL that reads" in context.execute_sql("DELETE FROM items")
        await context.aexecute_sql("WITH x AS (SELECT 1) DELETE FROM items")
        assert context.documentation.knowledge_names() == ["Plain Item"]
        return f"{await context.aquery(FIRST)} {reachable_text(context)}"

    with Benchmark(folder, tools=[look]) as bench:
        for record in (
            bench.play("shop_1", lambda task: task.call("look")),
            asyncio.run(bench.aplay("shop_1", lambda task: task.acall("look"))),
        ):
            [seen] = results(record, "look")
            assert seen.startswith("[('one',)]") and not [word for word in HIDDEN if word in seen]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (KeyError("mine"), "failed"),
        (SystemExit("mine"), "failed"),
        (AgentOutage("down"), "error"),
        (ExceptionGroup("all", [AgentOutage("down")]), "error"),
    ],
)
def test_an_exception_is_told_to_the_model_and_an_outage_is_an_error(folder, error, status):
    @tool(cost=1)
    def broken(context) -> str:
        raise error

    with Benchmark(folder, mode="a", tools=[broken]) as bench:
        record = bench.play("shop_1", lambda task: (task.call("broken"), task.submit_sql(FIRST)))
    assert record.status == status
    if status == "error":
        assert (record.stop_reason, record.error) == ("agent_outage", "down")
    else:
        assert "mine" in record.steps[0].result and (record.steps[0].cost, record.reward) == (1, 0.7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "text"}, "<tool>labels</tool><ids>[1, 2]</ids><most>1</most>"),
        ({}, {"tool_calls": [{"function": {"name": "labels", "arguments": '{"ids": [1]}'}}]}),
        pytest.param(
            {"protocol": "adk", "prompts": CHECKOUT},
            {"tool_calls": [{"function": {"name": "labels", "arguments": '{"ids": [1]}'}}]},
            marks=needs_checkout,
        ),
        pytest.param(
            {"protocol": "paper", "prompts": CHECKOUT},
            "<action>labels([1, 2], most=1)</action>",
            marks=needs_checkout,
        ),
    ],
)
def test_the_built_in_agents_offer_it(folder, options, message):
    with Benchmark(folder, mode="a", tools=[labels], **options) as bench, bench.episode("shop_1") as episode:
        assert "The items, by id." in json.dumps([episode.messages, episode.step_tools])
        assert "14.5" in episode.step(message)[-1]["content"]
    assert [(step.plain, step.cost) for step in episode.record.steps if step.tool == "labels"] == [
        ("one", 1.5)
    ]


def test_a_program_calls_it_over_mcp(run_pytest, shop, pytester):
    shutil.copy(PROJECT / "tests/services/plain_program.py", pytester.path)
    pytester.makepyfile(
        mine=MODULE.format(cost=2, more=""),
        program="from plain_program import *\n"
        "assert 'label' in [each['name'] for each in send('tools/list', {})[1]['result']['tools']]\n"
        "call('label', number=1)",
    )
    run = run_pytest(shop(1), "--birdi-tool=mine:label", f"--birdi-agent-cmd={sys.executable} program.py")
    assert results(run.records["shop_1"], "label") == ["one"]


def test_it_is_recorded_exported_and_compared_on_resume(run_pytest, run_birdi, shop, agent, pytester):
    body = f"i.call('label', {{'number': 1}}), i.submit_sql({FIRST!r}), i.submit_sql({SECOND!r})"
    options = shop(2), agent(body), "--birdi-mode=a"

    def run(*more_options, cost=2, more=""):
        pytester.makepyfile(mine=MODULE.format(cost=cost, more=more))
        return run_pytest(*options, *more_options, run_dir="run", subprocess="-n" in more_options)

    first = run("--birdi-tool=mine:label", "-n", "1")
    assert first.report["run"]["tools"]["label"]["cost"] == 2 and first.summary["reward"] == 100
    assert "tools of one's own: label" in first.report["run"]["not_comparable"]
    for name in ("leaderboard", "adk", "chat"):
        assert run_birdi("export", "run", f"--format={name}", f"--out={name}.json").code == 0
        assert "number" in (pytester.path / f"{name}.json").read_text()
    assert "tool label: hash" in run("--birdi-resume").output
    assert "tool label: hash" in run("--birdi-resume", "--birdi-tool=mine:label", cost=0.25).output
    mended = run("--birdi-resume", "--birdi-tool=mine:label", more=".strip()")
    assert mended.result.ret == 0 and "different tool label version" in str(mended.report["run"]["warnings"])


def test_a_semaphore_of_another_loop_is_an_error_and_is_not_told_to_the_model(folder):
    held = asyncio.Semaphore(0)

    @tool
    async def limited(context) -> str:
        return await asyncio.wait_for(held.acquire(), 0.01)

    with Benchmark(folder, tools=[limited]) as bench:
        _, record = (asyncio.run(bench.aplay("shop_1", lambda task: task.acall("limited"))) for _ in range(2))
    assert record.status == "error" and "The tool limited uses something" in record.error


def test_a_model_that_acts_in_text_sees_an_enums_choices(folder):
    order = Enum("Order", {"UP": "upwards", "DOWN": "downwards"})

    @tool
    def sort(context, way: order | None = None) -> str:
        return way.name

    with Benchmark(folder, agent="text", tools=[sort]) as bench, bench.episode("shop_1") as episode:
        assert "downwards" in episode.messages[0]["content"] and "$defs" not in str(episode.tools)
        assert episode.step("<tool>sort</tool><way>upwards</way>")[0]["content"].startswith("UP")


def test_a_tool_cannot_change_the_documentation_of_later_episodes(folder):
    meanings = {"shop|items|label": {"column_meaning": "A name.", "fields_meaning": {"a": "One."}}}
    (folder / "shop/shop_column_meaning_base.json").write_text(json.dumps(meanings))

    @tool
    def fields(context) -> str:
        context.documentation.column_meanings()["shop|items|label"].clear()
        return context.documentation.column_meaning("items", "label").pop("fields_meaning")

    with Benchmark(folder, tools=[fields]) as bench:
        for _ in range(2):
            assert results(bench.play("shop_1", lambda task: task.call("fields")), "fields") == [
                '{"a": "One."}'
            ]


@pytest.mark.postgres
def test_a_tools_sql_shows_no_name_that_changes_from_run_to_run():
    sql = "SELECT current_database()"

    @tool
    def where(context) -> str:
        return context.execute_sql(sql)

    with Benchmark("demo-pg", mode="a", tools=[where]) as bench:
        record = bench.play(bench.task_ids[0], lambda task: (task.call("where"), task.execute_sql(sql)))
    assert record.steps[0].plain == record.steps[1].plain


def lacks_the_context(word: str): ...


def takes_an_event(context, stream: asyncio.Event): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tool(cost=-1)(repeat.function), "at least 0"),
        (lambda: tool(cost="1")(repeat.function), "number of coins"),
        (lambda: tool(2), "cost by name"),
        (lambda: tool(name="submit_sql")(repeat.function), "is taken"),
        (lambda: tool(lambda context: ""), "cannot be named"),
        (lambda: tool(name="x")(lambda: ""), "context first"),
        (lambda: tool(lacks_the_context), "context first"),
        (lambda: tool(name="x")(lambda context, *words: ""), "Name each argument"),
        (lambda: tool(takes_an_event), "type that JSON has"),
        (lambda: repeat.function, "Put @tool"),
        (lambda: tool(name="labels")(repeat.function), "Two tools"),
        (lambda: "no_such_module:name", "Cannot import"),
    ],
)
def test_a_bad_tool_is_refused_with_the_fix(folder, make, message):
    with pytest.raises(BirdiError, match=message):
        Benchmark(folder, tools=[labels, make()])
