"""The `adk` protocol: against the real ADK's requests with a checkout, and with look-alike words without."""

import ast
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from pytest_birdinteract.core.chat import ModelReply, ToolCall
from pytest_birdinteract.protocols.adk.replies import read_reply
from tests.models.test_providers import RESPONSES, responses
from tests.protocols.adk_scripts import (
    FIRST,
    SCRIPTS,
    Script,
    ScriptedModels,
    request_hash,
    write_scripted_set,
)
from tests.support.adk_checkout import write_adk_checkout
from tests.support.environment import CHECKOUT, needs_checkout
from tests.support.model_server import Fault, in_turn
from tests.support.provider_faults import ending

pytestmark = pytest.mark.postgres

RECORDED = json.loads(Path(__file__).with_name("adk_requests.json").read_text())
EACH_RUN = pytest.mark.parametrize(("mode", "version"), [("c", "v2"), ("a", "v2"), ("c", "v1"), ("a", "v1")])


@pytest.fixture
def play(run_pytest, model_server, pytester):
    """Plays scripts of one mode, and returns the run and each script's requests."""

    def run(names, *options, checkout=None):
        scripts = {name: SCRIPTS[name] for name in names}
        model_server.script = models = ScriptedModels(scripts)
        first = scripts[names[0]]
        finished = run_pytest(
            f"--birdi-set={write_scripted_set(pytester.path / 'set', scripts)}",
            f"--birdi-prompts={checkout or write_adk_checkout(pytester.path / 'checkout')}",
            *(f"--birdi-mode={first.mode}", f"--birdi-prompts-version={first.version}"),
            *(*model_server.options(), *options),
        )
        assert finished.report["run"]["protocol"] == "adk"
        return finished, models.requests

    return run


def scripts_of(mode, version):
    return [name for name, script in SCRIPTS.items() if (script.mode, script.version) == (mode, version)]


def told(requests):
    """The messages of the last request, but for the system prompt and the model's calls."""
    messages = [each for each in requests[-1]["messages"][1:] if "tool_calls" not in each]
    return [json.loads(m["content"]) if m["role"] == "tool" else (m["role"], m["content"]) for m in messages]


@needs_checkout
@EACH_RUN
def test_every_request_and_reward_is_the_real_adks(play, mode, version):
    names = scripts_of(mode, version)
    run, requests = play(names, checkout=CHECKOUT)
    ours = {
        name: {"reward": task["reward"], "requests": " ".join(map(request_hash, requests[name]))}
        for name, task in run.tasks.items()
    }
    assert ours == {name: RECORDED[name] for name in names}
    assert run.report["run"]["edited_files"] == []


@EACH_RUN
def test_other_words_change_no_reward_and_no_number_of_requests(play, mode, version):
    names = scripts_of(mode, version)
    run, requests = play(names)
    ours = {name: (task["reward"], len(requests[name])) for name, task in run.tasks.items()}
    assert ours == {n: (RECORDED[n]["reward"], len(RECORDED[n]["requests"].split())) for n in names}
    sent = [body for bodies in requests.values() for body in bodies]
    settings = {("tools" in body, body["max_tokens"], body["temperature"]) for body in sent}
    assert settings == {(True, 4096, 0), (False, {"v1": 200, "v2": 500}[version], 0), (False, 1024, 0)}


def test_c_interact_has_the_orchestrators_turns(play):
    _, requests = play(["c_second_tries", "c_odd_user", "c_missing_argument"])

    error = 'column "nö" does not exist\nLINE 1: SELECT nö FROM items\n               ^\n'
    assert told(requests["c_second_tries"]) == [
        ("user", "Wanted:  A fëw {labels} <c_second_tries>\n Ask 5 times, 5 at most."),
        {"result": "Part 1 is bad. Wrong.\nPurse 0"},
        *(("assistant", "Handed in."), ("user", "Try again.")),
        {"result": "Good, 0.5, and more to come.\nEarned 0.5\nNext: Now cöunt them.\nPurse 0"},
        *(("assistant", "Handed in."), ("user", "Also wanted: Now cöunt them.")),
        {"result": f"Part 2 is bad. Broke: {error}\nPurse 0"},
        *(("assistant", "Handed in."), ("user", f"It broke again: Broke: {error}")),
    ]
    system = requests["c_second_tries"][0]["messages"][0]["content"]
    assert system.endswith('name is "talker". The description about you is "It talks.".')
    assert '\n    "knowledge": "Caf\\u00e9 price",' in system and "Hidden" not in system

    answers = ("One.", "I will not say.", "Pardon?", "Half an", "", "Pardon?", "a b")
    left = (4, 3, 2, 1, 0, 0, 0)
    assert told(requests["c_odd_user"])[1:8] == [
        {"result": f"{answer} ({n} of 5 questions)"} for answer, n in zip(answers, left, strict=True)
    ]
    question, submission = told(requests["c_missing_argument"])[1:3]
    assert question["result"].startswith("{'error': 'Invoking `ask_user()`")
    assert question["result"].endswith(" (4 of 5 questions)")
    assert "\nsql\n" in submission["error"]


def test_a_interact_has_the_adks_tools(play):
    _, requests = play(["a_results", "a_refused_sql", "a_documentation", "a_out_of_coins"])

    def results(name):
        return [each["result"].rpartition(" (")[0] for each in told(requests[name])[1:]]

    assert requests["a_results"][0]["tools"][0]["function"] == {
        "name": "execute_sql",
        "description": "Try a query.\n\nSecond paragraph.",
        "parameters": {
            "properties": {"sql": {"title": "Sql", "type": "string"}},
            "required": ["sql"],
            "title": "execute_sqlParams",
            "type": "object",
        },
    }
    _, many_words, many_rows, empty, *_ = results("a_results")
    assert (len(many_words.split(" ")), many_words[-3:]) == (500, "...")
    assert (many_rows.split("\n"), empty) == (["id", "--", *map(str, range(1, 101))], "Nothing found.")
    refused = results("a_refused_sql")
    assert refused[1] == "Query trouble: db says division by zero\n"
    assert refused[3] == "Query trouble: Queries only."
    assert refused[10:12] == ["Query trouble: db says no results to fetch", "It ran."]
    documentation = results("a_documentation")
    assert documentation[1] == '["Plain", "Caf\\u00e9 price"]'
    assert documentation[2].startswith('{\n  "stall|items|label": "Its n\\u00e4me.",')
    assert documentation[10] == documentation[3]
    assert told(requests["a_out_of_coins"])[17] == {
        "result": "{'error': 'Only 0.5 left. Hand in.'} (0.5 of 16.0 coins)"
    }


def test_the_words_reach_workers_and_a_model_argument_wins(play):
    run, requests = play(["c_right"], "-n1", "--birdi-model-arg=max_tokens=77")
    assert run.tasks["c_right"]["reward"] == 1
    assert {body["max_tokens"] for body in requests["c_right"]} == {77}
    assert ("assistant", "Handed in.") in told(requests["c_right"])


def test_an_agent_of_ones_own_gets_the_rules_and_plain_results(play, pytester):
    pytester.makepyfile(
        own=f"""
        def agent(interaction):
            for _ in range(6):
                interaction.ask_user("Which?")
            interaction.submit_sql({FIRST!r})
        """
    )
    run, _ = play(["c_no_follow_up"], "--birdi-agent=own.py:agent", "--birdi-user=offline")
    record = run.records["c_no_follow_up"]
    assert (record.reward, [step.refused for step in record.steps]) == (0.7, [False] * 7)
    assert record.steps[-1].result == "Good, 0.7, and that is all.\nEarned 0.7\nPurse 0"


def test_what_a_provider_wants_back_goes_back(play, monkeypatch):
    function = {"name": "ask_user", "arguments": '{"question":"Which?"}'}
    sealed = {
        "reasoning_details": [{"data": "sealed"}],
        "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
    }
    monkeypatch.setitem(SCRIPTS, "sealed", Script("a", (ending("tool_calls", message=sealed),)))
    _, requests = play(["sealed"])
    assert requests["sealed"][-1]["messages"][2].items() >= sealed.items()


def test_the_responses_api_gets_its_items_back_in_order(run_pytest, model_server, pytester):
    text = [{"type": "output_text", "text": "Let me ask.", "annotations": []}]
    asking = responses(
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "one"},
        {"type": "message", "id": "m", "role": "assistant", "phase": "commentary", "content": text},
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "two"},
        {
            "type": "function_call",
            "id": "fc",
            "call_id": "c",
            "name": "ask_user",
            "arguments": '{"question":"?"}',
        },
    )
    model_server.script = in_turn(asking, Fault(400))
    run_pytest(
        f"--birdi-set={write_scripted_set(pytester.path / 'set', {'c_right': SCRIPTS['c_right']})}",
        f"--birdi-prompts={write_adk_checkout(pytester.path / 'checkout')}",
        *("--birdi-user=offline", *model_server.options(model=RESPONSES)),
    )
    items = model_server.requests[-1].body["input"][-5:]
    assert [item.get("encrypted_content") or item.get("phase") or item["type"] for item in items] == [
        *("one", "commentary", "two", "function_call", "function_call_output")
    ]


def test_threads_that_read_replies_leave_the_warning_filters_alone(monkeypatch):
    # The second thread would start reading while the first is, and finish after it.
    first_in, second_in, first_out = Event(), Event(), Event()

    def slowly(text):
        if first_in.is_set():
            second_in.set()
            first_out.wait(5)
        else:
            first_in.set()
            second_in.wait(0.5)
        return {}

    monkeypatch.setattr(ast, "literal_eval", slowly)
    reply = ModelReply(content="", tool_calls=(ToolCall("1", "get_schema", "{'a': 1}"),), message={})
    before = list(warnings.filters)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(read_reply, reply, 0)
        assert first_in.wait(5)
        second = threads.submit(read_reply, reply, 0)
        first.result()
        first_out.set()
        second.result()
    assert warnings.filters == before
