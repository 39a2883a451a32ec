"""The adapter under verifiers' own `vf-eval`, against a scripted model on loopback."""

import json
from pathlib import Path

import pytest

from tests.support.environment import PROJECT
from tests.support.model_server import KEY, Fault, Reply, call, in_turn
from tests.support.shop import FIRST, HIDDEN, SECOND
from tests.support.trainers import OPTIONS, Policy, built_in_requests

pytest.importorskip("verifiers")


@pytest.fixture
def evaluate(folder, model_server, monkeypatch):
    """Runs the command in this process, and returns the episodes that it stored."""
    from verifiers.v1.cli.eval import main as command

    monkeypatch.syspath_prepend(PROJECT / "examples/training")
    monkeypatch.setenv("POLICY_KEY", KEY)
    monkeypatch.setattr("sys.argv", ["vf-eval"])
    monkeypatch.setattr(command, "install_interrupt", lambda: None)

    def run(*arguments, **options):
        command.main(
            [
                *("birdi-tasks", "--no-push", "--no-rich", "--env.taskset.task-set", str(folder)),
                *("--env.taskset.options", json.dumps({**OPTIONS, "tasks": ["shop_1"], **options})),
                *("--model", "policy", "--client.base-url", f"{model_server.url}/v1"),
                *("--client.api-key-var", "POLICY_KEY", "--output-dir", "out", *arguments),
            ]
        )
        [stored] = (file.read_text() for file in Path("out").rglob("traces.jsonl"))
        assert not [word for word in HIDDEN if word in stored]
        return list(map(json.loads, stored.splitlines()))

    return run


def outcomes(episodes):
    """Whether each is valid, and its rewards."""
    return sorted(
        (
            each["ok"],
            [reward["score"] for trace in each["traces"] for reward in trace.get("rewards", {}).values()],
        )
        for each in episodes
    )


def test_the_policy_sees_what_the_built_in_agent_sees(evaluate, folder, model_server):
    expected = built_in_requests(folder, model_server)
    assert outcomes(evaluate()) == [(True, [1])]
    assert [request.messages for request in model_server.requests] == expected


def test_a_policy_may_call_functions(evaluate, model_server):
    model_server.script = in_turn(call("submit_sql", sql=FIRST), call("submit_sql", sql=SECOND))
    assert outcomes(evaluate(agent="tools")) == [(True, [1])]
    assert "submit_sql" in model_server.requests[0].tools


def test_an_error_has_no_reward(evaluate, model_server):
    policy = Policy("outage", "half", "wrong")
    model_server.script = lambda request: policy(request.text)
    episodes = evaluate("-r", "3", "--env.agent.max-turns", "4")
    assert outcomes(episodes) == [(False, []), (True, [0]), (True, [0.7])]


def test_a_server_that_fails_gives_no_reward_but_a_full_context_does(evaluate, model_server):
    model_server.script = in_turn(Fault(404), Fault(400, code="context_length_exceeded"))
    assert outcomes(evaluate("-r", "2")) == [(False, []), (True, [0])]


def test_a_rollout_that_verifiers_times_out_has_no_reward(evaluate, model_server):
    model_server.script = in_turn(Reply("Wait.", delay=2))
    assert outcomes(evaluate("--env.agent.timeout.rollout", "0.5")) == [(False, [])]
