"""A verdict that a broken gold or a chance order of rows decided says so."""

import warnings

import pytest

from pytest_birdinteract import Benchmark
from tests.support.shop import FIRST, shop_task, write_shop

TESTED = {"category": "Management", "test_cases": ["def test_case(*_): pass"]}
ROWS = "CREATE TABLE items (id integer, label text); INSERT INTO items VALUES (1, 'a'), (2, 'a'), (3, 'b');"


def test_the_oracle_counts_a_gold_that_is_blank_or_does_not_run_as_a_broken_task(run_pytest, shop):
    tasks = [
        shop_task(1, sol_sql=["SELEC label FROM items"]),
        shop_task(2, sol_sql=["DELETE items"], **TESTED),
        shop_task(3, sol_sql=[" "], **TESTED),
        shop_task(4, follow_up=False) | {"follow_up": {"query": "More.", "sol_sql": [""], **TESTED}},
        shop_task(5),
    ]
    run = run_pytest(shop(*tasks), "--birdi-agent=oracle")
    assert run.summary["failure_causes"] == {"gold_does_not_run": 2, "no_gold": 2}
    assert (run.summary["broken_phases"], run.summary["phases_without_prediction"]) == (4, 0)


def test_an_agents_own_syntax_error_is_no_broken_task(run_pytest, shop, agent):
    summary = run_pytest(shop(1), agent("i.submit_sql('SELEC')")).summary
    assert (summary["failure_causes"], summary["broken_phases"]) == ({"did_not_run": 1}, 0)


@pytest.mark.filterwarnings("error:Old")
def test_an_agents_warning_that_a_filter_raises_is_an_error(tmp_path):
    def agent(interaction):
        warnings.warn("Old.", stacklevel=1)
        interaction.submit_sql(FIRST)

    write_shop(tmp_path / "shop", [shop_task(1)])
    with Benchmark(tmp_path / "shop") as bench:
        assert bench.play("shop_1", agent).status == "error"


@pytest.mark.postgres
def test_an_order_that_the_server_chose_is_called_luck(tmp_path):
    expected = {
        "": (True, "no ORDER BY"),
        "LIMIT 3": (True, "a LIMIT"),
        "ORDER BY label": (True, "tied"),
        "ORDER BY label, id": (True, None),
        "ORDER BY id DESC": (False, None),
        "ORDER BY label DESC": (False, None),
        "WHERE id > 1": (False, None),
        "WHERE id > 1 UNION ALL SELECT 1, 'a'": (False, "no ORDER BY"),
        "WHERE id > 1 UNION ALL SELECT 1, 'a' ORDER BY label": (False, "tied"),
    }
    gold = ["SELECT * FROM items ORDER BY id"]
    tasks = [shop_task(n, follow_up=False, sol_sql=gold, conditions={"order": n == 1}) for n in (1, 2)]
    write_shop(tmp_path / "shop", tasks, dialect="postgresql", script=ROWS)
    with Benchmark(tmp_path / "shop") as bench:

        def play(task, ending):
            return bench.play(task, lambda i: i.submit_sql(f"SELECT * FROM items {ending}"))

        for ending, (passes, reason) in expected.items():
            record = play("shop_1", ending)
            assert (record.status == "passed") == passes, ending
            assert [reason in text and "luck" in text for text in record.warnings] == [True] * bool(reason)
        assert play("shop_2", "").warnings == ()
