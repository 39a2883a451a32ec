import json
import shutil

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.sets.guard.questions import is_guard_set, load_guard_set
from pytest_birdinteract.sets.loading import bundled_folder
from pytest_birdinteract.sets.set_up import SetUp, store_folder, write_set_up

ROW = {
    "instance_id": "roastery_1",
    "selected_database": "roastery",
    "question_id": "question_1",
    "question_type": "normal",
    "clarification_question": "Who is best?",
}
KEY = {name: ROW[name] for name in ("instance_id", "question_id", "question_type")}


def write(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def load(path, tasks="demo", responses=None):
    return load_guard_set(Settings(str(path), guard_tasks=tasks, guard_responses=responses))


def test_questions_are_told_from_tasks(tmp_path):
    own = write(tmp_path / "mine.jsonl", ROW)
    assert all(map(is_guard_set, ["guard", "demo-guard", str(own), str(tmp_path)]))
    write(tmp_path / "bird_interact_data.jsonl", {"instance_id": "shop_1"})
    others = ["lite", "demo", "absent", "\0", tmp_path, bundled_folder(), bundled_folder() / "demo"]
    assert not any(is_guard_set(str(other)) for other in others)


def test_both_row_forms_give_the_same_questions(tmp_path):
    concise = ROW | {"question_type": "Concise", "question_id": 1, "clarification_question": "Best?"}
    flat = write(tmp_path / "flat/data_unlabeled.jsonl", ROW, concise)
    nested = {"instance_id": "roastery_1", "question_1": {"normal": "Who is best?", "concise": "Best?"}}
    for path in (flat.parent, write(tmp_path / "nested/data_unlabeled.jsonl", nested)):
        assert [(each.id, each.dimension, each.style, each.text) for each in load(path).questions] == [
            ("roastery_1-loc-q1-normal", "loc", "normal", "Who is best?"),
            ("roastery_1-loc-q1-concise", "loc", "concise", "Best?"),
        ]


def test_an_id_that_is_not_found_is_tried_without_its_m(tmp_path):
    rows = (ROW | {"instance_id": name} for name in ("roastery_M_1", "roastery_M_7"))
    questions = load(write(tmp_path / "data_labeled.jsonl", *rows)).questions
    assert [(question.id, question.instance_id) for question in questions] == [
        ("roastery_M_1-amb-q1-normal", "roastery_M_1"),
        ("roastery_M_7-amb-q1-normal", "roastery_7"),
    ]


def test_a_rows_task_fields_replace_the_sets_for_that_row_alone(tmp_path):
    labels = {"critical_ambiguity": [{"term": "top"}]}
    carrying = ROW | {
        "question_id": 2,
        "amb_user_query": "Top?",
        "sol_sql": [],
        "user_query_ambiguity": labels,
    }
    guard = load(write(tmp_path / "data_labeled.jsonl", ROW, carrying))
    shared = next(task for task in guard.task_set.tasks if task.instance_id == "roastery_1")
    plain, own = (question.own_task for question in guard.questions)
    assert plain is None
    assert (own.phases[0].request, own.phases[0].gold) == ("Top?", shared.phases[0].gold)
    assert [label.term for label in own.ambiguities] == ["top", "Booked Order"]
    assert own.labels["user_query_ambiguity"]["critical_ambiguity"] == [{"term": "top"}]
    assert own.labels["knowledge_ambiguity"] == shared.labels["knowledge_ambiguity"]


def test_rows_that_carry_their_tasks_need_no_task_set(tmp_path):
    path = write(tmp_path / "data_labeled.jsonl", ROW | {"amb_user_query": "Top?", "sol_sql": "SELECT 1"})
    task_set = load(path, tasks=None).task_set
    assert [task.phases[0].gold for task in task_set.tasks] == [("SELECT 1",)]
    assert "no schema for roastery" in task_set.warnings[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "roastery_1-amb-q1-normal is repeated from"),
        ({"instance_id": "roastery_99"}, "is not a task of demo"),
        ({"instance_id": "bikeshare_1"}, "selected_database: is 'roastery'"),
        ({"question_type": "terse"}, "must be one of normal, concise, verbose"),
        ({"question_id": None}, "question_id: is missing"),
        ({"question_id": 2, "clarification_question": " "}, "clarification_question: is missing"),
        ({"dimension": "other"}, "must be amb, loc or una"),
        ({"clarification_question": None, "question_2": {}}, "question_2: has no question"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    with pytest.raises(UsageError, match=r"data_labeled\.jsonl:2") as refusal:
        load(write(tmp_path / "data_labeled.jsonl", ROW, ROW | change))
    assert message in str(refusal.value)


def test_what_cannot_be_known_is_asked_for(tmp_path):
    with pytest.raises(UsageError, match="--birdi-guard-tasks"):
        load(write(tmp_path / "data_labeled.jsonl", ROW), tasks=None)
    with pytest.raises(UsageError, match="give each row a dimension"):
        load(write(tmp_path / "mine.jsonl", ROW))
    with pytest.raises(UsageError, match="holds no questions"):
        load(write(tmp_path / "data_labeled.jsonl"))


def test_questions_in_a_file_that_is_not_read_are_warned_of(tmp_path):
    write(tmp_path / "data_labeled.jsonl", ROW)
    write(tmp_path / "more.jsonl", ROW | {"question_id": 2})
    (warning,) = load(tmp_path).task_set.warnings
    assert "more.jsonl" in warning


@pytest.mark.parametrize("per_file", [700, 699])
def test_only_the_whole_release_is_official(tmp_path, monkeypatch, pytestconfig, per_file):
    monkeypatch.setenv("BIRDI_HOME", str(tmp_path))
    shutil.copytree(pytestconfig.rootpath / "tests/data/conformance", store_folder("lite") / "data")
    store_folder("guard").mkdir()
    for name in ("labeled", "unlabeled", "unanswerable"):
        about = {"instance_id": "depot_1", "selected_database": "depot"}
        rows = (ROW | about | {"question_id": number} for number in range(per_file))
        write(store_folder("guard") / f"data/data_{name}.jsonl", *rows)
    for name in ("lite", "guard"):
        write_set_up(name, SetUp("data", "a test"))
    guard = load_guard_set(Settings("guard"))
    assert (len(guard.questions), guard.official) == (3 * per_file, per_file == 700)
    assert ("2,097 questions" in " ".join(guard.task_set.warnings)) == (per_file == 699)


@pytest.fixture
def one_key_twice(tmp_path):
    write(tmp_path / "set/data_labeled.jsonl", ROW)
    write(tmp_path / "set/data_unanswerable.jsonl", ROW | {"clarification_question": "Which table?"})
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("saved.jsonl", {"dimension": "UNA"}),
        ("saved.jsonl", {"clarification_question": "Which\xa0 table\uff1f"}),
        ("saved_unanswerable.jsonl", {}),
    ],
)
def test_a_saved_response_finds_its_dimension(one_key_twice, tmp_path, name, fields):
    saved = write(
        tmp_path / name, KEY | fields | {"response": "No."}, KEY | {"question_id": 9, "reply": "Hi."}
    )
    guard = load(one_key_twice, responses=saved)
    assert [question.saved_response for question in guard.questions] == ["", "No."]
    assert f"left out: {name}:2" in guard.task_set.warnings[0]
    assert guard.fingerprint != load(one_key_twice).fingerprint


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([KEY | {"response": "No."}], "could be to roastery_1-amb-q1-normal or roastery_1-una-q1-normal"),
        ([ROW | {"response": "No."}, ROW | {"response": "Yes."}], "a second, different response"),
        ([ROW], "response: is missing"),
        ([ROW | {"clarification_question": "Another?", "response": "No."}], "No response in"),
    ],
)
def test_a_saved_response_is_never_matched_by_guessing(one_key_twice, tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        load(one_key_twice, responses=write(tmp_path / "saved.jsonl", *rows))
