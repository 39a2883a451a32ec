import json
import shutil

import pytest

from pytest_birdinteract.runs.store.log import read_run
from tests.grading.depot import write_set

# Each is an answer to `SELECT 30`.
RIGHT, WRONG = "SELECT 30", "SELECT 0"
ONLY_CORRECTED, ONLY_OFFICIAL = "SELECT ROUND(1 + 2) * 10", "SELECT ROUND(10 + 2) * 10"
MAKES_A_TABLE = "CREATE TABLE made AS SELECT 30 AS a; SELECT a FROM made"

# What the agent submits, its official reward, and its corrected one.
PLAYS = {
    "same": ([WRONG, RIGHT, RIGHT], 0.8, 0.8),
    "earlier_attempt": ([ONLY_CORRECTED, RIGHT, WRONG, ONLY_CORRECTED], 0.5, 0.9),
    "accepted_now_fails": ([ONLY_OFFICIAL, RIGHT], 1.0, 0.0),
    "only_now_passes": ([WRONG, ONLY_CORRECTED], 0.0, 0.5),
    "other_state": ([MAKES_A_TABLE, RIGHT, "SELECT a FROM made", WRONG], 0.5, 1.0),
    "gave_up": ([], 0.0, 0.0),
}


@pytest.fixture
def play(run_pytest, pytester):
    def run(*options, names=PLAYS, dialect="sqlite"):
        task = {
            "gold": "SELECT 30 AS secret",
            "follow_up": {"request": "Again.", "gold": "SELECT 30 AS secret"},
        }
        folder = write_set(pytester.path / "set", dialect, dict.fromkeys(names, task))
        script = f"def play(i):\n    for sql in {PLAYS}[i.instance_id][0]:\n        i.submit_sql(sql)"
        pytester.makepyfile(scripted=script)
        return run_pytest(f"--birdi-set={folder}", "--birdi-agent=scripted:play", *options)

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewards(folder):
    return {name: record.reward for name, record in read_run(folder).records.items()}


def test_it_regrades_retries_and_follow_ups(play, run_birdi, tmp_path):
    run = play().run_dir
    assert rewards(run) == {name: case[1] for name, case in PLAYS.items()}
    before, out, file = contents(run), tmp_path / "out", tmp_path / "changes.json"

    result = run_birdi("regrade", run, "--grading", "corrected", "--out", out, "--json", file)

    assert result.code == 0, result.err
    assert contents(run) == before
    assert rewards(out) == {name: case[2] for name, case in PLAYS.items()}
    assert next(line for line in result.out.splitlines() if line.startswith("Reward")).split()[1:] == [
        "46.67",
        "53.33",
    ]
    assert "lower bound" in result.out
    assert "accepted_now_fails, phase 1, attempt 1: passed -> failed (round)" in result.out
    summary = json.loads(file.read_text("utf-8"))
    assert {(c["item"], c["phase"], c["attempt"], c["passed"]) for c in summary["changes"]} == {
        *[("earlier_attempt", 1, 1, True), ("earlier_attempt", 2, 2, True)],
        *[("accepted_now_fails", 1, 1, False), ("accepted_now_fails", 2, 1, False)],
        *[("only_now_passes", 1, 2, True), ("other_state", 1, 1, True), ("other_state", 2, 1, True)],
    }
    assert summary["unplayed_follow_ups"] == ["only_now_passes"]
    report = json.loads((out / "report.json").read_text("utf-8"))
    assert (report["run"]["grading"], report["run"]["regraded_from"]) == (
        "corrected",
        read_run(run).manifest.id,
    )
    assert report["summary"]["reward"] == summary["regraded"]["reward"]
    assert not any(
        b"secret" in text for path, text in contents(out).items() if "private" not in path.parts[-2:]
    )


def test_a_interact_pays_the_same_for_any_attempt(play, run_birdi, tmp_path):
    run = play("--birdi-mode=a", names=["only_now_passes"]).run_dir
    run_birdi("regrade", run, "--out", tmp_path / "out")
    assert rewards(tmp_path / "out") == {"only_now_passes": 0.7}


def test_it_refuses_verdicts_that_it_cannot_reproduce(play, run_birdi, tmp_path):
    log = play(names=["same"]).run_dir / "episodes.jsonl"
    shutil.rmtree(log.with_name("private"))
    log.write_text(log.read_text("utf-8").replace(RIGHT, "SELECT 31"), "utf-8")
    result = run_birdi("regrade", log.parent, "--out", tmp_path / "out")
    assert (result.code, result.out, (tmp_path / "out").exists()) == (2, "", False)
    assert "same, phase 1, attempt 2: passed then, and fails now" in result.err


@pytest.mark.parametrize(
    ("file", "old", "new"), [("tasks.yaml", "secret", "other"), ("depot.sql", "elm", "oak")]
)
def test_it_follows_a_moved_set_and_refuses_a_changed_one(play, run_birdi, pytester, file, old, new):
    run = play(names=["same"]).run_dir
    moved = (pytester.path / "set").rename(pytester.path / "moved")
    assert "--set" in run_birdi("regrade", run).err
    assert run_birdi("regrade", run, "--set", moved).code == 0
    (moved / file).write_text((moved / file).read_text("utf-8").replace(old, new), "utf-8")
    result = run_birdi("regrade", run, "--set", moved)
    assert result.code == 2
    assert "hash" in result.err


def test_an_oracle_run_needs_its_private_folder_and_keeps_its_clock(run_pytest, run_birdi, tmp_path):
    folder = write_set(tmp_path / "set", "sqlite", {"old": {"gold": "SELECT 1 WHERE date('now') < '2001'"}})
    run = run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle", "--birdi-clock=2000-02-19").run_dir
    assert run_birdi("regrade", run, "--out", tmp_path / "out").code == 0
    assert rewards(tmp_path / "out") == {"old": 1.0}
    assert "2001" not in str(read_run(tmp_path / "out").records["old"].phases)
    shutil.rmtree(run / "private")
    assert "private/" in run_birdi("regrade", run).err


def test_phase_two_is_shown_only_where_a_task_has_one(play, run_pytest, run_birdi, tmp_path):
    assert "Phase 2" in run_birdi("regrade", play(names=["same"]).run_dir).out
    folder = write_set(tmp_path / "single", "sqlite", {"one": {"gold": RIGHT}})
    table = run_birdi("regrade", run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle").run_dir).out
    assert ("Phase 1" in table, "Phase 2" in table) == (True, False)


def test_it_writes_nothing_into_the_run(play, run_birdi):
    run = play(names=["same"]).run_dir
    for option, name in [("--out", "again"), ("--json", "report.json")]:
        assert "inside the run" in run_birdi("regrade", run, option, run / name).err


@pytest.mark.postgres
def test_it_asks_for_the_password_that_the_run_did_not_keep(play, run_birdi, existing_server):
    run = play(f"--birdi-db={existing_server.url}", names=["only_now_passes"], dialect="postgresql").run_dir
    assert "--db" in run_birdi("regrade", run).err
    result = run_birdi("regrade", run, "--db", existing_server.url)
    assert "failed -> passed" in result.out
    assert "s3cret" not in result.out + result.err
