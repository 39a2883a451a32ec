"""An engine is one folder: two toy ones join a copy of the package, and no file of it changes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest_birdinteract

PACKAGE = Path(pytest_birdinteract.__file__).parent
TESTS = Path(__file__).parents[1]
TOYS = TESTS / "data/toy_engines"


def test_dropped_in_folders_pass_the_suite_and_play_on_workers(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    (tmp_path / "tests/engines/samples").mkdir(parents=True)
    shutil.copytree(TESTS / "support", tmp_path / "tests/support")
    shutil.copy(TESTS / "__init__.py", tmp_path / "tests")
    shutil.copy(TESTS / "engines/test_every_engine.py", tmp_path / "tests/engines")
    shutil.copytree(TESTS / "engines/samples", tmp_path / "tests/engines/samples", dirs_exist_ok=True)
    for name in ("toy", "toy_live"):
        shutil.copytree(TOYS / name, tmp_path / PACKAGE.name / "engines" / name)
        shutil.copy(TOYS / f"{name}_sample.py", tmp_path / f"tests/engines/samples/{name}.py")

    def run(*args):
        command = [sys.executable, "-m", "pytest", "-q", *args]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    plugins = ("-ptests.support.running", "-ppytester")
    assert "18 passed" in run(
        *plugins, "tests/engines/test_every_engine.py", "-k", "toy", f"--basetemp={tmp_path / 'sets'}"
    )
    tasks = tmp_path / "sets/toy0/set/tasks.yaml"
    assert "1 passed" in run(f"--birdi-set={tasks}", "--birdi-agent=oracle", "-n1")
