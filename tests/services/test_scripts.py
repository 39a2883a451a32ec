"""`Benchmark`: the episode from a plain script."""

import gc
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pytest_birdinteract
from pytest_birdinteract import AgentOutage, Benchmark, BirdiError
from tests.support.model_server import call
from tests.support.shop import FIRST, FOLLOW_UP, SECOND, WRONG


def report_of(folder):
    return json.loads((folder.parent / "run/report.json").read_text())


def test_an_episode_is_played_step_by_step_and_can_be_read_afterwards(folder):
    with Benchmark(folder, mode="a", patience=0, user=lambda question: "That one.") as bench:
        with bench.episode("shop_1") as episode:
            assert episode.ask_user("Which?") == "That one.\n\n[Coins left: 8 of 10]"
            assert episode.submit_sql(FIRST).follow_up == FOLLOW_UP
            assert (episode.reward, episode.done, episode.record) == (0.7, False, None)
        assert episode.close() is episode.record

    assert (episode.reward, episode.done, episode.record.stop_reason) == (0.7, True, "agent_finished")
    assert (episode.request, episode.phase, episode.budget_left) == (FOLLOW_UP, 2, 5)
    assert list(folder.parent.iterdir()) == [folder]


def test_the_rules_hold_in_a_script(folder):
    with Benchmark(folder) as bench, bench.episode("shop_1") as episode:
        assert episode.execute_sql(FIRST).startswith("Refused")
        assert [episode.submit_sql(sql).passed for sql in (WRONG, WRONG, FIRST)] == [False] * 3
    assert (episode.reward, episode.record.stop_reason) == (0, "out_of_submissions")


def test_threads_play_a_task_many_times_into_one_run(folder):
    def agent(task):
        task.submit_sql(FIRST)
        task.submit_sql(SECOND if task.instance_id == "shop_1" else WRONG)

    with Benchmark(folder, run_dir="run") as bench, ThreadPoolExecutor(8) as pool:
        records = list(pool.map(bench.play, bench.task_ids * 8, [agent] * 16))

    assert [record.reward for record in records] == [1.0, 0.7] * 8
    summary = report_of(folder)["summary"]
    assert (summary["planned"], summary["complete"], summary["reward"]) == (16, True, 85)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (KeyError("mine"), ("failed", "agent_exception", 0.7)),
        (AgentOutage("down"), ("error", "agent_outage", 0)),
        (KeyboardInterrupt(), ("error", "run_stopped", 0)),
    ],
)
def test_an_exception_in_the_block_is_scored_and_passed_on(folder, error, outcome):
    with Benchmark(folder) as bench, pytest.raises(type(error)), bench.episode("shop_1") as episode:
        episode.submit_sql(FIRST)
        raise error
    assert (episode.record.status, episode.record.stop_reason, episode.reward) == outcome


def test_an_episode_that_is_left_open_is_an_error(folder, run_birdi):
    with Benchmark(folder, run_dir="run") as bench:
        bench.episode("shop_1").submit_sql(FIRST)
    assert report_of(folder)["summary"]["complete"] is False
    summary = run_birdi("report", "run").out
    assert "Incomplete" in summary and "resume" not in summary
    with pytest.raises(BirdiError, match="is closed"):
        bench.episode("shop_1")


def test_the_options_choose_the_agent(folder, model_server):
    model_server.script = lambda request: call("submit_sql", sql=(FIRST, SECOND)[request.turn])
    with Benchmark(folder, model="openai/gpt-4o", model_arg=model_server.args()) as bench:
        record = bench.play("shop_1")
    assert (record.reward, record.usage["agent"].calls) == (1.0, 2)

    with Benchmark(folder, agent="oracle") as bench:
        record = bench.play("shop_1")
    assert record.reward == 1.0 and "gold_canary" not in str([record.phases, record.steps])


@pytest.mark.parametrize(
    ("options", "task_id", "message"),
    [
        ({"modle": "x"}, "shop_1", "Use one of: .*model"),
        ({"mode": "b"}, "shop_1", "mode"),
        ({"patience": "0,3"}, "shop_1", "one value"),
        ({"agent": "oracle"}, "Shop_11", "Did you mean shop_1"),
        ({"agent": "oracle", "tasks": ["shop_2"]}, "shop_1", "not among the tasks"),
        ({}, "shop_1", "Nobody is there to play"),
    ],
)
def test_bad_input_raises_with_the_fix(folder, options, task_id, message):
    with pytest.raises(BirdiError, match=message), Benchmark(folder, **options) as bench:
        bench.play(task_id)


def test_an_agent_that_is_no_callable_is_refused_and_not_scored(folder):
    with Benchmark(folder) as bench, pytest.raises(BirdiError, match="takes a callable"):
        bench.play("shop_1", "oracle")


def test_ctrl_c_is_an_error_and_a_notebook_can_go_on(folder):
    def interrupted(task):
        time.sleep(0.2)  # So that play() is waiting by then.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            time.sleep(0.01)

    with Benchmark(folder, run_dir="run") as bench:
        with pytest.raises(KeyboardInterrupt):
            bench.play("shop_1", interrupted)
        assert bench.play("shop_2", lambda task: task.submit_sql(FIRST)).reward == 0.7
    assert [task["status"] for task in report_of(folder)["tasks"]] == ["error", "failed"]


def test_a_closed_episode_says_so_whoever_closed_it(folder):
    with Benchmark(folder) as bench:
        closed, left_open = bench.episode("shop_1"), bench.episode("shop_2")
        closed.close()
    gc.collect()

    assert (left_open.reward, left_open.done, left_open.close().status) == (0, True, "error")
    for episode in (closed, left_open):
        with pytest.raises(BirdiError, match="episode is closed"):
            episode.ask_user("Which?")


def test_a_benchmark_that_nobody_keeps_lives_until_python_exits(folder):
    script = f"""
import gc, pytest_birdinteract
episode = pytest_birdinteract.Benchmark("shop", run_dir="run").episode("shop_1")
gc.collect()
episode.submit_sql({FIRST!r})
episode.close()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert report_of(folder)["summary"]["reward"] == 70


def test_a_task_that_a_stopped_run_refuses_counts_once(folder):
    with Benchmark(folder, run_dir="run") as bench:
        assert bench.play("shop_1", lambda task: task.complete([])).stop_reason == "run_stopped"
        for _ in range(3):
            with pytest.raises(BirdiError, match="stopped the run"):
                bench.episode("shop_2")
    assert report_of(folder)["summary"]["planned"] == 2


def test_an_agent_that_returns_its_sql_is_told_to_submit_it(folder):
    with Benchmark(folder) as bench:
        [warning] = bench.play("shop_1", lambda task: FIRST).warnings
        assert "submit_sql" in warning
        assert not bench.play("shop_1", lambda task: task.submit_sql(WRONG).message).warnings


def test_the_api_is_offered_to_completion():
    for name in pytest_birdinteract.__all__:
        assert name in dir(pytest_birdinteract) and getattr(pytest_birdinteract, name)


def test_a_used_folder_is_refused_with_no_offer_to_resume(folder):
    with Benchmark(folder, run_dir="run") as bench:
        bench.episode("shop_1").close()
    with pytest.raises(BirdiError, match=r"overwritten\. Name a new folder"):
        Benchmark(folder, run_dir="run")
