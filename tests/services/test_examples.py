"""Each example, run as its docstring says."""

import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.services.adk import Served
from tests.support.environment import PROJECT
from tests.support.model_server import call, in_turn
from tests.support.shop import results

EXAMPLES = PROJECT / "examples"
TASK = "--birdi-set=demo", "-k", "roastery_2"
LOSS = """SELECT name, 100 - 100 * SUM(roasted_kg) / SUM(green_kg)
FROM roasts JOIN green_lots USING (lot_id) JOIN coffees USING (coffee_id) GROUP BY name ORDER BY 2 DESC"""


@pytest.fixture(autouse=True)
def _in_a_checkout(pytester, monkeypatch):
    shutil.copytree(EXAMPLES / "agents", pytester.path / "examples/agents")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_the_simple_agent_with_the_terse_user(run_pytest, model_server):
    questions = [call("ask_user", question=text) for text in ("What does shrink mean?", "Anything else?")]
    model_server.script = in_turn(*questions, call("submit_sql", sql=LOSS), "I give up.")
    agent, user = (
        "--birdi-agent=examples/agents/simple.py:agent",
        "--birdi-user=examples/agents/terse_user.py:user",
    )
    record = run_pytest(*TASK, *model_server.options(), agent, user).records["roastery_2"]

    assert (record.reward, record.usage["agent"].calls) == (0.7, 4)
    assert record.usage["agent"].cost_usd > 0
    explained, declined = results(record, "ask_user")
    assert "roast loss" in explained and "can't say more" in declined


def test_the_voting_agent(run_pytest, model_server):
    model_server.script = in_turn("SELECT 1", LOSS)
    options = *model_server.options(), "--birdi-model-arg=temperature=0.8", "--birdi-user=offline"
    record = run_pytest(*TASK, *options, "--birdi-agent=examples/agents/voting.py:agent").records[
        "roastery_2"
    ]
    assert (record.reward, record.usage["agent"].calls) == (0.7, 9)


def test_the_fixture(run_pytest, pytester):
    shutil.copy(EXAMPLES / "fixture/conftest.py", pytester.path)
    assert run_pytest(*TASK).summary["reward"] == 70


def test_the_mcp_program(run_pytest):
    run = run_pytest(*TASK, "--birdi-agent-cmd=python examples/agents/mcp_program.py")
    assert (run.summary["reward"], run.tasks["roastery_2"]["stop_reason"]) == (70, "agent_finished")


def test_the_script(capsys):
    runpy.run_path(str(EXAMPLES / "script.py"))
    assert "\nReward: 0.7\n1 of 25 tasks earned something." in capsys.readouterr().out


def test_the_adk_client(pytester, monkeypatch):
    with Served(pytester.path, "demo") as served:
        monkeypatch.setattr(sys, "argv", ["adk_client.py", str(served.base_port)])
        runpy.run_path(str(EXAMPLES / "adk_client.py"))
    assert served.report()["summary"]["reward"] == 70
