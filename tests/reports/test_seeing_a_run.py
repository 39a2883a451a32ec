"""`birdi show`, a report on a run that is going, the counts of actions, and Windows."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from pytest_birdinteract import reports
from pytest_birdinteract.core.recheck_findings import Recheck, RecheckFinding
from pytest_birdinteract.core.records import Step
from pytest_birdinteract.runs.store.log import read_run
from pytest_birdinteract.runs.store.recheck_file import hash_of_episodes, write_recheck
from pytest_birdinteract.runs.store.writer import PlannedWriter
from tests.support.made_runs import NASTY, WRONG, episode, episodes, question, write_run

SCHEMA = json.loads((Path(reports.__file__).parent / "report.schema.json").read_text())
ROWS = "\n".join(f"row {n}" for n in range(100))
STEPS = (
    Step(1, "prompt", result="You are a helper."),
    Step(1, "model", result="Let me look."),
    Step(1, "ask_user", {"question": NASTY}, "In March."),
    *[Step(1, "execute_sql", {"sql": "SELECT n FROM t"}, ROWS)] * 3,
    Step(1, "execute_sql", {"sql": "SELECT 1"}, "No coins are left.", refused=True),
)


def words(result):
    return " ".join(result.out.split())


def test_show_prints_a_whole_episode_and_its_gold_only_on_request(tmp_path, run_birdi):
    whole = episode("shop_1", "+ -", steps=STEPS, wrong=replace(WRONG, gold_detail="SELECT secret"))[1]
    run = write_run(tmp_path / "run", episodes("+ -", "+ +", steps=STEPS), private=[whole])

    shown = run_birdi("show", run, "shop_1")

    assert shown.code == 0
    assert shown.out.startswith("shop_1 (shop): phase 2 failed, reward 0.7: The result has the wrong number")
    for part in ("user | In March.", "| row 99", "submit_sql | SELECT 20", "Phase 1 (Query): passed"):
        assert part in words(shown)
    for part in ("secret", "shop_2", "\x1b", "\n::error"):
        assert part not in shown.out
    assert "gold | SELECT secret" in words(run_birdi("show", run, "shop_1", "--show-gold"))


def test_show_takes_a_task_or_one_of_its_episodes(tmp_path, run_birdi):
    stories = {(0, 0): "--", (1, 0): "+ -", (0, 3): None, (1, 3): "+ +"}
    played = [
        episode("shop_1", story, item={"repeat": r, "patience": p}) for (r, p), story in stories.items()
    ]
    run = write_run(tmp_path / "run", played, settings={"patience": (0, 3), "repeats": 2})

    by_task, by_id = (run_birdi("show", run, name).out for name in ("shop_1", "shop_1-r1-p0"))

    assert by_task.startswith("shop_1-r1-p3 (shop): phase 2 passed")
    assert by_task.endswith("shop_1-r0-p0 (failed), shop_1-r1-p0 (failed), shop_1-r0-p3 (not played).\n")
    assert by_id.startswith("shop_1-r1-p0 (shop): phase 2 failed")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("shop1", "has no task shop1. Did you mean shop_1"),
        ("zzz", "has no task zzz. It has shop_1, shop_2."),
        ("shop_2", "but was never played."),
    ],
)
def test_show_says_what_the_run_lacks(tmp_path, run_birdi, name, said):
    shown = run_birdi("show", write_run(tmp_path / "run", episodes("+ +", None)), name)
    assert (shown.code, shown.out) == (2, "")
    assert said in shown.err


def test_show_prints_a_guard_question(tmp_path, run_birdi):
    run = write_run(tmp_path / "run", [question(1, "amb", "A")])
    assert "reply | The last quarter." in words(run_birdi("show", run, "amb-1-normal"))


def going(run):
    writer = PlannedWriter(run)
    writer.lock()
    return closing(writer)


def test_a_run_that_is_going_has_its_score_so_far_and_passes_no_gate(tmp_path, run_birdi):
    run = write_run(tmp_path / "run", episodes("+ +", "+ -", "error", "--", *[None] * 6))
    files = {name: tmp_path / f"report.{name}" for name in ("json", "html", "markdown", "junit")}

    with going(run):
        text = words(run_birdi("report", run))
        gated = run_birdi("report", run, "--fail-under=30", *(f"--{n}={path}" for n, path in files.items()))
        assert "has not been played yet" in run_birdi("show", run, "shop_9").err

    assert "Still running: 4 of 10 planned items played. These are the scores so far" in text
    assert "Reward 42.50" in text
    assert "resume" not in text
    assert (gated.code, "Reward 17.00 is under" in gated.err) == (1, True)
    report = json.loads(files.pop("json").read_text())
    jsonschema.validate(report, SCHEMA)
    assert (report["summary"]["reward"], report["summary"]["so_far"]) == (17, {"played": 4, "reward": 42.5})
    assert all("Still running" in path.read_text() for path in files.values())
    stopped = words(run_birdi("report", run))
    assert "Reward 17.00" in stopped
    assert "--birdi-resume plays them" in stopped


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("compare done run run --fail-on-regression --fail-on-lost", 1),
        ("export run --out=out", 2),
        ("baseline run --out=out", 2),
        ("recheck run", 2),
    ],
)
def test_other_commands_say_that_a_run_is_going(tmp_path, monkeypatch, run_birdi, command, code):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "done", episodes("+ +", "--"))
    with going(write_run(tmp_path / "run", episodes("error", None))):
        result = run_birdi(*command.split())
    said = result.out + result.err
    assert (result.code, "still running" in said) == (code, True)
    assert "resume" not in said
    assert "is incomplete" not in said
    assert "still running" not in run_birdi(*command.split()).err


@pytest.mark.parametrize("item", [episode("shop_1", None)[0], question(1, "amb", "A")[0]])
def test_a_run_that_has_only_just_started_has_reports(tmp_path, run_birdi, item):
    run = write_run(tmp_path / "run", [(item, None)])
    with going(run):
        assert "Still running: 0 of 1 planned item played" in words(run_birdi("report", run))
        assert run_birdi("report", run, f"--html={tmp_path}/r.html", f"--json={tmp_path}/r.json").code == 0


def test_reports_count_the_calls_that_ran(tmp_path, run_birdi):
    run = write_run(tmp_path / "run", [episode("a", "+", steps=STEPS), episode("b", "-")])

    run_birdi("report", run, f"--json={tmp_path}/r.json")

    report = json.loads((tmp_path / "r.json").read_text())
    jsonschema.validate(report, SCHEMA)
    assert report["summary"]["actions"] == {
        "execute_sql": {"count": 3, "share": 60},
        "ask_user": {"count": 1, "share": 20},
        "submit_sql": {"count": 1, "share": 20},
    }
    said = "Actions: 3 execute_sql (60.0%), 1 ask_user (20.0%), 1 submit_sql (20.0%)"
    assert said in words(run_birdi("report", run))


def test_a_sweeps_recheck_says_that_it_counts_every_patience(tmp_path, run_birdi):
    played = [episode("shop_1", "+", item={"patience": patience}) for patience in (0, 3)]
    log = read_run(write_run(tmp_path / "run", played, settings={"patience": (0, 3)}))
    found = tuple(RecheckFinding(item.id, "shop_1", 0, 1, 1, "upheld", "agrees", "") for item, _ in played)
    write_recheck(log.path, log.manifest, Recheck(hash_of_episodes(log.manifest, log.records), 0, found))

    assert "Recheck: over the whole sweep, of 2 submissions" in words(run_birdi("report", log.path))


AS_ON_WINDOWS = """
import sys
import asyncio, pdb, pytest, shutil, subprocess, uuid, zoneinfo  # These would look for Windows' own modules.

sys.modules.update(dict.fromkeys(["fcntl", "pwd", "resource"]))
sys.platform = "win32"
from pytest_birdinteract import BirdiError, Interaction, tool
from pytest_birdinteract.entry.cli.main import main

options = ["-q", "-s", "-p", "no:cacheprovider", "-p", "birdinteract"]
codes = [pytest.main([*options, word]) for word in ("test_other.py", "--birdi-set=demo")]
codes.append(main(["report", "."]))
try:
    from pytest_birdinteract import Benchmark
except BirdiError as error:
    print(error, file=sys.stderr)
print(*map(int, codes))
"""


def test_windows_gets_one_sentence_and_other_tests_run_there(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_other.py").write_text("def test_other():\n    assert 1 + 1 == 2\n")

    command = [sys.executable, "-c", AS_ON_WINDOWS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)

    said = "pytest-birdinteract does not run on Windows, so use WSL, Linux or macOS."
    assert list(filter(None, done.stderr.splitlines())) == [f"ERROR: {said}", f"birdi: {said}", said]
    assert done.stdout.endswith("\n0 4 2\n")
