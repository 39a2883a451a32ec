"""The adapter under verifiers' own `vf-eval`, against a scripted model on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environment import PROJECT
from tests.support.model_server import KEY, Fault, call, in_turn
from tests.support.shop import FIRST, HIDDEN, SECOND
from tests.support.trainers import OPTIONS, Policy, built_in_requests

pytest.importorskip("verifiers")


def evaluate(folder, model_server, *arguments, **options):
    """The episodes that verifiers stored."""
    command = [
        *(Path(sys.executable).with_name("vf-eval"), "birdi-tasks", "--no-push", "--no-rich"),
        *("--env.taskset.task-set", folder),
        *("--env.taskset.options", json.dumps({**OPTIONS, "tasks": ["shop_1"], **options})),
        *("--model", "policy", "--client.base-url", f"{model_server.url}/v1"),
        *("--client.api-key-var", "POLICY_KEY", "--output-dir", "out"),
        *arguments,
    ]
    path = os.pathsep.join(map(str, (PROJECT / "examples/training", PROJECT)))
    environment = {**os.environ, "PYTHONPATH": path, "POLICY_KEY": KEY}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    stored = [file.read_text() for file in Path("out").rglob("traces.jsonl")]
    assert stored, done.stderr
    assert not [word for word in HIDDEN if word in stored[0]]
    return list(map(json.loads, stored[0].splitlines()))


def outcomes(episodes):
    """Whether each is valid, and its rewards."""
    return sorted(
        (
            each["ok"],
            [reward["score"] for trace in each["traces"] for reward in trace.get("rewards", {}).values()],
        )
        for each in episodes
    )


def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server):
    expected = built_in_requests(folder, model_server)
    assert outcomes(evaluate(folder, model_server)) == [(True, [1])]
    assert [request.messages for request in model_server.requests] == expected


def test_a_policy_may_call_functions(folder, model_server):
    model_server.script = in_turn(call("submit_sql", sql=FIRST), call("submit_sql", sql=SECOND))
    assert outcomes(evaluate(folder, model_server, agent="tools")) == [(True, [1])]
    assert "submit_sql" in model_server.requests[0].tools


def test_an_error_has_no_reward(folder, model_server):
    policy = Policy("outage", "half", "wrong")
    model_server.script = lambda request: policy(request.text)
    episodes = evaluate(folder, model_server, "-r", "3", "--env.agent.max-turns", "4")
    assert outcomes(episodes) == [(False, []), (True, [0]), (True, [0.7])]


def test_a_server_that_fails_gives_no_reward_but_a_full_context_does(folder, model_server):
    model_server.script = in_turn(Fault(404), Fault(400, code="context_length_exceeded"))
    assert outcomes(evaluate(folder, model_server, "-r", "2")) == [(False, []), (True, [0])]
