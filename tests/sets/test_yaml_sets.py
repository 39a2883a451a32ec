"""Sets written in YAML."""

import json
import re
from textwrap import dedent

import jsonschema
import pytest
import yaml

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.sets.loading import bundled_folder, load_task_set
from pytest_birdinteract.sets.own.schema import SCHEMA_FILE
from tests.support.environment import PROJECT
from tests.support.made_sets import write_sqlite

EXAMPLE = PROJECT / "examples" / "own-tasks"
TASK = "tasks:\n  - request: Count them.\n    gold: SELECT 1\n"


@pytest.fixture
def load(tmp_path):
    write_sqlite(tmp_path / "shop.sqlite")

    def load(text, **others):
        for name, content in (others | {"tasks": text}).items():
            (tmp_path / f"{name}.yaml").write_text(dedent(content), encoding="utf-8")
        return load_task_set(str(tmp_path))

    return load


def test_a_request_and_a_gold_query_are_enough(load, tmp_path):
    task_set = load(TASK)
    assert [(task.instance_id, task.phases[0].gold) for task in task_set.tasks] == [("shop_1", ("SELECT 1",))]
    assert (task_set.dialect, task_set.databases["shop"].file) == ("sqlite", tmp_path / "shop.sqlite")


def test_labels_and_meanings_take_the_official_shape():
    task_set = load_task_set(str(EXAMPLE))
    labels = task_set.tasks[1].labels
    assert labels["user_query_ambiguity"]["critical_ambiguity"][0]["answer"].startswith("I mean the two")
    assert labels["knowledge_ambiguity"][0]["deleted_knowledge"] == 1
    assert "shop|orders|status" in task_set.databases["shop"].column_meanings


def test_files_share_databases_by_name(load):
    task_set = load(
        f"database: b\n{TASK}",
        one=f"database: {{name: a, file: shop.sqlite}}\n{TASK}---\ndatabase: b\n{TASK}",
        two="database: {name: b, file: shop.sqlite}",
    )
    assert [task.instance_id for task in task_set.tasks] == ["a_1", "b_1", "b_2"]


def test_text_stays_as_it_was_typed(load):
    task_set = load("""
        database:
          file: shop.sqlite
          columns: {order: {distinct: no, 2024: {meaning: on, fields: {y: 1.10}}}}
        tasks:
          - id: 007
            request: 2024-01-31
            gold: SELECT 'a\u2028b\x85'
            category: query
            conditions: {order: yes, distinct: "False", decimal: 2}
            ambiguities: {term: 12:30, answer: no, critical: off}
            follow_up:
          - {id: 1.10, request: "null", gold: [SELECT 1], tests: ~}
    """)
    first, second = task_set.tasks
    assert (first.instance_id, second.instance_id, second.phases[0].request) == ("007", "1.10", "null")
    (phase,), (ambiguity,) = first.phases, first.ambiguities
    assert (phase.request, phase.gold) == ("2024-01-31", ("SELECT 'a\u2028b\x85'",))
    assert (phase.conditions.order, phase.conditions.distinct, phase.conditions.decimal) == (True, False, 2)
    assert (ambiguity.term, ambiguity.answer, ambiguity.group) == ("12:30", "no", "non_critical")
    assert task_set.databases["shop"].column_meanings == {
        "shop|order|distinct": "no",
        "shop|order|2024": {"column_meaning": "on", "fields_meaning": {"y": "1.10"}},
    }


def test_anchors_and_merge_keys(load):
    task_set = load("""
        x-base: &base {request: Shared., gold: SELECT 1}
        tasks:
          - *base
          - {<<: *base, gold: SELECT 2}
    """)
    assert [task.phases[0].gold for task in task_set.tasks] == [("SELECT 1",), ("SELECT 2",)]


BOMB = "x-0: &a0 [lol]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
STAIRS = "x-0: &a0 []\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TASK + "    gold: SELECT 2\n", ":4: gold: the key is repeated from line 3"),
        (TASK + "    catgory: Query\n", ":4: tasks[0].catgory: unknown key. Did you mean 'category'?"),
        (TASK.replace("gold", "sol_sql"), ":3: tasks[0].sol_sql: unknown key. Did you mean 'gold'?"),
        (TASK.replace("SELECT 1", ""), ":3: tasks[0].gold: is required"),
        (TASK.replace("SELECT 1", "' '"), ":3: tasks[0].gold[0]: must not be empty"),
        (TASK + "    category: Managment\n", "not 'Managment'. Did you mean 'Management'?"),
        (TASK + "    conditions: {order: 2}\n", ":4: tasks[0].conditions.order: must be true or false"),
        (TASK + "    tests: x\n", ":4: tasks[0].tests: would never run"),
        (TASK + "    follow_up: And?\n", ":4: tasks[0].follow_up: must be a mapping"),
        (TASK + "    ambiguities: [{term: a, hides: B}]\n", "hides: there is no knowledge entry 'B'"),
        (TASK + "    id: a b\n", ":4: tasks[0].id: 'a b' cannot be a task id"),
        (TASK + "  - {id: shop_1, request: a, gold: b}\n", ":4: tasks[1].id: the id 'shop_1' is repeated"),
        (TASK + "  -\n", ":4: tasks[1]: must be a mapping"),
        (TASK + "\tid: a\n", "Indent with spaces"),
        (TASK + "    id: a: b\n", ":4: this is not valid YAML"),
        (TASK + "    id: \x07\n", ":4: there is a control character"),
        (TASK + "    id: !!python/name:os.getcwd x\n", ":4: the tag"),
        (TASK + "database: shpo\n", ":4: database: there is no database 'shpo'. Did you mean 'shop'?"),
        (TASK + "database: {file: shop.sqlit}\n", "Did you mean 'shop.sqlite'?"),
        (TASK + "database: {name: ../x, file: shop.sqlite}\n", "is not a plain database name"),
        (
            TASK + "database: {file: shop.sqlite, dialect: PostgreSQL}\n",
            "file: is not for a PostgreSQL database. Name its data with `sql`",
        ),
        (TASK + "database: {knowledge: [{name: A}, {name: A}]}\n", "'A' is repeated from line 4"),
        (TASK + "database: {knowledge: {name: Ab, depends_on: Abc}}\n", "no knowledge entry 'Abc'"),
        ("- request: a\n", ":1: must be a mapping"),
        ("# nothing\n", "there are no tasks"),
        ("tasks: &loop [*loop]\n", ":1: *loop names no finished anchor"),
        (BOMB, "passes the limit of 1,000,000 values"),
        (STAIRS, "nested more than 50 levels"),
        ("tasks: " + "[" * 100_000, "nested more than 50 levels"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_problem_is_named_once_with_its_line_and_field(load, text, message):
    with pytest.raises(UsageError) as refusal:
        load(text)
    (problem,) = str(refusal.value).splitlines()
    assert message in problem


def test_a_set_has_one_definition_of_a_name_and_one_dialect(load):
    with pytest.raises(UsageError) as refusal:
        load(
            f"database: {{name: a, file: shop.sqlite, knowledge: [{{name: K}}]}}\n{TASK}",
            a="database: {name: a, file: shop.sqlite}",
            b="database: {name: b, dialect: postgresql}",
            c=TASK,
        )
    for message in ("'a' is already defined on line 1", "a set has one dialect", "has several databases"):
        assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("clear_request: A", "clear_request: [A, B]"),
        ("category: Query", "category: Other"),
        ("conditions: {order: true}", "conditions: {order: maybe}"),
        ("conditions: {columns: exact}", "conditions: {columns: roughly}"),
        ("also_right: [SELECT 2]", "also_right: [' ']"),
        ("ambiguities: [{term: A, answer: B}]", "ambiguities: [{term: ' ', answer: B}]"),
    ],
)
def test_a_wrong_task_is_refused_each_time_among_right_ones_like_it(load, right, wrong):
    tasks = (f"  - {{request: A, gold: SELECT 1, {more}}}\n" for more in (right, wrong, right, wrong))
    with pytest.raises(UsageError) as refusal:
        load("tasks:\n" + "".join(tasks))
    assert set(re.findall(r"tasks\[(\d)\]", str(refusal.value))) == {"1", "3"}


def test_an_editor_accepts_the_shipped_files():
    schema = json.loads(SCHEMA_FILE.read_text(encoding="utf-8"))
    jsonschema.Draft202012Validator.check_schema(schema)
    editor = jsonschema.Draft202012Validator(schema)
    for path in [EXAMPLE / "shop.yaml", *(bundled_folder() / "demo").rglob("*.yaml")]:
        editor.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert not editor.is_valid({"tasks": [{"request": "No gold."}]})


@pytest.mark.parametrize("start", ["", ">\n      ", "\n    - "], ids=["plain", "folded", "listed"])
def test_a_comment_that_swallows_the_next_line_is_refused(load, start):
    text = f"tasks:\n  - request: A\n    gold: {start}SELECT 1 -- it's one\n      WHERE 0\n"
    with pytest.raises(UsageError, match=r"tasks\.yaml:\d: gold: .* the -- comment swallows"):
        load(text)


@pytest.mark.parametrize(
    "gold",
    ["|\n      SELECT 1 -- one\n      WHERE 0", "SELECT '--'\n      WHERE 0 -- never", "SELECT 1  # One"],
)
def test_harmless_comments_pass(load, gold):
    assert not load(f"tasks:\n  - request: Why? # Ours\n    gold: {gold}\n").warnings


def test_text_that_a_hash_sign_cuts_short_gets_a_warning(load):
    (warning,) = load(TASK.replace("Count them.", "Où est le #1 client?")).warnings
    assert "tasks.yaml:2: request: YAML drops '#1 client?'" in warning


@pytest.mark.parametrize(
    ("keys", "name", "dialect"),
    [
        ("", "shop", "sqlite"),
        ("name: shop,", "shop", "sqlite"),
        ("name: live,", "live", "postgresql"),
        ("name: shop, dialect: postgresql,", "shop", "postgresql"),
    ],
)
def test_a_definition_with_no_file_takes_the_one_beside_it(load, keys, name, dialect):
    database = load(f"database: {{{keys} knowledge: {{name: A, definition: B}}}}\n{TASK}").databases[name]
    assert (database.dialect, bool(database.file)) == (dialect, dialect == "sqlite")
