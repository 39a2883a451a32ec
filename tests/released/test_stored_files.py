"""What release 0.1.0 stored still opens, and means the same."""

import hashlib
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.released.stored import (
    PLAYS,
    UNFINISHED,
    assert_holds,
    calls_of,
    outcome_of,
    read_json,
    scripted_model,
)
from tests.support.model_server import Fault

pytestmark = pytest.mark.usefixtures("stored")

RUNS = ("finished", "regraded", "guard", "shard-1", "shard-2", "mini", "lite")


@pytest.fixture
def birdi(run_birdi):
    """Runs a command that must succeed, and returns what it printed."""

    def run(*words):
        result = run_birdi(*words)
        assert result.code == 0, result.out + result.err
        return result.out

    return run


@pytest.fixture
def play(run_pytest, model_server):
    def run(name, *more, **keywords):
        model_server.script = scripted_model(PLAYS[name])
        return run_pytest(*PLAYS[name], *model_server.options(), *more, **keywords)

    return run


def expected(name):
    return read_json(f"expected/{name}.json")


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def cases_in(path):
    return [
        {
            "name": (case.get("classname"), case.get("name")),
            "outcome": [child.tag for child in case if child.tag in ("failure", "error", "skipped")],
            "properties": {each.get("name"): each.get("value") for each in case.iter("property")},
        }
        for case in ElementTree.parse(path).iter("testcase")
    ]


@pytest.mark.parametrize("name", [*RUNS, *(f"unfinished-{name}" for name in UNFINISHED)])
def test_a_run_reports_in_every_format_with_the_released_keys_and_values(birdi, name):
    folder = Path("runs", name)
    released = read_json(folder / "report.json")
    (folder / "report.json").unlink()

    birdi("report", folder, "--json=r.json", "--html=r.html", "--markdown=r.md", "--junit=r.xml")

    assert_holds(released, read_json("r.json"))
    assert len(cases_in("r.xml")) == released["summary"]["planned"]
    score = released["summary"]["amb" if released["run"]["kind"] == "guard" else "reward"]
    for text in (birdi("report", folder), Path("r.md").read_text("utf-8"), Path("r.html").read_text("utf-8")):
        assert f"{score:.2f}" in text


def test_a_run_gives_the_released_junit_cases(birdi):
    birdi("report", "runs/finished", "--junit=r.xml")
    assert_holds(cases_in("expected/finished.xml"), cases_in("r.xml"))


def test_the_private_folder_still_gives_the_gold(birdi):
    birdi("report", "runs/finished", "--junit=hidden.xml")
    birdi("report", "runs/finished", "--junit=shown.xml", "--show-gold")
    gold = "SELECT count(*) FROM orders"
    assert gold in Path("shown.xml").read_text("utf-8")
    assert gold not in Path("hidden.xml").read_text("utf-8")


@pytest.mark.parametrize("form", ["leaderboard", "adk"])
def test_a_run_exports_as_it_did(birdi, form):
    birdi("export", "runs/finished", f"--format={form}", "--out=exported.json")
    read = read_json if form == "adk" else read_json_lines
    released, current = read(f"expected/export-{form}.json"), read("exported.json")
    if form == "leaderboard":
        # The release dropped the last verdict, which now ends the flow as an entry with no action.
        for before, now in zip(released, current, strict=True):
            if before["prompt_flow"][-1]["action"]:
                last = now["prompt_flow"].pop()
                assert last["prompt"] and not last["action"]
    assert_holds(released, current)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes_and_repeats_no_journalled_call(play, model_server, name):
    released = expected(f"resumed-{name}")

    run = play(name, "--birdi-resume", run_dir=f"runs/unfinished-{name}")

    assert calls_of(model_server.requests) == released["calls"], run.output
    assert_holds(released["report"], run.report)


@pytest.mark.parametrize(("name", "folder"), [("tools-a", "runs/finished"), ("guard", "runs/guard")])
def test_a_finished_run_resumes_with_nothing_to_play(play, model_server, name, folder):
    released = read_json(f"{folder}/report.json")
    Path(folder, "report.json").unlink()

    run = play(name, "--birdi-resume", run_dir=folder)

    assert_holds(outcome_of(released), run.report)
    assert not model_server.requests


def test_a_run_regrades_as_it_did(birdi):
    birdi("regrade", "runs/finished", "--json=changes.json", "--out=regraded")
    birdi("report", "regraded", "--json=r.json")

    assert_holds(expected("regrade"), read_json("changes.json"))
    assert_holds(outcome_of(read_json("runs/regraded/report.json")), read_json("r.json"))


def test_shards_merge(birdi):
    birdi("merge", "runs/shard-1", "runs/shard-2", "--out=merged", "--fail-under=0")
    assert_holds(expected("merged"), read_json("merged/report.json"))


def test_a_released_shard_merges_with_one_played_now(birdi, play):
    new = play("tools-c", "--birdi-shard=2/2")
    birdi("merge", "runs/shard-1", new.run_dir, "--out=merged", "--fail-under=0")
    assert_holds(expected("merged"), read_json("merged/report.json"))


def test_a_lone_shard_merges_into_an_incomplete_run_that_fails_a_gate(run_birdi):
    result = run_birdi("merge", "runs/shard-1", "--out=merged", "--fail-under=0")

    summary = read_json("merged/report.json")["summary"]
    assert (result.code, summary["complete"], summary["planned"], summary["not_played"]) == (1, False, 4, 2)


@pytest.mark.parametrize("name", PLAYS)
def test_the_cache_answers_every_call(run_pytest, model_server, name):
    """An entry is found by a hash of its request, so any change in what a model is sent is a miss."""
    model_server.script = lambda request: Fault(401)

    run = run_pytest(*PLAYS[name], *model_server.options(), "--birdi-cache=cache")

    if model_server.requests:
        missed = model_server.requests[0]
        pytest.fail(f"The released cache has no reply to this request:\n{missed.text}\nTools: {missed.tools}")
    assert_holds(expected(f"replayed-{name}"), run.report)


def test_the_sqlite_set_up_runs(run_pytest):
    shutil.rmtree("sets")
    run = run_pytest("--birdi-set=mini", "--birdi-agent=oracle")
    assert_holds(outcome_of(read_json("runs/mini/report.json")), run.report)


def test_the_guard_set_up_runs(run_pytest, model_server):
    shutil.rmtree("sets")
    model_server.script = scripted_model(())
    run = run_pytest("--birdi-set=guard", *model_server.options())
    assert_holds({"complete": True, "planned": 4, "amb": 100, "loc": 100, "una": 100}, run.summary)


@pytest.mark.postgres
def test_the_postgres_set_up_runs_and_is_cached_in_the_released_form(run_pytest):
    """A cached cluster is large and fits only the server that built it, so only its index is held."""
    shutil.rmtree("sets")
    run = run_pytest("--birdi-set=lite", "--birdi-agent=oracle")
    assert_holds(outcome_of(read_json("runs/lite/report.json")), run.report)

    (path,) = Path("home/postgres").glob("v1-*/index.json")
    released, index = expected("database-cache"), read_json(path)
    assert index.keys() == released.keys()
    assert index["databases"].keys() == released["databases"].keys()
    for part in (index["rest"], *index["databases"].values()):
        assert part.keys() == released["rest"].keys()
        assert part["signature"] == released_signature(path.parent / part["folder"])


def released_signature(folder):
    """A part whose signature is computed in another way counts as damaged, and is loaded again."""
    listing = sorted(
        (path.name, released_signature(path) if path.is_dir() else str(path.stat().st_size))
        for path in folder.iterdir()
    )
    return hashlib.sha256(repr(listing).encode()).hexdigest()
