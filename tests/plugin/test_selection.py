import json

import pytest

from tests.support.shop import shop_task

ORACLE = "--birdi-agent=oracle"
WITH_AND_WITHOUT_WORKERS = pytest.mark.parametrize("workers", ["-n0", "-n2"])


@WITH_AND_WITHOUT_WORKERS
def test_k_and_m_select_exactly(run_pytest, shop, workers):
    tasks = [shop_task(n, category="Management" if n == 3 else "Query") for n in (1, 2, 3, 10, 11)]
    run = run_pytest(
        shop(*tasks), ORACLE, workers, "-k", "(shop_1 or shop_3)", "-m", "query", "--birdi-repeats=2"
    )
    assert [(task["instance_id"], task["repeat"]) for task in run.report["tasks"]] == [
        ("shop_1", 0),
        ("shop_1", 1),
    ]
    assert (run.summary["set_size"], run.summary["planned"], run.summary["complete"]) == (5, 2, True)
    assert "subset" in run.output


@WITH_AND_WITHOUT_WORKERS
def test_pasted_node_ids_and_last_failed(run_pytest, shop, agent, workers):
    options = shop(3), agent("n == 2 or (i.submit_sql(FIRST), i.submit_sql(SECOND))"), workers
    pasted = run_pytest(*options, "birdi/shop::test_task[shop_2]", "birdi/shop::test_task[shop_3]")
    pasted.result.assert_outcomes(passed=1, failed=1)
    again = run_pytest(*options, "--lf")
    assert list(again.tasks) == ["shop_2"]
    assert "--lf" in json.dumps(again.report["run"]) + json.dumps(again.summary)


@WITH_AND_WITHOUT_WORKERS
def test_stopping_at_the_first_failure_leaves_an_incomplete_run(run_pytest, shop, agent, workers):
    run = run_pytest(shop(40), agent("time.sleep(0.05)"), workers, "-x", "--birdi-fail-under=0")
    assert (run.summary["planned"], run.summary["complete"]) == (40, False)
    assert run.result.ret != 0
    assert "--birdi-resume" in run.output


def test_collecting_needs_no_model_and_writes_nothing(run_pytest, shop):
    run = run_pytest(shop(shop_task(1), shop_task(2, sol_sql=[])), "--collect-only", "-q", "-n2")
    assert run.result.outlines[:2] == ["birdi/shop::test_task[shop_1]", "birdi/shop::test_task[shop_2]"]
    assert not run.run_dir.exists()


def test_an_unknown_node_id_is_named(run_pytest, shop):
    run = run_pytest(shop(1), ORACLE, "birdi/shop::test_task[shop_9]")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "test_task[shop_9] is not in this set" in run.output


def test_a_sample_is_seeded_spread_and_drawn_from_the_selection(run_pytest):
    def sampled(*options):
        run = run_pytest("--birdi-set=demo", "--birdi-sample=6", "--collect-only", "-q", *options)
        return [line for line in run.result.outlines if "::" in line]

    assert sampled() == sampled() != sampled("--birdi-seed=1")
    assert sum("bikeshare" in line for line in sampled()) == 3
    assert ["_M_" in line for line in sampled("-m", "management")] == [True] * 6


def test_a_sweep_plays_each_patience(run_pytest, shop):
    run = run_pytest(shop(1), ORACLE, "--birdi-patience=0,3,7")
    assert [(task["patience"], task["budget"]["total"]) for task in run.report["tasks"]] == [
        (0, 2),
        (3, 5),
        (7, 9),
    ]
    assert list(run.records) == ["shop_1-p0", "shop_1-p3", "shop_1-p7"]
