import json
import os
import subprocess
import sys

import pytest

from tests.support.made_runs import episodes, write_run
from tests.support.made_sets import write_records
from tests.support.shop import FIRST, shop_task


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_run(tmp_path / "run", episodes("+ +", "--"))
    (folder / "report.json").write_text("the score")
    return folder


@pytest.mark.parametrize("command", ["report run --html", "compare run run --json", "export run --out"])
def test_nothing_else_replaces_the_score_of_record(run, run_birdi, command):
    result = run_birdi(*command.split(), "run/report.json")
    assert (result.code, (run / "report.json").read_text()) == (2, "the score")
    assert "is part of the run" in result.err


def test_the_score_of_record_can_be_renewed(run, run_birdi):
    assert run_birdi("report", "run", "--json", "run/report.json").code == 0
    assert json.loads((run / "report.json").read_text())["summary"]["reward"] == 50


@pytest.mark.parametrize("command", ["report run", "compare run run"])
def test_two_formats_cannot_share_a_file(run, run_birdi, command):
    result = run_birdi(*command.split(), "--html", "out", "--json", run.parent / "out")
    assert result.code == 2
    assert "--html and --json both name out" in result.err
    assert not (run.parent / "out").exists()


def test_a_comparison_can_be_piped(run):
    script = "from pytest_birdinteract.entry.cli.main import main; main()"
    words = [sys.executable, "-c", script, "compare", "run", "run", "--json", "/dev/stdout"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["comparisons"][0]["paired"] == 2
    assert "2 paired tasks" in result.stderr


@pytest.mark.parametrize(
    "target", ["gold.jsonl", "a/episodes.jsonl", "a/private/episodes.jsonl", "a/run.json"]
)
def test_no_command_writes_over_the_gold_or_another_run(run_pytest, run_birdi, shop, pytester, target):
    write_records(pytester.path / "gold.jsonl", [{"instance_id": "shop_1", "sol_sql": [FIRST]}])
    options = [shop(shop_task(1, follow_up=False)), "--birdi-gold=gold.jsonl", "--birdi-agent=oracle"]
    for name in ("a", "b"):
        run_pytest(*options, run_dir=name).result.assert_outcomes(passed=1)
    before = (pytester.path / target).read_bytes()

    assert "is not written over" in run_pytest(*options, f"--birdi-report={target}").output
    assert "is not written over" in run_birdi("audit", "shop", "--gold=gold.jsonl", "--json", target).err
    assert "is not written over" in run_birdi("regrade", "b", "--json", target).err
    assert (pytester.path / target).read_bytes() == before


def test_a_run_does_not_write_its_report_over_its_own_log(run_pytest, shop):
    run = run_pytest(shop(1), "--birdi-agent=oracle", "--birdi-report=new/episodes.jsonl", run_dir="new")
    assert "is part of the run" in run.output and not run.run_dir.exists()


@pytest.mark.parametrize(("gate", "code"), [(0, 0), (99, 1)])
def test_a_closed_pipe_loses_no_file_and_keeps_the_exit_code(run, gate, code):
    script = "from pytest_birdinteract.entry.cli.main import main; raise SystemExit(main())"
    options = ["--html=/dev/stdout", "--json=r.json", "--markdown=r.md", f"--fail-under={gate}"]
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        words = [sys.executable, "-c", script, "report", "run", *options]
        assert subprocess.run(words, stdout=pipe, stderr=pipe, check=False).returncode == code
    assert all((run.parent / name).read_text() for name in ("r.json", "r.md"))
