"""Files as people save them give the same set as clean ones, and ambiguous ones are refused."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.sets.files import read_text
from pytest_birdinteract.sets.loading import load_task_set
from pytest_birdinteract.sets.predictions import load_predictions
from tests.support.environment import PROJECT
from tests.support.made_sets import (
    gold_record,
    read_records,
    task_record,
    write_records,
    write_set,
    write_sqlite,
)

ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "utf-16-le without a mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "no final line break": lambda text: text.rstrip("\n").encode(),
}
LAYOUTS = {
    "array": lambda records: json.dumps(records),
    "indented array": lambda records: json.dumps(records, indent=2),
    "indented objects": lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
    "blank lines between": lambda records: "\n \t\n".join(map(json.dumps, records)),
    "joined with cat": lambda records: "".join(f"\ufeff{json.dumps(record)}\n" for record in records),
    "another order": lambda records: "\n".join(map(json.dumps, reversed(records))),
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my données"
    write_set(folder, [task_record(1, amb_user_query="Café\u2028crème\x85."), task_record(2)])
    write_records(folder / "gold.jsonl", [gold_record(1), gold_record(2)])
    predictions = [{"instance_id": f"alien_{n}", "pred_sqls": [f"SELECT '\u2028{n}'"]} for n in (1, 2)]
    write_records(folder / "predictions.jsonl", predictions)
    return folder


def everything(folder):
    task_set = load_task_set(str(folder), folder / "gold.jsonl")
    return task_set.fingerprint, task_set.warnings, load_predictions(folder / "predictions.jsonl", task_set)


def resave(folder, pattern, save):
    for path in folder.rglob(pattern):
        path.write_bytes(save(path.read_text(encoding="utf-8")))


def test_unicode_line_separators_stay_inside_their_strings(folder):
    task_set = load_task_set(str(folder))
    assert task_set.name == "my_donnees"
    assert task_set.tasks[0].phases[0].request == "Café\u2028crème\x85."
    assert task_set.databases["alien"].knowledge[0].definition == "A\u2028B"


@pytest.mark.parametrize("form", ENCODINGS)
def test_official_files_in_any_encoding(folder, form):
    clean = everything(folder)
    resave(folder, "*.json*", ENCODINGS[form])
    resave(folder, "*.txt", ENCODINGS[form])
    assert everything(folder) == clean


@pytest.mark.parametrize("form", ENCODINGS)
def test_yaml_in_any_encoding(tmp_path, form):
    example = PROJECT / "examples" / "own-tasks"
    resave(shutil.copytree(example, tmp_path / "copy"), "*.yaml", ENCODINGS[form])
    assert load_task_set(str(tmp_path / "copy")).fingerprint == load_task_set(str(example)).fingerprint


@pytest.mark.parametrize("name", ["alien_schema.txt", "alien_column_meaning_base.json"])
def test_documentation_in_a_code_page_is_read_with_a_warning(folder, name):
    (folder / "alien" / name).write_text('{"alien|items|id": "Ilu klientów mieszka w Łodzi?"}', "cp1250")
    assert f"{name} was read as cp1250" in " ".join(load_task_set(str(folder)).warnings)


def test_a_file_in_a_code_page_is_read_with_a_warning(tmp_path):
    write_sqlite(tmp_path / "shop.sqlite")
    request = "Ilu klientów mieszka w Łodzi?"
    (tmp_path / "tasks.yaml").write_text(f"tasks:\n- request: {request}\n  gold: SELECT 1", "cp1250")
    task_set = load_task_set(str(tmp_path))
    assert task_set.tasks[0].phases[0].request == request
    assert "tasks.yaml was read as cp1250" in task_set.warnings[0]


@pytest.mark.parametrize(
    "text",
    ["x" * 300_000 + "é", "é\n" * 150_000 + "Ł", "1 +AGEAYg- 2", "~{<:Ky2;S{#,~}", "# coding: latin-1 é"],
    ids=len,
)
def test_valid_utf8_is_read_as_utf8(tmp_path, text):
    (tmp_path / "file").write_text(text, "utf-8")
    assert read_text(tmp_path / "file") == text


@pytest.mark.parametrize("form", LAYOUTS)
def test_records_in_any_layout(folder, form):
    clean = everything(folder)
    resave(
        folder, "*.jsonl", lambda text: LAYOUTS[form](list(map(json.loads, text.split("\n")[:-1]))).encode()
    )
    assert everything(folder) == clean


OPTIONAL = ("query", "category", "conditions", "follow_up", "preprocess_sql", "clean_up_sqls", "sol_sql")
OPTIONAL += ("test_cases", "user_query_ambiguity", "knowledge_ambiguity", "difficulty_tier")


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        ({}, dict.fromkeys(OPTIONAL)),
        ({}, {"follow_up": {}, "conditions": {}, "category": "", "query": "", "unknown": [1]}),
        ({}, {"follow_up": {"query": None, "sol_sql": []}}),
        ({}, {"conditions": {"decimal": [1, 2], "order": None}}),
        ({}, {"conditions": {"decimal": -1, "order": "false"}}),
        ({"conditions": {"decimal": 2, "order": True}}, {"conditions": {"decimal": 2.0, "order": "TRUE"}}),
        (
            {"knowledge_ambiguity": [{"deleted_knowledge": 0}]},
            {"knowledge_ambiguity": [{"deleted_knowledge": "0"}]},
        ),
        ({"category": "Management"}, {"category": " MANAGEMENT"}),
        ({"sol_sql": ["SELECT 1"], "test_cases": ["x"]}, {"sol_sql": "SELECT 1", "test_cases": "x"}),
        ({"sol_sql": ["SELECT 1"]}, {"sol_sql": ["", "SELECT 1", " \n", None]}),
        ({"clean_up_sqls": ["DROP TABLE t"]}, {"clean_up_sql": "DROP TABLE t", "clean_up_sqls": []}),
        ({"knowledge_ambiguity": [{"term": "t"}]}, {"knowledge_ambiguity": {"term": "t", "type": None}}),
    ],
)
def test_other_spellings_of_a_task(tmp_path, clean, saved):
    def load(fields):
        return load_task_set(str(write_records(tmp_path / "tasks.jsonl", [task_record(**fields)]))).tasks

    assert load(saved) == load(clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n\n{"a": "cut\n{"a": 3}\n', ":3: this is not valid JSON"),
        (b'{"a": [\n{"a": 2}\n', ":1: this is not valid JSON"),
        (b'{"a": 1}\n{"a": ', ":2: this is not valid JSON"),
        (b'[\n{"a": 1},\n{"a": 2}\n', ":4: the file ends before its closing ]"),
        (b'[\n {\n  "a": 1,\n  "b": oops\n }\n]', ":4: this is not valid JSON"),
        (b'[{"a": 1}]\n[{"a": 2}]', ":2: there is more after the closing ]"),
        (b'{"a": 1}\n"text"\n', ":2: a record must be a JSON object"),
        (b'{"a": 1, "a": 2}', ":1: the key 'a' is repeated"),
        (b'{"a": "caf\xc3\xa9"}\n{"a": "caf\xe9"}', ":2: the text is not valid UTF-8"),
        (b'{"a": ' + b"[" * 60 + b"]" * 60 + b"}", ":1: the value is nested more than 50 levels"),
        (b"[" * 100_000, ":1: the value is nested more than 50 levels"),
        (b'{"a": ' + b"9" * 5000 + b"}", ":1: this is not valid JSON (a number is too long)"),
        (b"version https://git-lfs.github.com/spec/v1\n", ": this is a Git LFS pointer"),
        (b"PK\x03\x04", ": this is a compressed file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_records_are_refused_with_file_and_line(tmp_path, content, message):
    path = tmp_path / "records.jsonl"
    path.write_bytes(content)
    with pytest.raises(UsageError) as refusal:
        read_records(path)
    assert f"{path}{message}" in str(refusal.value)


def test_an_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "huge.jsonl"
    path.touch()
    os.truncate(path, 2**30)
    with pytest.raises(UsageError, match="limit of 256 MB"):
        read_records(path)


@pytest.mark.parametrize(
    "name", ["mini_interact.jsonl", "gold.jsonl", "predictions.jsonl", "alien/alien_kb.jsonl"]
)
def test_a_repeated_id_names_both_lines(folder, name):
    records = [record for _, record in read_records(folder / name)]
    write_records(folder / name, [*records, records[0]])
    with pytest.raises(UsageError, match=rf"{name}:{len(records) + 1}: .* is repeated from line 1"):
        everything(folder)


def test_a_locale_that_is_not_utf8(folder):
    write_sqlite(folder / "é.sqlite")
    (folder / "own.yaml").write_text(
        "database: {file: é.sqlite}\ntasks: {request: é, gold: SELECT 1}", "utf-8"
    )
    script = (
        "import sys; from pytest_birdinteract.sets.loading import load_task_set\n"
        "for path in sys.argv[1:]: loaded = load_task_set(path); print(loaded.name, loaded.fingerprint)"
    )
    paths = [str(folder), str(folder / "own.yaml")]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", script, *paths], env=ascii_only, text=True)
    assert output.splitlines() == [f"{each.name} {each.fingerprint}" for each in map(load_task_set, paths)]
