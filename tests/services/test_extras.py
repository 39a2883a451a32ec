"""MCP and the services are optional."""

import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import sys
sys.modules.update(mcp=None, starlette=None, uvicorn=None)
import pytest_birdinteract as birdi
from pytest_birdinteract.entry.cli.main import main

assert all(getattr(birdi, name) for name in birdi.__all__)
assert main(["play", "demo", "roastery_2"]) == 0
sys.exit(main(["serve", "demo"]))
"""


def test_only_serving_needs_its_extra_and_prints_the_install_line(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "pip install 'pytest-birdinteract[serve]'" in done.stderr


def test_a_program_needs_its_extra_and_prints_the_install_line(run_pytest, shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    run = run_pytest(shop(1), "--birdi-agent-cmd=true")
    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "pip install 'pytest-birdinteract[mcp]'" in run.output
