"""`birdi init` on a folder of databases, with question files laid out as Spider and BIRD ship theirs."""

import json
from pathlib import Path

import pytest

from pytest_birdinteract.engines.sqlite import snapshot
from pytest_birdinteract.grading.comparer.leeway import order_counts
from pytest_birdinteract.sets.loading import load_task_set
from tests.support.made_sets import write_sqlite

SORTED = "SELECT n FROM t ORDER BY n"


@pytest.fixture
def init(pytester, run_birdi):
    for name, rows in {"shop": "(1), (2)", "depot": "(3)", "unasked": "(4)"}.items():
        Path("database", name).mkdir(parents=True)
        write_sqlite(
            Path(f"database/{name}/{name}.sqlite"), f"CREATE TABLE t (n); INSERT INTO t VALUES {rows}"
        )
        Path(f"database/{name}/schema.sql").write_text("CREATE TABLE t (n)")

    def run(records, *options):
        Path("dev.json").write_text(json.dumps(records, indent=1))
        return run_birdi("init", "ours", "--db", "database", "--questions", "dev.json", *options)

    return run


def spider(database, gold="SELECT count(*) FROM t"):
    return {"db_id": database, "query": gold, "query_toks": gold.split(), "question": "Q?", "sql": {"a": []}}


def counts_order(phase):
    return order_counts(phase, phase.gold, "sqlite")


def tasks():
    return {task.instance_id: task for task in load_task_set("ours").tasks}


def test_spiders_files_make_one_set(init):
    write_sqlite(Path("database/shop/shopv515.sqlite"), "CREATE TABLE t (n)")
    done = init([spider("shop"), spider("depot"), spider("shop", SORTED), spider("elsewhere")])
    assert done.code == 0, done
    assert "Left out 1 question about other databases: elsewhere." in done.out
    assert sorted(path.name for path in Path("ours").iterdir()) == ["depot", "shop"]
    assert {key: task.database for key, task in tasks().items()} == {
        "depot_1": "depot",
        "shop_1": "shop",
        "shop_2": "shop",
    }
    assert counts_order(tasks()["shop_2"].phases[0])


def test_birds_evidence_and_descriptions_reach_the_agent(init):
    Path("database/shop/database_description").mkdir()
    Path("database/shop/database_description/t.csv").write_text(
        "original_column_name,column_name,column_description,data_format,value_description\n"
        'n ,number,how many were sold,integer,"0: none\n1: one"\n',
        encoding="utf-8-sig",
    )
    record = {"question_id": 0, "db_id": "shop", "question": "Q?", "evidence": "Sold is n.", "SQL": SORTED}
    done = init([record])
    assert (done.code, "warning" in done.out) == (0, False), done
    phase = tasks()["shop_0"].phases[0]
    assert (phase.request, counts_order(phase)) == ("Q?\n\nSold is n.", False)
    meanings = load_task_set("ours").databases["shop"].column_meanings
    assert meanings == {"shop|t|n": "number\nhow many were sold\n0: none\n1: one"}


def test_a_gold_that_does_not_run_becomes_a_comment_and_the_rest_is_sound(init, run_birdi):
    empty = spider("shop", "SELECT n FROM t WHERE 0")
    done = init(
        [spider("shop", "SELECT 'a\n\n  - b', gone"), empty, spider("shop"), spider("depot", "SELEC"), empty]
    )
    assert done.code == 0, done
    assert "shop_1: the gold does not run: no such column: gone. (From dev.json, row 1.)" in done.out
    assert list(tasks()) == ["shop_2", "shop_3", "shop_4"]
    assert "# Left out: the gold does not run" in Path("ours/shop/tasks.yaml").read_text()
    again = run_birdi("validate", "ours")
    assert again.code == 0, again
    places = [line.split(" it ")[0] for line in done.out.splitlines() if line.startswith("warning")]
    assert len(places) == 2
    assert all(place in again.out for place in places)


def test_questions_that_mostly_fail_are_problems(init):
    done = init([spider("shop", "SELECT gone"), spider("depot", "SELECT gone"), spider("shop")])
    assert (done.code, len(tasks())) == (1, 3)


def test_a_database_with_no_rows_is_left_out_and_named(init):
    write_sqlite(Path("database/bare.sqlite"), "CREATE TABLE t (n)")
    done = init([spider("bare"), spider("shop")])
    assert done.code == 0, done
    assert "Left out bare and its 1 question" in done.out
    assert list(tasks()) == ["shop_1"]


def test_a_dialogue_of_sparc_or_cosql_is_one_task(init):
    def dialogue(*golds):
        turns = [{"utterance": f"Q{n}", "query": gold, "sql": {}} for n, gold in enumerate(golds)]
        return {"database_id": "shop", "interaction": turns, "final": {"utterance": "All", "query": SORTED}}

    split = "SELECT '> =' FROM t WHERE n > =  1 AND n ! = 5"
    done = init([dialogue("SELECT 1", split, SORTED), dialogue("SELECT 1", "SELECT gone"), dialogue(SORTED)])
    assert done.code == 0, done
    assert list(tasks()) == ["shop_1", "shop_3"]
    assert [(phase.request, *phase.gold, counts_order(phase)) for phase in tasks()["shop_1"].phases] == [
        ("Q0", "SELECT 1", False),
        ("Q1", "SELECT '> =' FROM t WHERE n >=  1 AND n != 5", False),
        ("Q2", SORTED, True),
    ]


def test_an_excluded_table_need_only_be_in_one_database(init):
    write_sqlite(
        Path("database/bank.sqlite"), "CREATE TABLE t AS SELECT 1; CREATE TABLE cards AS SELECT 'PIN1'"
    )
    records = [spider("bank"), spider("shop")]
    done = init(records, "--exclude-table", "cards", "--exclude-table", "crads")
    assert (done.code, "crads: none of" in done.err, Path("ours").exists()) == (2, True, False)
    assert init(records, "--exclude-table", "cards").code == 0
    assert list(tasks()) == ["bank_1", "shop_1"]
    assert b"PIN1" not in Path("ours/bank/bank.sqlite").read_bytes()


def test_a_record_that_is_there_twice_makes_one_task(init):
    done = init([{"question_id": 7, "db_id": "shop", "question": "Q?", "SQL": SORTED}] * 2)
    assert "row 2: left out, because it repeats shop_7." in done.out
    assert list(tasks()) == ["shop_7"]


def test_a_copy_that_differs_from_its_source_is_a_problem(init, monkeypatch):
    monkeypatch.setattr(snapshot, "_forget_deleted_rows", lambda copy: copy.execute("UPDATE t SET n = 9"))
    done = init([spider("shop"), spider("shop", SORTED)])
    assert done.code == 1, done
    assert "The copy of shop differs from the source in the gold of shop_2:" in done.out
