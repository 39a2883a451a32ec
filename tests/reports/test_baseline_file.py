"""`birdi baseline`, and how the tasks of a YAML set are paired after an edit."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.records import Step, Usage
from tests.support.made_runs import NASTY, episode, episodes, question, write_run

A, B, C, D = ({"request": f"What is {n} in Łódź?", "gold": f"SELECT {n} AS gold_canary"} for n in range(1, 5))


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Plays a YAML set of these tasks, and answers all but the `wrong` ones with their gold."""
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.sqlite")) as database:
        database.executescript("CREATE TABLE o(id); INSERT INTO o VALUES (1)")

    def run(folder, *tasks, wrong=()):
        Path("tasks.yaml").write_text(yaml.safe_dump({"tasks": [dict(task) for task in tasks]}))
        answers = {task["request"]: "SELECT -1" if task in wrong else task["gold"] for task in tasks}
        with Benchmark("tasks.yaml", run_dir=folder) as benchmark:
            for number in range(1, len(tasks) + 1):
                benchmark.play(f"shop_{number}", lambda task: task.submit_sql(answers[task.request]))
        return folder

    return run


@pytest.fixture
def compare(run_birdi, tmp_path):
    def run(*runs):
        result = run_birdi(
            "compare", *runs, "--fail-on-lost", "--json", tmp_path / "c.json", "--html", tmp_path / "c.html"
        )
        result.text = " ".join(result.out.split())
        if result.code != 2:
            result.entry = json.loads((tmp_path / "c.json").read_text())["comparisons"][0]
        return result

    return run


@pytest.fixture
def baseline(run_birdi):
    def write(folder):
        file = Path(f"{folder}.jsonl")
        result = run_birdi("baseline", folder, "--out", file)
        assert result.code == 0, result.err
        return file

    return write


def test_one_changed_task_changes_one_line_and_no_line_has_gold(play, baseline):
    first = baseline(play("first", A, B, C)).read_text("utf-8")
    bent = {**B, "gold": "SELECT 7"}
    for name, tasks, wrong in (
        ("lost", (A, B, C), [B]),
        ("bent", (A, bent, C), []),
        ("more", (A, B, C, D), []),
    ):
        lines = baseline(play(name, *tasks, wrong=wrong)).read_text("utf-8").splitlines()
        assert len(set(lines) - set(first.splitlines())) == 1
    assert (first.count("\n"), "Łódź" in first, "gold_canary" in first) == (4, True, False)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("tasks", "wrong", "expected"),
    [
        ((B, C), [B], {"lost": ["shop_1"], "removed": ["shop_1 of the baseline"], "edited": {}}),
        ((D, A, B, C), [D, A], {"lost": [], "new_and_failing": ["shop_1"], "removed": []}),
        ((A, B, D), [A, D], {"lost": [], "new": ["shop_3"], "removed": ["shop_3 of the baseline"]}),
        ((A, {**B, "gold": "SELECT 7"}, C), [A], {"lost": [], "edited": {"shop_2": ["gold"]}}),
        ((A, {**B, "conditions": {"order": False}}, C), [A], {"edited": {"shop_2": ["gold"]}}),
        (({**B, "request": "Two?"}, C), [], {"won": [], "new": [], "edited": {"shop_1": ["request"]}}),
    ],
)
def test_tasks_pair_by_request_and_edits_are_named(play, baseline, compare, as_file, tasks, wrong, expected):
    old = play("old", A, B, C, wrong=[A])
    result = compare(baseline(old) if as_file else old, play("new", *tasks, wrong=wrong))
    assert (result.entry.items() >= expected.items(), result.code) == (True, bool(expected.get("lost")))
    for name, (part,) in expected.get("edited", {}).items():
        assert f"Unchanged: {len(tasks) - 1} " in result.text and f"Edited {part}: 1 ({name})" in result.text


def test_a_run_without_hashes_pairs_by_the_requests_in_its_records(play, compare):
    manifest = Path(play("old", A, B, C, wrong=[A]), "run.json")
    run = json.loads(manifest.read_text())
    for item in run["planned"]:
        del item["hashes"]
    manifest.write_text(json.dumps(run))
    result = compare("old", play("new", B, C, wrong=[B]), play("third", C, B))
    assert (result.entry["lost"], "2 shared tasks" in result.text) == (["shop_1"], True)


def test_a_file_explains_a_loss_and_notices_cost_and_other_rules(tmp_path, baseline, compare):
    asked = (Step(1, "ask_user", {"question": "Which?"}, terms=("last year", NASTY)),)
    old = episodes("+ +", "--", "+ +", steps=asked, usage={"agent": Usage(1, cost_usd=0.1)})
    new = episodes("+ --", "+ +", "-+ +", usage={"agent": Usage(1, cost_usd=0.2)})
    file = baseline(write_run(tmp_path / "old", old))
    result = compare(file, write_run(tmp_path / "new", new, settings={"grading": "corrected"}))
    assert [(loss["phase"], loss["sql_after"]) for loss in result.entry["losses"]] == [
        (2, "SELECT 21"),
        (1, "SELECT 10"),
    ]
    for said in (
        'No longer asked: about "last year"',
        "Cost rose: by 100%",
        "Asking fell",
        "differ in grading",
    ):
        assert said in result.text
    assert (result.code, list(result.entry["figures"]), len(result.entry["warnings"])) == (1, ["reward"], 1)
    assert all(line.isprintable() for line in file.read_text("utf-8").split("\n"))


def test_sweeps_and_guard_runs_have_files_too_and_two_files_compare(tmp_path, baseline, compare):
    def sweep(name, story):
        played = [episode("shop_1", each, item={"patience": p}) for p, each in ((0, story), (3, "+ +"))]
        return baseline(write_run(tmp_path / name, played, settings={"patience": (0, 3)}))

    old, new = (write_run(tmp_path / rating, [question(1, "amb", rating)]) for rating in "AC")
    assert compare(sweep("old", "+ +"), sweep("new", "--")).entry["lost"] == ["shop_1 at patience 0"]
    assert compare(baseline(old), new, old).entry["lost"] == ["amb-1-normal"]


def pretty(text):
    return "\n".join(json.dumps(json.loads(line), indent=2, sort_keys=True) for line in text.splitlines())


@pytest.mark.parametrize(
    ("save", "complaint"),
    [
        (lambda text: text.replace("\n", "\r\n\r\n").strip().encode("utf-8-sig"), None),
        (lambda text: text.encode("utf-16"), None),
        (lambda text: pretty(text).encode(), None),
        (lambda text: text[:-20].encode(), "line 3"),
        (lambda text: (text + text.splitlines()[1]).encode(), "line 4: 'shop_1' is there twice"),
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1).encode(), "line 2 starts a merge conflict"),
        (lambda text: text.replace("[1.0]", "[70]").encode(), "line 2: Expected `float` <= 1.0"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 9', 1).encode(), "Upgrade"),
        (lambda text: text.splitlines()[0].encode(), "it has no task"),
        (lambda text: b"", "does not start with a baseline's head"),
    ],
)
def test_a_saved_file_reads_the_same_or_is_refused(tmp_path, baseline, compare, save, complaint):
    file = baseline(write_run(tmp_path / "old", episodes("+ +", "+ +")))
    file.write_bytes(save(file.read_text("utf-8")))
    result = compare(file, write_run(tmp_path / "new", episodes("+ +", "--")))
    assert (result.code, (complaint or "baseline: shop_2.") in result.err) == (2 if complaint else 1, True)


def test_a_file_of_version_1_still_reads(tmp_path, compare):
    file = Path(__file__).parents[1] / "data/baseline-v1.jsonl"
    result = compare(file, write_run(tmp_path / "new", episodes("+ +", "--")))
    assert (result.entry["lost"], result.entry["warnings"]) == (["shop_2"], [])


def test_an_incomplete_run_or_a_shard_makes_no_baseline(tmp_path, run_birdi):
    gap = write_run(tmp_path / "gap", episodes("+ +", "error"))
    shard = write_run(tmp_path / "shard", episodes("+ +"), other_shards=(episode("shop_2", None)[0],))
    for folder, complaint in ((gap, "is incomplete"), (shard, "birdi merge")):
        result = run_birdi("baseline", folder, "--out", tmp_path / "b.jsonl")
        assert (result.code, complaint in result.err, (tmp_path / "b.jsonl").exists()) == (2, True, False)
