"""Runs the plugin and the `birdi` command as a user does."""

import contextlib
import json
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from _pytest.pytester import SysModulesSnapshot

from pytest_birdinteract.entry.cli.main import main
from pytest_birdinteract.runs.store.log import read_run
from tests.support.environment import WITHOUT_OTHER_PLUGINS

# litellm imports this backport, which swaps the finder of installed packages. pytester would undo half
# of that after a run, and no later run would find any plugin.
with contextlib.suppress(ImportError):
    import importlib_metadata  # noqa: F401


@dataclass
class Finished:
    result: pytest.RunResult
    run_dir: Path

    @property
    def output(self):
        return f"{self.result.stdout.str()}\n{self.result.stderr.str()}"

    @property
    def report(self):
        assert (self.run_dir / "report.json").exists(), self.output
        return json.loads((self.run_dir / "report.json").read_text())

    @property
    def summary(self):
        return self.report["summary"]

    @property
    def tasks(self):
        return {task["instance_id"]: task for task in self.report["tasks"]}

    @property
    def records(self):
        return read_run(self.run_dir).records


@pytest.fixture
def pytester(pytester, monkeypatch):
    """pytester would forget every module that a test imported, and litellm takes seconds to import again."""

    def forget_only_the_tests_modules(_snapshot):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__") if module else "").startswith(str(pytester.path)):
                del sys.modules[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", forget_only_the_tests_modules)
    return pytester


@pytest.fixture
def run_pytest(pytester):
    """`run_pytest("--birdi-set=demo", ...)` runs in this process, or in a new one with `subprocess=True`."""
    numbers = count(1)

    def run(*args, run_dir=None, subprocess=False):
        folder = pytester.path / (run_dir or f"run-{next(numbers)}")
        words = [*WITHOUT_OTHER_PLUGINS, f"--birdi-run-dir={folder}", *map(str, args)]
        if subprocess:
            return Finished(pytester.runpytest_subprocess(*words, timeout=300), folder)
        return Finished(pytester.runpytest_inprocess(*words), folder)

    return run


@dataclass
class CommandResult:
    code: int
    out: str
    err: str


@pytest.fixture
def run_birdi(capsys):
    """`run_birdi("report", folder)` runs the `birdi` command in this process."""

    def run(*args):
        capsys.readouterr()
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        return CommandResult(code, *capsys.readouterr())

    return run
