"""`aplay` and `aepisode`: many episodes on the caller's event loop."""

import asyncio
import json
import threading
import time

import pytest

from pytest_birdinteract import Benchmark, BirdiError
from pytest_birdinteract.core.waiting import in_pool, on_loop
from pytest_birdinteract.engines.postgres.access import server_of
from pytest_birdinteract.episode.interaction import episode_of
from tests.hosting.hosted import query
from tests.services.adk import DATABASE, USER, Served
from tests.support.model_server import call
from tests.support.shop import FIRST, SECOND, WRONG, results

QUESTION = "ask_user", {"question": "Which?"}


async def solve(task):
    await task.acall(*QUESTION)
    for sql in (FIRST, SECOND):
        await task.acall("submit_sql", {"sql": sql})


def admin_query(dsn, sql):
    return query(dsn, sql)[0][0]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("wrapped", [False, True])
def test_waiting_episodes_share_the_callers_loop_and_hold_no_thread(folder, wrapped):
    async def main():
        everyone, few, loops, threads = asyncio.Barrier(200), asyncio.Semaphore(3), set(), []

        async def user(question):
            loops.add(asyncio.get_running_loop())
            await everyone.wait()
            threads.append(threading.active_count())
            return "That one."

        async def agent(task):
            async with few:
                await asyncio.sleep(0)
            await solve(task)

        before = threading.active_count()
        with Benchmark(folder, user=user, timeout=120) as bench:
            player = (lambda task: agent(task)) if wrapped else agent
            records = await asyncio.gather(*(bench.aplay("shop_1", player) for _ in range(200)))
        assert {record.reward for record in records} == {1.0}
        assert loops == {asyncio.get_running_loop()} and max(threads) < before + 60

    asyncio.run(main())


def test_plain_and_built_in_agents_play_with_an_async_user(folder, model_server):
    turns = [
        call("ask_user", question="Which?"),
        call("submit_sql", sql=FIRST),
        call("submit_sql", sql=SECOND),
    ]
    model_server.script = lambda request: turns[request.turn]
    loops = []

    async def user(question):
        loops.append(asyncio.get_running_loop())
        return "That one."

    async def main():
        with Benchmark(folder, user=user, model="openai/gpt-4o", model_arg=model_server.args()) as bench:
            records = await asyncio.gather(
                bench.aplay("shop_1"),
                bench.aplay("shop_1", lambda task: (task.ask_user("Which?"), task.submit_sql(FIRST))),
            )
        assert [record.reward for record in records] == [1.0, 0.7]
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


def test_episodes_that_wait_for_the_users_model_hold_no_thread(folder, model_server):
    answer = threading.Event()
    model_server.script = lambda request: answer.wait(240) and "<s>The first.</s>"

    def own_threads():
        return sum("process_request" not in each.name for each in threading.enumerate())

    async def main():
        model = {"user_model": "openai/gpt-4o", "user_model_arg": model_server.args()}
        with Benchmark(folder, user="baseline", **model) as bench:
            before = own_threads()
            plays = asyncio.gather(*(bench.aplay("shop_1", solve) for _ in range(110)))
            try:
                await until(lambda: len(model_server.requests) == 110)
                assert own_threads() < before + 70
            finally:
                answer.set()
            return await plays

    assert {(record.reward, record.usage["user"].calls) for record in asyncio.run(main())} == {(1.0, 1)}


def test_calls_that_wait_for_the_rate_limit_hold_no_thread(folder, model_server):
    model_server.script = lambda request: call("ask_user", question="Which?")

    async def main():
        with Benchmark(
            folder, model="openai/gpt-4o", model_arg=model_server.args(), user="offline", rpm=1
        ) as bench:
            before = threading.active_count()
            plays = [asyncio.create_task(bench.aplay("shop_1")) for _ in range(100)]
            await until(lambda: model_server.requests)
            await asyncio.sleep(0.5)
            assert threading.active_count() < before + 40
            for play in plays:
                play.cancel()
            await asyncio.wait(plays)

    asyncio.run(main())


def test_the_wait_for_a_thread_does_not_count_towards_the_deadline(folder):
    async def main():
        opened, free = asyncio.Event(), threading.Event()

        async def agent(task):
            opened.set()
            await asyncio.sleep(0.1)
            await solve(task)

        with Benchmark(folder, timeout=2) as bench:
            play = asyncio.create_task(bench.aplay("shop_1", agent))
            await opened.wait()
            others = asyncio.gather(*(on_loop(in_pool, free.wait) for _ in range(100)))
            await asyncio.sleep(2.5)
            free.set()
            await others
            assert (await play).stop_reason == "solved"

    asyncio.run(main())


def test_a_plain_call_in_a_coroutine_does_not_wait_for_ever_behind_an_async_one(folder):
    async def user(question):
        await asyncio.sleep(0.05)
        return question.text

    async def agent(task):
        asking = asyncio.create_task(task.acall(*QUESTION))
        await asyncio.sleep(0)
        task.ask_user("Directly?"), task.submit_sql(FIRST)
        await asking

    with Benchmark(folder, user=user, timeout=30) as bench:
        for record in (bench.play("shop_1", agent), asyncio.run(bench.aplay("shop_1", agent))):
            assert (record.reward, len(results(record, "ask_user"))) == (0.7, 2)


async def raises_exit(task):
    raise SystemExit(3)


async def raises_cancelled(task):
    raise asyncio.CancelledError


async def hangs(task):
    await asyncio.Event().wait()


def spins(task):
    while True:
        time.sleep(0.01)


async def overstays(task):
    while True:
        await task.acall("submit_sql", {"sql": WRONG})


@pytest.mark.parametrize(
    ("agent", "user", "outcome"),
    [
        (raises_exit, None, ("failed", "agent_exception")),
        (raises_cancelled, None, ("failed", "agent_exception")),
        (lambda task: next(iter(())), None, ("failed", "agent_exception")),
        (hangs, None, ("failed", "deadline")),
        (spins, None, ("failed", "deadline")),
        (overstays, None, ("failed", "out_of_submissions")),
        (solve, hangs, ("error", "simulator_error")),
        (solve, raises_exit, ("error", "simulator_error")),
        (solve, raises_cancelled, ("error", "simulator_error")),
    ],
)
def test_whatever_a_player_does_is_scored_and_spares_the_loop(folder, agent, user, outcome):
    with Benchmark(folder, user=user, timeout=1) as bench:
        record = asyncio.run(bench.aplay("shop_1", agent))
    assert (record.status, record.stop_reason) == outcome


def test_a_semaphore_of_another_loop_is_an_error_and_not_a_failure(folder):
    semaphore = asyncio.Semaphore(1)

    async def hold():
        async with semaphore:
            await asyncio.sleep(0)

    async def agent(task):
        await asyncio.gather(hold(), hold())

    with Benchmark(folder) as bench:
        first, second = (asyncio.run(bench.aplay("shop_1", agent)) for _ in range(2))
    assert (first.status, second.status) == ("failed", "error") and "aplay" in second.error


@pytest.mark.parametrize("turns_before", [1, 3, 10, 100])
def test_a_play_that_is_cancelled_at_any_moment_is_never_scored(folder, turns_before):
    async def main():
        with Benchmark(folder, run_dir="run") as bench:
            play = asyncio.create_task(bench.aplay("shop_1", hangs))
            for _ in range(turns_before):
                await asyncio.sleep(0.0002)
            play.cancel()
            with pytest.raises(asyncio.CancelledError):
                await play
            assert not bench._open
            assert (await bench.aplay("shop_2", solve)).reward == 1.0

    asyncio.run(main())
    tasks = json.loads((folder.parent / "run/report.json").read_text())["tasks"]
    assert [task["status"] for task in tasks] in (["error", "passed"], ["passed"])


@pytest.mark.postgres
def test_idle_postgres_episodes_hold_no_connection_and_cancelling_frees_their_copies():
    async def main():
        waiting = []

        async def play(task_id):
            async with bench.aepisode(task_id) as episode:
                await episode.acall("submit_sql", {"sql": episode_of(episode).task.phases[0].gold})
                await episode.acall("execute_sql", {"sql": "SELECT 1"})
                waiting.append(episode)
                await asyncio.Event().wait()

        with Benchmark("demo-pg", mode="a") as bench:
            dsn = server_of(bench._tasks.run.shared_inputs().access).dsn
            connections = """SELECT count(*) FROM pg_stat_activity
                WHERE application_name = 'birdi' AND datname <> 'postgres'"""
            databases = "SELECT count(*) FROM pg_database"
            before = admin_query(dsn, databases)
            task = next(each for each in bench.tasks if each.category == "Management" and each.has_follow_up)
            plays = [asyncio.create_task(play(task.instance_id)) for _ in range(4)]
            await until(lambda: len(waiting) == 4)
            assert {episode.phase for episode in waiting} == {2} and admin_query(dsn, databases) >= before + 4
            await until(lambda: admin_query(dsn, connections) == 0)
            for each in plays:
                each.cancel()
            await asyncio.wait(plays)
            assert {episode.record.status for episode in waiting} == {"error"}
            # One spare copy is made ahead of need.
            await until(lambda: admin_query(dsn, databases) <= before + 1)

    asyncio.run(main())


@pytest.mark.parametrize("task_set", ["demo", pytest.param("demo-pg", marks=pytest.mark.postgres)])
def test_cancelling_an_episode_stops_its_sql(task_set):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"
    episodes = []

    async def agent(task):
        episodes.append(episode_of(task))
        await task.acall("execute_sql", {"sql": endless if task_set == "demo" else "SELECT pg_sleep(600)"})

    async def main():
        with Benchmark(task_set, mode="a", sql_timeout=900) as bench:
            play = asyncio.create_task(bench.aplay("roastery_2", agent))
            await until(lambda: episodes and episodes[0].balance.left < episodes[0].balance.total)
            await asyncio.sleep(1)
            play.cancel()
            await asyncio.wait([play])
            assert play.cancelled() and not episodes[0].busy(0)

    asyncio.run(main())


def test_an_awaited_episode_is_closed_later(folder):
    async def main():
        with Benchmark(folder) as bench:
            episode = await bench.aepisode("shop_1")
            await episode.astep(
                {"tool_calls": [{"function": {"name": "submit_sql", "arguments": {"sql": FIRST}}}]}
            )
            assert (await episode.aclose()).reward == 0.7
            with pytest.raises(BirdiError, match="Did you mean"):
                await bench.aepisode("shop_11")

    asyncio.run(main())


def test_under_pytest_agents_and_users_of_all_episodes_share_one_loop(run_pytest, shop, pytester):
    pytester.makepyfile(
        team=f"""
        import asyncio
        ONE, LOOPS = asyncio.Semaphore(1), set()

        async def user(question=None):
            LOOPS.add(asyncio.get_running_loop())
            async with ONE:
                await asyncio.sleep(0.01)
            return "That one."

        async def agent(task):
            await asyncio.gather(user(), user(), task.acall("ask_user", {{"question": "Which?"}}))
            await asyncio.to_thread(task.ask_user, "And?")
            if task.instance_id == "shop_2":
                await asyncio.Event().wait()
            assert len(LOOPS) == 1
            task.submit_sql({FIRST!r}), task.submit_sql({SECOND!r})
        """
    )
    run = run_pytest(shop(3), "--birdi-agent=team:agent", "--birdi-user=team:user", "--birdi-timeout=3")
    assert [task["stop_reason"] for task in run.report["tasks"]] == ["solved", "deadline", "solved"]


def test_a_server_holds_several_episodes_of_one_task(folder):
    with Served(folder.parent, folder) as served:
        for name in "ab":
            for service in (DATABASE, USER):
                served.post(service, "/init_task", "shop_1", episode_id=name, task_data={})
        plays = [("a", FIRST), ("b", SECOND), ("a", SECOND), ("b", FIRST)]
        rewards = [
            served.post(DATABASE, "/submit", "shop_1", episode_id=n, sql=sql)["reward"] for n, sql in plays
        ]
        assert rewards == [0.7, 0, 0.3, 0.7]
        assert (
            served.send(DATABASE, "/submit", {"task_id": "shop_1", "episode_id": "c", "sql": FIRST})[0] == 404
        )
        served.post(DATABASE, "/cleanup_task", "shop_1", episode_id="b")
    assert sorted(task["reward"] for task in served.report()["tasks"]) == [0.7, 1.0]
