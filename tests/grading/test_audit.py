import json

import pytest

from tests.grading.depot import COUNTING, DIALECTS, checking, write_set
from tests.support.shop import shop_task, write_shop

ORDERED = {"conditions": {"order": True}}
FOUR_ARE_LEFT = "assert execute_queries('SELECT count(*) FROM sites', db_name)[0] == [(4,)], 'secret'"


def managing(gold="DELETE FROM sites WHERE id > 4", *tests, **fields):
    return {
        "gold": gold,
        "category": "Management",
        "tests": list(tests) or [checking(FOUR_ARE_LEFT)],
        **fields,
    }


def following(gold):
    return {"follow_up": {"request": "And then?", "gold": gold}}


SOUND = {
    "sorted": {"gold": "SELECT name FROM sites ORDER BY region, id LIMIT 3", **ORDERED},
    "ties_are_equal_rows": {"gold": "SELECT region FROM sites ORDER BY region LIMIT 3", **ORDERED},
    "one_row": {"gold": "SELECT count(*) FROM sites LIMIT 1", **ORDERED},
    "limit_between_ties": {"gold": "SELECT name FROM sites ORDER BY region LIMIT 3 OFFSET 1"},
    "offset_with_no_tie": {"gold": "SELECT region FROM sites ORDER BY id LIMIT 1 OFFSET 1"},
    "offset_between_ties": {
        "gold": "SELECT name FROM sites WHERE id < 6 ORDER BY id > 3, id = 3 LIMIT 1 OFFSET 2"
    },
    "limit_not_reached": {"gold": "SELECT name FROM sites LIMIT 6"},
    "limit_in_exists": {"gold": "SELECT 1 WHERE EXISTS (SELECT name FROM sites LIMIT 1)"},
    "harmless_rewrites": {"gold": "SELECT DISTINCT region, ROUND(1.26, 1) -- now()\nFROM sites"},
    "clock_words": {"gold": "SELECT 'now()' AS now, 'current_date'"},
    "ten_thousand": {"gold": COUNTING.format(10_000)},
    "one_test_guards": managing("DELETE FROM sites WHERE id > 4", checking("pass"), checking(FOUR_ARE_LEFT)),
    "builds_on_phase_one": managing(
        "CREATE VIEW v AS SELECT * FROM backup",
        checking("assert execute_queries('SELECT * FROM v', db_name)[0]"),
        preprocess_sql=["CREATE TABLE backup AS SELECT * FROM sites"],
        **following("SELECT count(*) FROM v"),
    ),
}
SOUND_ON_POSTGRESQL = {
    "brackets": {"gold": "(SELECT name FROM sites ORDER BY id) LIMIT 3", **ORDERED},
    "reads_the_role": {"gold": "SHOW session_replication_role -- SET session_replication_role"},
}
OPEN_LIMIT = ([(1, "limit_undetermined")], 1, 1)
# The task, its faults, and the most that it can pay under official and under corrected grading.
FAULTY = {
    "broken": ({"gold": "SELECT secret", **following("SELECT 1")}, [(1, "gold_does_not_run")], 0, 0),
    "broken_later": (
        {"gold": "SELECT 1", **following("SELECT secret")},
        [(2, "gold_does_not_run")],
        0.7,
        0.7,
    ),
    "broken_maker": (
        managing("CREATE VIEW v AS secret", **following("SELECT * FROM v")),
        *([(1, "gold_does_not_run")], 0, 0),
    ),
    "rewritten": ({"gold": "SELECT 'secret--'\nFROM sites"}, [(1, "gold_breaks_when_rewritten")], 0, 1),
    "changed": (
        {"gold": "SELECT count( DISTINCT region) FROM sites"},
        [(1, "gold_breaks_when_rewritten")],
        1,
        1,
    ),
    "empty": ({"gold": "SELECT 'secret' WHERE 1 = 0"}, [(1, "gold_returns_nothing")], 0, 1),
    "cut": ({"gold": COUNTING.format(10_001)}, [(1, "gold_cut_at_row_limit")], 1, 1),
    "clock": ({"gold": "SELECT CURRENT_DATE IS NULL"}, [(1, "gold_reads_clock")], 1, 1),
    "random": ({"gold": "SELECT CAST(random() AS text) LIMIT 1"}, [(1, "gold_fails_against_itself")], 0, 0),
    "unsorted": ({"gold": "SELECT name FROM sites", **ORDERED}, [(1, "order_undetermined")], 1, 1),
    "tied": (
        {"gold": "SELECT name FROM sites ORDER BY region", **ORDERED},
        [(1, "order_undetermined")],
        1,
        1,
    ),
    "tie_cut": (
        {"gold": "SELECT name FROM sites ORDER BY region LIMIT 2"},
        [(1, "limit_undetermined")],
        1,
        1,
    ),
    "any_row": ({"gold": "SELECT name FROM sites LIMIT 1"}, [(1, "limit_undetermined")], 1, 1),
    "inner_limit": (
        {"gold": "WITH top AS (SELECT * FROM sites ORDER BY region LIMIT 2) SELECT sum(rent) FROM top"},
        *([(1, "limit_undetermined")], 1, 1),
    ),
    "middle_of_a_tie": ({"gold": "SELECT name FROM sites ORDER BY region LIMIT 1 OFFSET 2"}, *OPEN_LIMIT),
    "behind_a_star": (
        {"gold": "SELECT name FROM (SELECT region AS r, sites.* FROM sites ORDER BY r DESC LIMIT 1) s"},
        *OPEN_LIMIT,
    ),
    "earlier_limit": (
        {
            "gold": [
                "DROP VIEW IF EXISTS v; CREATE VIEW v AS SELECT name FROM sites LIMIT 1",
                "SELECT * FROM v",
            ]
        },
        *OPEN_LIMIT,
    ),
    "own_test": (managing("DELETE FROM sites"), [(1, "gold_fails_own_test")], 0, 0),
    "imports": (
        managing("DELETE FROM sites WHERE id > 4", checking("math.pi", FOUR_ARE_LEFT, top="import math")),
        *([(1, "gold_fails_own_test")], 0, 1),
    ),
    "syntax": (managing("DELETE FROM sites", "def secret(:"), [(1, "test_does_not_compile")], 0, 0),
    "idle": (
        managing("DELETE FROM sites", checking("return 0")),
        [(1, "test_passes_when_nothing_done")],
        1,
        1,
    ),
    "preprocess": (
        {"gold": "SELECT 1", "preprocess_sql": ["DROP TABLE x"]},
        [(1, "preprocess_sql_fails")],
        1,
        1,
    ),
}
FAULTY_ON_POSTGRESQL = {
    "role": (managing("CREATE ROLE secret SUPERUSER"), [(1, "gold_needs_superuser")], 0, 0),
    "replica": (
        managing("SET session_replication_role = replica; DELETE FROM sites WHERE id > 4"),
        *([(1, "gold_needs_superuser")], 1, 1),
    ),
    "locked": ({"gold": "SELECT name FROM sites ORDER BY region FOR UPDATE LIMIT 2"}, *OPEN_LIMIT),
    "array": ({"gold": "SELECT ARRAY[1.5]"}, [(1, "gold_not_comparable")], 0, 1),
    "needs_the_rewrite": ({"gold": "SELECT ROUND(1.5::float8, 1)"}, [(1, "gold_does_not_run")], 1, 1),
    "json": ({"gold": "SELECT to_json(id), name FROM sites LIMIT 1"}, [(1, "limit_undetermined")], 1, 1),
}


@pytest.fixture
def audit(run_birdi, tmp_path):
    def run(*args):
        result = run_birdi("audit", *args, "--json", tmp_path / "audit.json")
        assert result.code == 0, result.err
        return result, json.loads((tmp_path / "audit.json").read_text("utf-8"))

    return run


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_finds_each_fault_and_no_other(audit, tmp_path, dialect):
    faulty = FAULTY | (FAULTY_ON_POSTGRESQL if dialect == "postgresql" else {})
    sound = SOUND | (SOUND_ON_POSTGRESQL if dialect == "postgresql" else {})
    tasks = sound | {name: case[0] for name, case in faulty.items()}
    result, report = audit(write_set(tmp_path / "set", dialect, tasks))

    found = {}
    for finding in report["findings"]:
        found.setdefault(finding["instance_id"], []).append((finding["phase"], finding["kind"]))
    assert found == {name: case[1] for name, case in faulty.items()}
    for grading, column in [("official", 2), ("corrected", 3)]:
        highest = 100 * (len(sound) + sum(case[column] for case in faulty.values())) / len(tasks)
        assert report["highest_reward"][grading] == pytest.approx(highest)
        assert f"{grading} grading: {highest:.2f}" in result.out
    assert [(entry["instance_id"], entry["phase"]) for entry in report["not_audited"]] == [
        ("broken_maker", 2)
    ]
    assert f"{len(tasks)}/{len(tasks)}" in result.err
    assert "secret" not in result.out + result.err + json.dumps(report)


def test_it_shows_gold_on_request(audit, tmp_path):
    tasks = {name: FAULTY[name][0] for name in ("broken", "own_test")}
    result, report = audit(write_set(tmp_path / "set", "sqlite", tasks), "--show-gold")
    assert "SELECT secret" in result.out
    assert "AssertionError: secret" in report["findings"][1]["detail"]


def test_a_pinned_clock_revives_an_empty_gold(audit, tmp_path):
    folder = write_set(tmp_path / "set", "sqlite", {"old": {"gold": "SELECT 1 WHERE date('now') < '2001'"}})
    assert audit(folder)[1]["highest_reward"]["official"] == 0
    _, report = audit(folder, "--clock", "2000-02-19")
    assert (report["highest_reward"]["official"], report["clock"]) == (100, "2000-02-19")


def test_tasks_without_gold_or_a_database_are_named(audit, tmp_path):
    tasks = [shop_task(1), shop_task(2, sol_sql=[]), shop_task(3, selected_database="gone")]
    write_shop(tmp_path / "shop", tasks)
    for file in (tmp_path / "shop/gone").glob("*.sqlite"):
        file.unlink()
    result, _ = audit(tmp_path / "shop")
    assert "Not audited, no gold: shop_2" in result.out
    assert "Not audited, no database gone: shop_3" in result.out
    assert "over the audited tasks" in result.out


def test_a_set_with_no_gold_is_refused(run_birdi, tmp_path):
    write_shop(tmp_path / "shop", [shop_task(1, sol_sql=[])])
    result = run_birdi("audit", tmp_path / "shop")
    assert (result.code, result.out) == (2, "")
    assert "no gold" in result.err


@pytest.mark.parametrize("name", ["demo", pytest.param("demo-pg", marks=pytest.mark.postgres)])
def test_the_bundled_sets_are_sound(audit, name):
    _, report = audit(name)
    assert (report["findings"], report["not_audited"]) == ([], [])
    assert report["highest_reward"] == {"official": 100, "corrected": 100}
