"""`birdi validate`, and the example that the docs start from."""

import json
import shutil

import pytest

from tests.support.environment import PROJECT
from tests.support.made_sets import task_record, write_set

EXAMPLE = PROJECT / "examples" / "own-tasks"
FAULTY = """\
tasks:
  - requets: Count them.
    gold: SELECT count(*) FROM orders
  - request: Sum them.
    gold: SELECT sum(totl) FROM orders
    ambiguities:
      - {term: net, hides: Net Revenu}
  - id: dead_orders
    request: Clear them.
    gold: DELETE FROM orders
    category: management
    conditions: {order: sometimes}
    tests:
      - "def test_case(pred_sqls sol_sqls): pass"
      - "def check(): pass"
    follow_up: {request: Again., gold: DELETE FROM customers}
"""


def test_the_example_is_valid_and_its_gold_solves_it(run_birdi, run_pytest):
    checked = run_birdi("validate", EXAMPLE)
    assert (checked.code, checked.out) == (0, "No problems. Tasks: 3.\n")
    run = run_pytest(f"--birdi-set={EXAMPLE}", "--birdi-agent=oracle")
    assert (list(run.tasks), run.summary["reward"]) == (["shop_1", "best_customers", "dead_orders"], 100)


def test_every_problem_is_reported_at_once(run_birdi, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "set")
    (folder / "tasks.yaml").write_text(FAULTY, encoding="utf-8")
    (folder / "torn.yml").write_text("tasks:\n  - request: 'open\n", encoding="utf-8")
    checked = run_birdi("validate", folder)
    expected = [
        "tasks.yaml:2: tasks[0].requets: unknown key. Did you mean 'request'?",
        "tasks.yaml:5: tasks[1].gold: the gold does not run: no such column: totl.",
        "tasks.yaml:7: tasks[1].ambiguities[0].hides: there is no knowledge entry 'Net Revenu'. Did you mean",
        "tasks.yaml:8: tasks[2].id: the id 'dead_orders' is repeated from line",
        "tasks.yaml:12: tasks[2].conditions.order: must be true or false.",
        "tasks.yaml:14: tasks[2].tests[0]: the test does not compile",
        "tasks.yaml:15: tasks[2].tests[1]: the test defines no test_case",
        "tasks.yaml:16: tasks[2].follow_up.gold: it returns no rows",
        "torn.yml:3: this is not valid YAML",
        "Problems: 9.",
    ]
    lines = checked.out.replace(f"{folder}/", "").splitlines()
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected
    assert checked.code == 1


@pytest.mark.parametrize("dialect", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def test_a_dump_that_does_not_load(run_birdi, tmp_path, dialect):
    (tmp_path / "db.sql").write_text("CREATE TABLE t (a int);\nINSERT INTO u VALUES (1);\n", encoding="utf-8")
    text = f"tasks: {{request: A, gold: SELECT 1}}\ndatabase: {{sql: db.sql, dialect: {dialect}}}\n"
    (tmp_path / "t.yaml").write_text(text, encoding="utf-8")
    checked = run_birdi("validate", tmp_path)
    assert checked.code == 1
    assert "t.yaml:2: database: " in checked.out
    assert "INSERT INTO u" in checked.out


def test_the_official_layout_needs_no_gold_to_be_valid(run_birdi, tmp_path):
    write_set(tmp_path, [task_record(1), task_record(2)])
    assert run_birdi("validate", tmp_path).code == 0
    with (tmp_path / "mini_interact.jsonl").open("a", encoding="utf-8") as stream:
        stream.write('{"cut\n' + json.dumps(task_record(3, category="Other")))
    checked = run_birdi("validate", tmp_path)
    assert checked.code == 1
    assert "mini_interact.jsonl:3: this is not valid JSON" in checked.out
    assert "mini_interact.jsonl:4: category" in checked.out


def test_the_schema_is_printed_for_editors(run_birdi):
    assert "tasks" in json.loads(run_birdi("validate", "--schema").out)["properties"]


UNREHEARSED = """\
tasks:
  - {request: A, gold: SELEC 1}
  - {request: A, gold: -- To do}
  - {request: A, gold: [SELECT a, a FROM t]}
  - {request: A, gold: SELECT 1, follow_up: {request: B, gold: SELECT b FROM t}}
  - {request: A, gold: SELECT 1, preprocess_sql: DELETE FROM u}
  - {request: A, gold: SELECT 1, clean_up_sqls: DROP TABLE u}
  - {request: A, gold: SELECT a FROM t WHERE a = 0}
  - request: Each step needs the one before it.
    preprocess_sql: CREATE TABLE u AS SELECT 1 AS a
    category: Management
    gold: [CREATE TABLE v AS SELECT a FROM u, SELECT a FROM v]
    clean_up_sql: ALTER TABLE v RENAME TO w
    follow_up: {request: B, gold: SELECT a FROM w}
database: {columns: {T: {A: Right., b: Stray.}}, dialect: """


@pytest.mark.parametrize("dialect", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def test_all_the_sql_of_a_yaml_set_is_run(run_birdi, tmp_path, dialect):
    (tmp_path / "db.sql").write_text("CREATE TABLE t (a int); INSERT INTO t VALUES (1);", encoding="utf-8")
    (tmp_path / "t.yaml").write_text(f"{UNREHEARSED}{dialect}}}", encoding="utf-8")
    expected = [
        "warning: t.yaml:8: tasks[6].gold: it returns no rows",
        "warning: `columns` describes columns that no table has: db.T.b.",
        "t.yaml:2: tasks[0].gold: the gold does not run",
        "t.yaml:3: tasks[1].gold: it is only a comment",
        "t.yaml:4: tasks[2].gold: the gold does not run",
        "t.yaml:5: tasks[3].follow_up.gold: the gold does not run",
        "t.yaml:6: tasks[4].preprocess_sql: it does not run",
        "t.yaml:7: tasks[5].clean_up_sqls: it does not run",
        "Problems: 6.",
    ]
    lines = run_birdi("validate", tmp_path).out.replace(f"{tmp_path}/", "").splitlines()
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected


def test_a_database_is_not_taken_for_badly_saved_text(run_birdi, tmp_path):
    write_set(tmp_path, [task_record(1)])
    assert "this is a SQLite database" in run_birdi("validate", tmp_path / "alien" / "alien.sqlite").out
