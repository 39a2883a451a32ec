"""The folder of a run whose episodes are added as they are played."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from pytest_birdinteract import Benchmark
from tests.support.shop import FIRST, WRONG

pytestmark = pytest.mark.usefixtures("folder")


def play(bench, task_id, sql):
    with bench.episode(task_id) as episode:
        episode.submit_sql(sql)


def read(path):
    return json.loads(path.read_text())


def test_an_episode_only_appends_to_the_folder(tmp_path):
    manifest = tmp_path / "run/run.json"
    with Benchmark("shop", run_dir="run") as bench:
        play(bench, "shop_1", FIRST)
        written = manifest.stat().st_mtime_ns, manifest.read_bytes()
        for _ in range(3):
            play(bench, "shop_2", WRONG)
        assert (manifest.stat().st_mtime_ns, manifest.read_bytes()) == written
        assert read(manifest)["growing"]
    closed = read(manifest)
    assert (closed["growing"], closed["settings"]["repeats"]) == (False, 3)
    assert [(item["id"], item["repeat"]) for item in closed["planned"]] == [
        ("shop_1", 0),
        ("shop_2", 0),
        ("shop_2~1", 1),
        ("shop_2~2", 2),
    ]
    assert not (tmp_path / "run/plan.jsonl").exists()


def test_an_open_run_reports_as_it_does_once_closed(tmp_path, run_birdi):
    with Benchmark("shop", run_dir="run") as bench:
        for task_id, sql in [("shop_1", FIRST), ("shop_2", WRONG)] * 2:
            play(bench, task_id, sql)
        shutil.copytree("run", "copy")
    assert run_birdi("report", "copy", "--json", "open.json").code == 0
    assert read(tmp_path / "open.json") == read(tmp_path / "run/report.json")
    assert read(tmp_path / "open.json")["summary"]["reward"] == 35


@pytest.fixture
def killed(tmp_path):
    script = f"""
import os, signal, pytest_birdinteract
bench = pytest_birdinteract.Benchmark("shop", run_dir="run")
with bench.episode("shop_1") as episode:
    episode.submit_sql({FIRST!r})
unfinished = bench.episode("shop_2")
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    return tmp_path / "run"


def test_a_killed_run_counts_its_unfinished_episode(killed, tmp_path, run_birdi):
    with (killed / "plan.jsonl").open("a") as plan:
        plan.write('{"added": {"id": "sh')
    assert run_birdi("report", "run", "--json", "report.json").code == 0
    summary = read(tmp_path / "report.json")["summary"]
    assert (summary["planned"], summary["complete"], summary["reward"]) == (2, False, 35)
    assert run_birdi("regrade", "run", "--grading=corrected", "--out", "regraded").code == 0
    assert read(tmp_path / "regraded/report.json")["summary"]["planned"] == 2


def test_the_plan_is_guarded(killed, run_birdi):
    assert "is part of the run" in run_birdi("report", "run", "--json", "run/plan.jsonl").err
    (killed / "plan.jsonl").write_text("[\n")
    assert "plan.jsonl, line 1, is damaged" in run_birdi("report", "run").err
    (killed / "plan.jsonl").unlink()
    assert "plan.jsonl is missing or empty" in run_birdi("report", "run").err
