import json
import subprocess
import sys

import pytest

from tests.support.made_runs import episodes, write_run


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
    script = "from pytest_birdinteract.cli.main import main; main()"
    words = [sys.executable, "-c", script, "compare", "run", "run", "--json", "/dev/stdout"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["comparisons"][0]["paired"] == 2
    assert "2 paired tasks" in result.stderr
