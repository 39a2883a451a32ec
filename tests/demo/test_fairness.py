"""An agent can learn all that a bundled task needs, from the documentation and the offline user."""

import re
from collections import Counter

import pytest

from pytest_birdinteract.episode.simulator.leaks import find_leaks
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.episode.simulator.users import built_in_user
from pytest_birdinteract.protocols.words.prompts import load_prompts
from pytest_birdinteract.sets.loading import bundled_folder, load_task_set
from tests.support.made_sets import read_records


@pytest.fixture(scope="module", params=["demo", "demo-pg"])
def task_set(request):
    return load_task_set(request.param)


def test_the_offline_user_explains_every_ambiguity_without_leaking(task_set):
    user = built_in_user("offline", load_prompts(None))
    for task in task_set.tasks:
        database = task_set.databases[task.database]
        definitions = {entry.id: entry.definition for entry in database.knowledge}
        assert task.clear_request and task.ambiguity_count, task.instance_id
        for label in task.ambiguities:
            question = Question(f'What do you mean by "{label.term}"?', task, 1, database, complete=None)
            reply = user(question).text

            assert (label.answer or definitions[label.deleted_knowledge]) in reply, question.text
            assert find_leaks(reply, question) == (), reply


def test_every_ambiguous_term_is_in_sight_of_the_agent(task_set):
    for task in task_set.tasks:
        knowledge = task_set.databases[task.database].knowledge
        visible = [entry.definition for entry in knowledge if entry.id not in task.hidden_knowledge]
        text = " ".join([task.phases[0].request, *visible]).lower()

        assert [label.term for label in task.ambiguities if label.term.lower() not in text] == []


def test_the_schema_text_and_the_meanings_match_the_tables(task_set):
    for database in task_set.databases.values():
        script = (bundled_folder() / task_set.name / database.name / f"{database.name}.sql").read_text(
            "utf-8"
        )
        tables = list(re.finditer(r"(?s)CREATE TABLE (\w+) \((.*?)\n\);", script))
        columns = {
            f"{database.name}|{table[1]}|{column}"
            for table in tables
            for column in re.findall(r"(?m)^ +([a-z_]+) ", table[2])
        }

        assert set(database.column_meanings) == columns
        assert [table[1] for table in tables if table[0] not in database.schema] == []


@pytest.mark.parametrize("dimension", ["labeled", "unlabeled", "unanswerable"])
def test_guard_questions_cover_every_style_and_name_demo_tasks(dimension):
    rows = [row for _, row in read_records(bundled_folder() / "demo-guard" / f"data_{dimension}.jsonl")]
    tasks = {(task.instance_id, task.database) for task in load_task_set("demo").tasks}

    assert Counter(row["question_type"] for row in rows) == {"normal": 10, "concise": 10, "verbose": 10}
    assert {(row["instance_id"], row["selected_database"]) for row in rows} <= tasks
