"""LiveSQLBench's files, which have a clear request and nothing to ask about."""

import pytest

from pytest_birdinteract import Benchmark
from tests.support.made_sets import write_records
from tests.support.shop import FIRST, write_shop

TEST = "def test_case(a, b, c, d): assert False"


def live_task(number, **fields):
    return {
        "instance_id": f"shop_{number}",
        "selected_database": "shop",
        "query": "Show the label of item one.",
        "sol_sql": [FIRST],
        "test_cases": [],
        "category": "Query",
        "conditions": {"decimal": [2], "distinct": False, "order": False},
        **fields,
    }


@pytest.fixture
def live(pytester):
    def write(*tasks, name="livesqlbench_data_sqlite.jsonl"):
        folder = pytester.path / "live"
        write_shop(folder, tasks)
        for file in folder.glob("*.jsonl"):
            file.unlink()
        write_records(folder / name, tasks)
        return folder

    return write


@pytest.mark.parametrize("name", ["livesqlbench_data.jsonl", "livesqlbench_data_sqlite.jsonl"])
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_the_files_load_as_they_come_and_play_as_single_turns(name, workers, live, run_pytest, agent):
    plays = agent(
        "assert (i.mode, i.request) == ('single', 'Show the label of item one.'); i.submit_sql(FIRST)"
    )

    run = run_pytest(f"--birdi-set={live(live_task(1), name=name)}", plays, workers)

    assert (run.summary["reward"], run.report["run"]["mode"]) == (100, "single")
    assert run.report["run"]["official_set"] is None


def test_a_script_gets_single_turns_unless_it_names_a_mode(live):
    folder = live(live_task(1))
    for options, mode in (({}, "single"), ({"mode": "a"}, "a")):
        with Benchmark(folder, **options) as bench, bench.episode("shop_1") as episode:
            assert episode.mode == mode


def test_tests_that_a_missing_category_would_skip_get_a_warning(live, run_pytest):
    tasks = live_task(1, test_cases=[TEST], category=None), live_task(2, test_cases=[TEST]), live_task(3)

    run = run_pytest(f"--birdi-set={live(*tasks)}", "--birdi-agent=oracle")

    assert run.summary["reward"] == 100
    assert [w for w in run.report["run"]["warnings"] if "no category" in w and ": shop_1. " in w]
