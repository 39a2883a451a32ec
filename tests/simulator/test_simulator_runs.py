"""The simulated users in a task run, through litellm."""

import pytest

from tests.support.model_server import Reply, call, in_turn
from tests.support.official_checkout import write_checkout

LABELED = '<s>labeled("best customers")</s>'
LEAK = "<s>Keep those with o.kind = 'standard'.</s>"


@pytest.fixture
def ask_once(run_pytest, model_server, pytester):
    pytester.makepyfile(curious="def agent(interaction):\n    interaction.ask_user('Who is best?')")

    def run(*replies, options=()):
        model_server.script = in_turn(*replies)
        played = ("--birdi-set=demo", "-k", "roastery_1", "--birdi-agent=curious:agent", "--birdi-retries=2")
        finished = run_pytest(*played, *model_server.options(role="user"), *options)
        return finished, finished.records["roastery_1"]

    return run


def test_unusable_replies_are_retried_and_a_leak_is_marked_and_counted(ask_once, model_server):
    run, record = ask_once("I wonder.", LABELED, Reply("<s>The top", cut_off=True), LEAK)
    assert [step.leaks for step in record.steps] == [("gold_fragment",)]
    assert "possible leak: gold_fragment" in run.output
    assert "1 of 1" in next(line for line in run.output.splitlines() if "Leak check" in line)
    assert [request.body["temperature"] for request in model_server.requests] == [0] * 4


def test_a_simulator_that_stays_unusable_is_an_error(ask_once):
    _, record = ask_once(LABELED, "<s></s>")
    assert (record.status, record.stop_reason) == ("error", "simulator_error")


def test_strict_never_sends_a_flagged_reply(ask_once):
    _, record = ask_once(LABELED, LEAK, "<s>Leave out the samples.</s>", options=["--birdi-user=strict"])
    (step,) = record.steps
    assert (step.result.splitlines()[0], step.leaks) == ("Leave out the samples.", ())


def test_a_checkouts_prompts_reach_the_agent_and_the_simulator(run_pytest, model_server, tmp_path):
    model_server.script = in_turn(call("ask_user", question="Who is best?"), LABELED, "<s>Five.</s>", "Bye.")
    prompts = (f"--birdi-prompts={write_checkout(tmp_path)}", "--birdi-prompts-version=v1")
    run = run_pytest("--birdi-set=demo", "-k", "roastery_1", *model_server.options(), *prompts)
    agent, classify, answer = (request.text for request in model_server.requests[:3])
    assert agent.startswith("c agent roastery 5 {x} CREATE TABLE")
    assert classify == "v1 classify Who is best? <s>"
    assert answer == 'v1 answer Who is best? labeled("best customers") <s>'
    assert run.report["run"]["prompts"] == "official-v1"
