"""Agents and users written in Python: async ones, their outages, and what they can see."""

import gc
from types import FunctionType, ModuleType

from pytest_birdinteract import Benchmark
from tests.support.shop import FIRST, HIDDEN, SECOND, canary_task, results, write_shop


def test_async_agents_are_scored_like_any_other(run_pytest, shop, pytester):
    pytester.makepyfile(
        team=f"""
        import asyncio
        from pytest_birdinteract import AgentOutage

        async def user(question):
            await asyncio.sleep(0)
            return question.text.upper()

        async def fail(error):
            raise error

        async def agent(task):
            task.ask_user("directly")
            await asyncio.gather(*(task.acall("ask_user", {{"question": "at once"}}) for _ in range(9)))
            await task.acall("submit_sql", {{"sql": {FIRST!r}}})
            if task.instance_id == "shop_1":
                task.submit_sql({SECOND!r})
            elif task.instance_id == "shop_2":
                await fail(KeyError("my own bug"))
            elif task.instance_id == "shop_3":
                async with asyncio.TaskGroup() as group:
                    group.create_task(fail(AgentOutage("the index is down")))
            else:
                await asyncio.Event().wait()
        """
    )
    run = run_pytest(shop(4), "--birdi-agent=team:agent", "--birdi-user=team:user", "--birdi-timeout=2")

    run.result.assert_outcomes(passed=1, failed=2, errors=1)
    assert [(task["stop_reason"], task["reward"]) for task in run.report["tasks"]] == [
        ("solved", 1.0),
        ("agent_exception", 0.7),
        ("agent_outage", 0),
        ("deadline", 0.7),
    ]
    replies = [
        text.partition("\n")[0].partition(":")[0] for text in results(run.records["shop_1"], "ask_user")
    ]
    assert replies == ["DIRECTLY", *["AT ONCE"] * 4, *["Refused"] * 5]
    assert 'await fail(KeyError("my own bug"))' in run.output
    assert "the index is down" in run.tasks["shop_3"]["error"]


def reachable_text(root):
    """What a framework would find if it logged or copied its inputs in depth."""
    seen, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen[id(each)] = each
            waiting += gc.get_referents(each)
    return "\n".join(each for each in seen.values() if isinstance(each, str))


def test_nothing_that_an_agent_or_a_script_holds_leads_to_the_gold(tmp_path):
    write_shop(tmp_path / "shop", [canary_task(1)])
    seen = []

    def agent(task):
        given = [task, task.tools, task.get_all_knowledge_definitions(), task.submit_sql("SELECT 1, 2")]
        seen.append(reachable_text(given))

    with Benchmark(tmp_path / "shop") as bench:
        seen.append(reachable_text(bench.play("shop_1", agent)))
        with bench.episode("shop_1") as episode:
            agent(episode)
        seen.append(reachable_text(episode) + reachable_text(episode.record))

    assert len(seen) == 4 and all("Your SQL is not correct" in text for text in seen)
    assert not [word for word in HIDDEN if word in "".join(seen)]
