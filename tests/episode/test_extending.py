"""A new mode takes one file, and a built-in agent can be copied."""

import re
import shutil
from pathlib import Path

import pytest

import pytest_birdinteract
from pytest_birdinteract import Benchmark, Interaction
from tests.support.environment import PROJECT

PACKAGE = Path(pytest_birdinteract.__file__).parent

THREE_TRIES = """
from dataclasses import replace

from pytest_birdinteract.episode.modes.c_interact import RULESET as C_INTERACT
from pytest_birdinteract.episode.tools import Tool
from pytest_birdinteract.episode.tools import ToolResult

SHOUT = Tool("shout", "Say it louder.", lambda context, text: ToolResult(text.upper()), {"text": "The text."})

RULESET = replace(
    C_INTERACT,
    name="three",
    title="three tries",
    on_leaderboard=False,
    tools=(*C_INTERACT.tools, SHOUT),
    submissions=3,
    rewards={(1, 1): (1.0, 0.5, 0.25), (1, 2): (0.7, 0.5, 0.25), (2, 2): (0.3,)},
    instructions="agent_three",
    templates={"agent_three": "You have three tries on [[db_name]]."},
)
"""

THIRD_TIME_RIGHT = """
import pytest

@pytest.fixture
def birdi_agent(birdi_task):
    def play(interaction):
        assert interaction.instructions == "You have three tries on roastery."
        assert interaction.call("shout", {"text": "hello"}) == "HELLO"
        for sql in ("SELECT -1", "SELECT -2", birdi_task.phases[0].gold):
            interaction.submit_sql(sql)

    return play
"""


def add_mode(pytester, monkeypatch, source):
    copy = pytester.mkdir("checkout")
    shutil.copytree(PACKAGE, copy / PACKAGE.name)
    (copy / PACKAGE.name / "episode/modes/three_tries.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(copy))


def test_one_file_adds_a_mode_with_its_own_tool_tries_and_rewards(pytester, monkeypatch, run_pytest):
    add_mode(pytester, monkeypatch, THREE_TRIES)
    pytester.makeconftest(THIRD_TIME_RIGHT)

    run = run_pytest(
        f"--birdi-set={PROJECT / 'tasks/demo'}", "--birdi-mode=three", "-k", "roastery_1", subprocess=True
    )

    record = run.records["roastery_1"]
    assert (record.agent_traceback, record.reward, len(record.phases[0].attempts)) == (None, 0.25, 3)
    assert "three tries" in run.output
    assert "the three tries mode, which the leaderboard does not have" in run.report["run"]["not_comparable"]


def test_slips_in_a_mode_are_named_before_anything_is_played(pytester, monkeypatch, run_pytest):
    slips = "costs={'submit': 4}, rewards={(1, 1): (1,)}, instructions='agent_typo'"
    add_mode(pytester, monkeypatch, f"{THREE_TRIES}RULESET = replace(RULESET, {slips})")

    run = run_pytest(f"--birdi-set={PROJECT / 'tasks/demo'}", "--birdi-mode=three", subprocess=True)

    assert run.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "costs names 'submit', which is no tool; rewards lacks the key (1, 2)" in run.output
    assert "instructions names 'agent_typo'" in run.output


def test_the_built_in_agents_use_only_public_names():
    source = (PACKAGE / "episode/agents/conversation.py").read_text()

    imported = re.findall(r"^from pytest_birdinteract\S* import (.*)", source, re.MULTILINE)
    assert {name for line in imported for name in line.split(", ")} <= set(pytest_birdinteract.__all__)
    used = set(re.findall(r"interaction\.(\w+)", source))
    assert used and used <= {name for name in dir(Interaction) if not name.startswith("_")}


def test_an_agent_gets_no_template_of_the_simulator_and_cannot_claim_a_pass():
    with Benchmark("demo", mode="a") as bench, bench.episode("roastery_1") as episode:
        with pytest.raises(ValueError, match="no template 'user_answer'"):
            episode.prompt("user_answer")
        with pytest.raises(ValueError, match="one of these reasons"):
            episode.stop("solved")
        assert "[[column_meanings]]" in episode.prompt("agent_column_meanings")
        episode.stop("no_tool_call")

    assert (episode.record.status, episode.record.stop_reason) == ("failed", "no_tool_call")
