"""Sets in the official layout, their gold and their predictions."""

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Conditions, Phase
from pytest_birdinteract.sets.checks.gold import require_gold
from pytest_birdinteract.sets.loading import load_task_set
from pytest_birdinteract.sets.predictions import load_predictions
from tests.support.environment import PROJECT, SHARED
from tests.support.made_sets import gold_record, task_record, write_records, write_set, write_sqlite

FOLLOW_UP = {"query": "And then?"}


def load(folder, gold=None):
    return load_task_set(str(folder), gold and write_records(folder / "gold.jsonl", gold))


def test_a_follow_up_inherits_neither_category_nor_conditions(tmp_path):
    record = task_record(category="Management", conditions={"order": True, "decimal": 0}, follow_up=FOLLOW_UP)
    gold = gold_record(sql="A", test_cases=["T"], follow_up={"sol_sql": "B"})
    assert load(write_set(tmp_path, [record]), [gold]).tasks[0].phases == (
        Phase("Show item 1.", "Management", Conditions(decimal=0, order=True), ("A",), ("T",)),
        Phase("And then?", gold=("B",)),
    )


def test_ambiguities_keep_their_answers_and_knowledge_zero(tmp_path):
    labels = {
        "user_query_ambiguity": {
            "critical_ambiguity": [{"term": "big", "answer": "Over ten.", "is_mask": True}],
            "non_critical_ambiguity": [{"term": "order"}],
        },
        "knowledge_ambiguity": [{"term": "Café", "deleted_knowledge": 0}],
    }
    (task,) = load(write_set(tmp_path, [task_record(**labels)])).tasks
    assert (task.ambiguity_count, task.hidden_knowledge, task.labels) == (2, {0}, labels)
    assert task.ambiguities[0].answer == "Over ten."


def test_given_gold_replaces_merged_gold_and_changes_the_fingerprint(tmp_path):
    write_set(tmp_path, [task_record(sol_sql="OLD", test_cases=["OLD"]), task_record(2, sol_sql="KEPT")])
    merged, given = load(tmp_path), load(tmp_path, [gold_record(sql="NEW")])
    assert [(task.phases[0].gold, task.phases[0].tests) for task in given.tasks] == [
        (("NEW",), ()),
        (("KEPT",), ()),
    ]
    assert given.fingerprint != merged.fingerprint


def test_the_sqlite_template_is_preferred(tmp_path):
    template = write_sqlite(write_set(tmp_path, [task_record()]) / "alien" / "alien_template.sqlite")
    assert load(tmp_path).databases["alien"].file == template


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_the_dialect_is_known_without_database_files(tmp_path, dialect):
    write_set(tmp_path, [task_record()], dialect=dialect, script=None)
    subset = write_records(tmp_path / "a few.jsonl", [task_record()])
    assert [load(path).dialect for path in (tmp_path, subset)] == [dialect, dialect]
    assert load(subset).name == "a_few"


@pytest.mark.parametrize(
    ("wanted", "ignored"),
    [
        (
            ["ALIEN_Template/B.SQL", "ALIEN_Template/a.sql"],
            ["ALIEN_Template/._a.sql", "ALIEN_Template/o.txt"],
        ),
        (["alien_template/a.sql"], ["__MACOSX/alien_template/a.sql", "alien_x_template/a.sql"]),
        (["alien_template/alien_full.sql"], ["alien_template/a.sql"]),
        (["Alien_full.sql"], ["other_full.sql"]),
    ],
)
def test_dumps_are_found_as_they_come(tmp_path, wanted, ignored):
    dumps = (
        write_set(tmp_path, [task_record()], dialect="postgresql", script=None) / "postgre_table_dumps_full"
    )
    for name in wanted + ignored:
        write_records(dumps / name, [])
    assert load(tmp_path).databases["alien"].dumps == tuple(dumps / name for name in wanted)


def test_gaps_in_the_documentation_are_warnings(tmp_path):
    write_set(tmp_path, [task_record(knowledge_ambiguity=[{"deleted_knowledge": 7}])])
    assert "hide a knowledge entry that is not there" in load(tmp_path).warnings[0]
    (tmp_path / "alien" / "alien_schema.txt").unlink()
    (tmp_path / "alien" / "alien_kb.jsonl").write_bytes(b"")
    assert "Missing or empty: alien_schema.txt, alien_kb.jsonl." in load(tmp_path).warnings[0]


def test_two_spellings_are_one_database(tmp_path):
    write_set(tmp_path, [task_record()])
    write_records(tmp_path / "mini_interact.jsonl", [task_record(1, "Alien"), task_record(2, "ALIEN")])
    assert [database.file.name for database in load(tmp_path).databases.values()] == ["alien.sqlite"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"selected_database": "../etc"}, "selected_database: '../etc' is not a plain database name"),
        ({"selected_database": 'a"; DROP'}, "is not a plain database name"),
        ({"instance_id": "a::b[1]"}, "instance_id: 'a::b[1]' cannot be a task id"),
        ({"instance_id": "ALIEN_1"}, "is repeated from line 1"),
        ({"instance_id": None}, "instance_id: is missing"),
        ({"amb_user_query": " "}, "amb_user_query: is missing or empty"),
        ({"category": "Managment"}, "category: must be Query or Management"),
        ({"sol_sql": [["SECRET"]]}, "sol_sql: must be text, or a list of texts"),
        ({"conditions": {"order": "maybe"}}, "conditions.order: must be true or false"),
        ({"follow_up": {"sol_sql": "SECRET"}}, "follow_up.query: is missing"),
        ({"follow_up": "text"}, "follow_up: must be a JSON object"),
        (
            {"knowledge_ambiguity": [{"deleted_knowledge": "x"}]},
            "[0].deleted_knowledge: must be a whole number",
        ),
        ({"clean_up_sql": "A", "clean_up_sqls": "B"}, "differs from clean_up_sql"),
    ],
)
def test_a_broken_record_is_refused(tmp_path, fields, message):
    path = write_records(tmp_path / "tasks.jsonl", [task_record(1), task_record(2) | fields])
    with pytest.raises(UsageError) as refusal:
        load(path)
    assert str(refusal.value).startswith(f"{path}:2: ")
    assert message in str(refusal.value)
    assert "SECRET" not in str(refusal.value)


def test_sets_that_are_not_there(tmp_path):
    with pytest.raises(UsageError, match=r"Unknown set 'litte'.*Did you mean 'lite'"):
        load_task_set("litte")
    with pytest.raises(UsageError, match=r"holds no bird_interact_data\.jsonl"):
        load(tmp_path)
    with pytest.raises(UsageError, match=r"holds no tasks\. A merge script"):
        load(write_records(tmp_path / "bird_interact_data.jsonl", []))


def test_gold_is_needed_for_selected_tasks_only_and_for_both_phases(tmp_path):
    write_set(tmp_path, [task_record(1), task_record(2, follow_up=FOLLOW_UP), task_record(3)])
    task_set = load(tmp_path, [gold_record(1), gold_record(2)])
    assert require_gold(task_set, task_set.tasks[:1]) == []
    with pytest.raises(UsageError, match=r"(?s)2 of the 3 .*alien_2 \(follow-up\), alien_3.*--birdi-gold"):
        require_gold(task_set, task_set.tasks)


def test_tests_stand_in_for_gold_sql_unless_they_use_it(tmp_path):
    test = "def test_case(pred_sqls, sol_sqls, db_name, conn): assert "
    bodies = ("pred_query_result", "ex_base(pred_sqls, sol_sqls, db_name, conn)")
    records = [task_record(n, category="Management", test_cases=test + body) for n, body in enumerate(bodies)]
    task_set = load(write_set(tmp_path, records))
    assert "Tests but no gold SQL" in require_gold(task_set, task_set.tasks[:1])[0]
    with pytest.raises(UsageError, match="no gold"):
        require_gold(task_set, task_set.tasks[1:])


@pytest.mark.parametrize(
    ("dialect", "sql", "faulty", "message"),
    [
        ("sqlite", "SELECT {} FROM planets p JOIN stars s USING (id)", 20, "from another set"),
        ("sqlite", "SELECT id::numeric + {} FROM items", 6, "other SQL dialect.*for PostgreSQL"),
        ("postgresql", "SELECT json_extract(label, '$.a{}') FROM items", 6, "other SQL dialect.*for SQLite"),
    ],
)
def test_a_wrong_gold_file_stops_a_run_and_one_wrong_gold_does_not(tmp_path, dialect, sql, faulty, message):
    write_set(tmp_path, [task_record(n) for n in range(30)], dialect=dialect, script=None)
    wrong_file = load(tmp_path, [gold_record(n, sql) if n < faulty else gold_record(n) for n in range(30)])
    with pytest.raises(UsageError, match=message):
        require_gold(wrong_file, wrong_file.tasks[-1:])
    one_wrong = load(tmp_path, [gold_record(0, sql), *map(gold_record, range(1, 30))])
    assert "The gold of alien_0 may not run" in require_gold(one_wrong, one_wrong.tasks[:1])[0]
    assert require_gold(one_wrong, one_wrong.tasks[1:]) == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'a::b FROM x{}' FROM items -- ILIKE",
        "WITH own(n) AS (VALUES ({})) SELECT n FROM own",
        "SELECT value + {} FROM json_each('[1]')",
        "SELECT name, {} FROM sqlite_master",
        'SELECT {} FROM main."Items"',
    ],
)
def test_sound_gold_raises_no_suspicion(tmp_path, sql):
    task_set = load(
        write_set(tmp_path, list(map(task_record, range(6)))), [gold_record(n, sql) for n in range(6)]
    )
    assert require_gold(task_set, task_set.tasks) == []


def test_a_write_without_its_tests_gets_a_warning(tmp_path):
    write_set(tmp_path, [task_record(n, category="Management") for n in range(4)])
    gold = [
        gold_record(0, "DELETE FROM items;"),
        gold_record(1, "DELETE FROM items RETURNING id"),
        gold_record(2, "DELETE FROM items; SELECT count(*) FROM items"),
        gold_record(3, "DELETE FROM items", test_cases=["pass"]),
    ]
    task_set = load(tmp_path, gold)
    (warning,) = require_gold(task_set, task_set.tasks)
    assert warning.startswith("No answer can pass alien_0:")


def test_gold_for_other_ids(tmp_path):
    write_set(tmp_path, [task_record()])
    assert "not in the set (alien_2)" in load(tmp_path, [gold_record(1), gold_record(2)]).warnings[0]
    with pytest.raises(UsageError, match="gold of another set"):
        load(tmp_path, [gold_record(2)])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"subtask_1_predicted_sql": "A", "subtask_2_predicted_sql": ["B", "C"]}, (("A",), ("B", "C"))),
        ({"subtask_1_predicted_sql": ["A"], "subtask_2_predicted_sql": None}, (("A",), ())),
        ({"subtask_1_predicted_sql": [""], "subtask_2_predicted_sql": "B"}, ((), ("B",))),
        ({"pred_sqls": ["A", "B"]}, (("A", "B"), ())),
        ({"pred_sqls": "A", "follow_up": {"pred_sqls": ["B"]}}, (("A",), ("B",))),
    ],
)
def test_predictions_pair_by_id(tmp_path, fields, expected):
    task_set = load(
        write_set(tmp_path, [task_record(1), task_record(2, follow_up=FOLLOW_UP), task_record(3)])
    )
    path = write_records(tmp_path / "p.jsonl", [{"instance_id": f"alien_{n}"} | fields for n in (2, 1)])
    assert load_predictions(path, task_set) == {"alien_1": expected[:1], "alien_2": expected}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"instance_id": "alien_9", "pred_sqls": "A"}, r"p\.jsonl:1: .* has no task 'alien_9'"),
        ({"pred_sqls": "A"}, r"p\.jsonl:1: instance_id: is missing"),
        ({"instance_id": "alien_1", "sql": "A"}, "holds no predictions"),
        ({"instance_id": "alien_1", "pred_sql": "A"}, "pred_sql: unknown key. Did you mean 'pred_sqls'"),
        ({"instance_id": "alien_1", "pred_sqls": "A", "followup": {}}, "Did you mean 'follow_up'"),
        ({"instance_id": "alien_1", "follow_up": {"pred_sql": "B"}}, "follow_up.pred_sql: unknown key"),
        (
            {"instance_id": "alien_1", "pred_sqls": "A", "subtask_1_predicted_sql": "B"},
            "differs from pred_sqls",
        ),
    ],
)
def test_ambiguous_predictions_are_refused(tmp_path, record, message):
    task_set = load(write_set(tmp_path, [task_record()]))
    with pytest.raises(UsageError, match=message):
        load_predictions(write_records(tmp_path / "p.jsonl", [record]), task_set)


def test_the_broken_golds_of_the_conformance_set_do_not_stop_it():
    folder = PROJECT / "tests" / "data" / "conformance"
    task_set = load_task_set(str(folder), folder / "gold.jsonl")
    assert require_gold(task_set, task_set.tasks) == []


@pytest.mark.shared
def test_the_real_mini_release():
    task_set = load_task_set(str(SHARED / "mini-interact"), SHARED / "mini-interact-placeholder-gold.jsonl")
    assert (task_set.official, task_set.dialect, task_set.warnings) == ("mini", "sqlite", ())
    budgets = [12 + 2 * task.ambiguity_count for task in task_set.tasks]
    assert round(sum(budgets) / 300, 2) == 18.87
    with pytest.raises(UsageError, match="missing too: cybermarket, exchange_traded_funds, hulushows"):
        require_gold(task_set, task_set.tasks)
