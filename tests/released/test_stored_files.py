"""What each release stored still opens, and means the same."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_birdinteract import Benchmark
from tests.released.database_cache import lay_out_cache
from tests.released.stored import (
    LATER_PLAYS,
    LUCKY,
    PLAYS,
    RELEASES,
    UNFINISHED,
    assert_holds,
    calls_of,
    outcome_of,
    read_json,
    scripted_model,
)
from tests.support.model_server import Fault

pytestmark = pytest.mark.usefixtures("stored")

in_each_release = pytest.mark.parametrize("release", RELEASES)
in_later_releases = pytest.mark.parametrize("release", list(RELEASES)[1:])


def for_each_name(in_first, in_later):
    cases = [(each, name) for each in RELEASES for name in (in_first if each == "v1" else in_later)]
    return pytest.mark.parametrize(("release", "name"), cases)


REPORTED_RUNS = [
    (release, report.parent.name)
    for release, folder in RELEASES.items()
    for report in sorted(folder.glob("runs/*/report.json"))
]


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


@pytest.mark.parametrize(("release", "name"), REPORTED_RUNS)
def test_a_run_reports_in_every_format_with_the_released_keys_and_values(birdi, name):
    folder = Path("runs", name)
    released = read_json(folder / "report.json")
    (folder / "report.json").unlink()

    birdi("report", folder, "--json=r.json", "--html=r.html", "--markdown=r.md", "--junit=r.xml")

    for task in (task for task in released["tasks"] if task["status"] == "error"):
        # The releases showed a phase's reward, though an ERROR is paid nothing.
        task["phases"] = [phase | {"reward": 0.0} for phase in task.get("phases", ())]
    assert_holds(released, read_json("r.json"))
    assert len(cases_in("r.xml")) == released["summary"]["planned"]
    score = released["summary"]["amb" if released["run"]["kind"] == "guard" else "reward"]
    for text in (birdi("report", folder), Path("r.md").read_text("utf-8"), Path("r.html").read_text("utf-8")):
        assert f"{score:.2f}" in text


@in_each_release
def test_a_run_gives_the_released_junit_cases(birdi):
    birdi("report", "runs/finished", "--junit=r.xml")
    assert_holds(cases_in("expected/finished.xml"), cases_in("r.xml"))


@in_each_release
def test_the_private_folder_still_gives_the_gold(birdi):
    birdi("report", "runs/finished", "--junit=hidden.xml")
    birdi("report", "runs/finished", "--junit=shown.xml", "--show-gold")
    gold = "SELECT count(*) FROM orders"
    assert gold in Path("shown.xml").read_text("utf-8")
    assert gold not in Path("hidden.xml").read_text("utf-8")


@pytest.mark.parametrize("form", ["leaderboard", "adk"])
@in_each_release
def test_a_run_exports_as_it_did(birdi, form, release):
    shown = [] if release == "v1" else ["--show-gold"]
    birdi("export", "runs/finished", f"--format={form}", "--out=exported.json", *shown)
    read = read_json if form == "adk" else read_json_lines
    released, current = read(f"expected/export-{form}.json"), read("exported.json")
    if (release, form) == ("v1", "leaderboard"):
        # The release dropped the last verdict, which now ends the flow as an entry with no action.
        for before, now in zip(released, current, strict=True):
            if before["prompt_flow"][-1]["action"]:
                last = now["prompt_flow"].pop()
                assert last["prompt"] and not last["action"]
    assert_holds(released, current)


@for_each_name(UNFINISHED, LATER_PLAYS)
def test_an_unfinished_run_resumes_and_repeats_no_journalled_call(play, model_server, name):
    released = expected(f"resumed-{name}")

    run = play(name, "--birdi-resume", run_dir=f"runs/unfinished-{name}")

    assert calls_of(model_server.requests) == released["calls"], run.output
    assert_holds(released["report"], run.report)


@pytest.mark.parametrize(("name", "folder"), [("tools-a", "runs/finished"), ("guard", "runs/guard")])
@in_each_release
def test_a_finished_run_resumes_with_nothing_to_play(play, model_server, name, folder):
    released = read_json(f"{folder}/report.json")
    Path(folder, "report.json").unlink()

    run = play(name, "--birdi-resume", run_dir=folder)

    assert_holds(outcome_of(released), run.report)
    assert not model_server.requests


@in_each_release
def test_a_run_regrades_as_it_did(birdi):
    birdi("regrade", "runs/finished", "--json=changes.json", "--out=regraded")
    birdi("report", "regraded", "--json=r.json")

    assert_holds(expected("regrade"), read_json("changes.json"))
    assert_holds(outcome_of(read_json("runs/regraded/report.json")), read_json("r.json"))


@in_later_releases
@pytest.mark.parametrize("name", ["finished", *(f"lucky-{name}" for name in LUCKY)])
def test_a_run_rechecks_as_it_did(birdi, name):
    file = Path("runs", name, "recheck.json")
    released = read_json(file)
    file.unlink()

    birdi("recheck", file.parent)

    for each in released["submissions"]:
        del each["sentence"]
        if each["item"] == "other_order":
            # The releases did not look at the order of a sorted gold.
            each.update(finding="accepted_but_differs", kind="order_differs")
    assert_holds(released, read_json(file))


@in_later_releases
@pytest.mark.parametrize("name", LUCKY)
def test_a_regrade_keeps_the_rules_that_a_run_was_played_under(birdi, name):
    birdi("regrade", f"runs/lucky-{name}", "--json=changes.json")
    assert_holds(expected(f"regrade-{name}"), read_json("changes.json"))


@in_later_releases
@pytest.mark.parametrize("name", LUCKY)
def test_a_resumed_run_keeps_the_rules_that_it_began_under(run_pytest, name):
    run = run_pytest(*LUCKY[name], "--birdi-resume", run_dir=f"runs/unplayed-{name}")
    assert_holds(expected(f"lucky-{name}"), run.report)


@in_later_releases
@pytest.mark.parametrize("name", LUCKY)
def test_a_baseline_under_older_rules_is_named_until_it_is_regraded(run_pytest, run_birdi, birdi, name):
    old = f"runs/lucky-{name}"
    run = run_pytest(*LUCKY[name], f"--birdi-against={old}")
    said = " ".join(run.output.split())
    assert "so one answer can pass in one and fail in the other" in said
    assert "--grading strict --out NEW" in said
    assert run.summary["reward"] == 0
    assert "grading" in run_birdi("merge", f"runs/unplayed-{name}", run.run_dir, "--out=merged").err

    birdi("regrade", old, "--grading=strict", "--out=renewed")

    renewed = read_json("renewed/report.json")["tasks"]
    assert [task["id"] for task in renewed if task["reward"]] == ["idle_question"]
    assert "the runs differ" not in birdi("compare", "renewed", run.run_dir)


@in_later_releases
def test_a_run_that_was_killed_while_it_grew_regrades(birdi):
    assert read_json("runs/growing/run.json")["format_version"] == 2

    birdi("regrade", "runs/growing", "--json=changes.json", "--out=regraded")

    assert_holds(expected("regrade-growing"), read_json("changes.json"))
    played, regraded = (read_json(f"{run}/report.json")["summary"] for run in ("runs/growing", "regraded"))
    assert (regraded["planned"], regraded["not_played"], regraded["reward"]) == (4, 1, played["reward"])


@in_each_release
def test_shards_merge(birdi):
    birdi("merge", "runs/shard-1", "runs/shard-2", "--out=merged", "--fail-under=0")
    assert_holds(expected("merged"), read_json("merged/report.json"))


@in_each_release
def test_a_released_shard_merges_with_one_played_now(birdi, play):
    new = play("tools-c", "--birdi-shard=2/2", "--birdi-grading=official")
    birdi("merge", "runs/shard-1", new.run_dir, "--out=merged", "--fail-under=0")
    assert_holds(expected("merged"), read_json("merged/report.json"))


def test_a_lone_shard_merges_into_an_incomplete_run_that_fails_a_gate(run_birdi):
    result = run_birdi("merge", "runs/shard-1", "--out=merged", "--fail-under=0")

    summary = read_json("merged/report.json")["summary"]
    assert (result.code, summary["complete"], summary["planned"], summary["not_played"]) == (1, False, 4, 2)


def _official(name):
    """The releases graded the shop officially by default."""
    return [] if name == "guard" else ["--birdi-grading=official"]


@for_each_name(PLAYS, LATER_PLAYS)
def test_the_cache_answers_every_call(run_pytest, model_server, name):
    """An entry is found by a hash of its request, so any change in what a model is sent is a miss."""
    model_server.script = lambda request: Fault(401)

    run = run_pytest(*PLAYS[name], *model_server.options(), "--birdi-cache=cache", *_official(name))

    if model_server.requests:
        missed = model_server.requests[0]
        pytest.fail(f"The released cache has no reply to this request:\n{missed.text}\nTools: {missed.tools}")
    assert_holds(expected(f"replayed-{name}"), run.report)


@in_each_release
def test_the_sqlite_set_up_runs(run_pytest):
    shutil.rmtree("sets")
    run = run_pytest("--birdi-set=mini", "--birdi-agent=oracle")
    assert_holds(outcome_of(read_json("runs/mini/report.json")), run.report)


@in_each_release
def test_the_guard_set_up_runs(run_pytest, model_server):
    shutil.rmtree("sets")
    model_server.script = scripted_model(())
    run = run_pytest("--birdi-set=guard", *model_server.options())
    assert_holds({"complete": True, "planned": 4, "amb": 100, "loc": 100, "una": 100}, run.summary)


@pytest.mark.postgres
@in_each_release
def test_the_postgres_set_up_runs_from_the_released_database_cache(recwarn):
    shutil.rmtree("sets")
    (dump,) = Path("home/sets/lite").glob("dumps-*/*/*.sql")
    only_in_the_cache = "INSERT INTO customers VALUES ('From the cache', 'NO');"
    index = lay_out_cache(
        Path("home"), expected("database-cache"), dump.read_text("utf-8") + only_in_the_cache
    )
    before = index.read_bytes()

    with Benchmark("lite", mode="a", agent="oracle", run_dir="run") as bench:
        assert bench.play("best_customers").reward == 1
        with bench.episode("best_customers") as episode:
            rows = episode.execute_sql("SELECT name FROM customers")

    released, current = (read_json(f"{run}/report.json")["run"] for run in ("runs/lite", "run"))
    assert current["hashes"] == released["hashes"]
    assert not [warning for warning in recwarn if "lacks" in str(warning.message)]
    assert "From the cache" in rows
    assert list(Path("home/postgres").glob("*/index.json")) == [index] and index.read_bytes() == before
