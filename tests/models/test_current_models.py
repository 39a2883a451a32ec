"""What today's models need: no stop, room to think, the Responses API, streams, and an end date."""

import json
from datetime import date, timedelta

import pytest

from pytest_birdinteract.core.errors import FatalError, ProviderError
from pytest_birdinteract.models.library import load_litellm
from tests.models.calling import TOOLS, Caller, both_ways
from tests.models.test_providers import CLAUDE, GEMINI, RESPONSES, caller_of, gemini, responses
from tests.support.model_server import EVENT_STREAM, Call, Fault, Raw, Reply, call, events, in_turn

REACT = {"temperature": 0, "max_tokens": 6000, "stop": ["Observation:", "\nObservation:", "Observation: "]}
RAMBLING = "<action>look()</action>\nObservation: 3 rows\n<action>submit()</action>"
NO_STOP = Fault(400, "Unsupported parameter: 'stop' is not supported with this model.")


def written(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
    return responses(message)


@pytest.mark.parametrize(
    ("model", "args", "refusals"),
    [
        ("openai/gpt-5.4", {}, 0),
        ("openai/gpt-6-sol", {}, 0),
        ("openai/gpt-5.4", {"drop_params": True}, 0),
        ("openai/my-deployment", {}, 1),
        (RESPONSES, {}, 0),
    ],
)
def test_a_model_that_takes_no_stop_is_cut_at_the_stop_word(model_server, model, args, refusals):
    answer = written(RAMBLING) if model == RESPONSES else Reply(RAMBLING, cut_off=True)
    model_server.script = lambda request: NO_STOP if "stop" in request.body else answer
    caller = Caller(model_server, model=model, args=args)
    for _ in range(2):
        reply = caller.ask(arguments=REACT)
        assert reply.content == reply.message["content"] == "<action>look()</action>"
    assert (len(model_server.requests), caller.spent.cut_off_replies) == (2 + refusals, 0)
    assert sum("takes no stop" in note for note in caller.calls.notes) == 1


def test_the_users_own_stop_is_not_dropped(model_server):
    model_server.script = in_turn(NO_STOP)
    with pytest.raises(FatalError, match="--birdi-model-arg"):
        Caller(model_server, args={"stop": ["END"]}).ask(arguments=REACT)


def test_a_deployment_gets_the_protocols_cap_under_its_newer_name(model_server):
    refusal = Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    model_server.script = lambda request: refusal if "max_tokens" in request.body else "Yes."
    caller = Caller(model_server, model="openai/my-deployment")
    assert [caller.ask(arguments=REACT).content for _ in range(2)] == ["Yes."] * 2
    assert [each.body.get("max_completion_tokens") for each in model_server.requests] == [None, 6000, 6000]


ONLY_THOUGHT = Reply(None, thinking="Let me see", cut_off=True)


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("openai/gpt-6-sol", ONLY_THOUGHT),
        (CLAUDE, ONLY_THOUGHT),
        (GEMINI, gemini(candidates=[{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}])),
        (
            RESPONSES,
            responses(
                {"type": "reasoning", "id": "r", "summary": []},
                status="incomplete",
                incomplete_details={"reason": "max_output_tokens"},
            ),
        ),
    ],
)
def test_a_simulator_with_no_text_at_its_cap_stops_the_run(model_server, model, answer):
    model_server.script = in_turn(answer)
    caller = caller_of(model_server, model)
    assert caller.ask(arguments={"max_tokens": 500}).cut_off
    with pytest.raises(FatalError, match="--birdi-user-model-arg=max_tokens=16000"):
        caller.ask(role="user", arguments={"max_tokens": 500})
    assert (len(model_server.requests), caller.calls.total_usage()["user"].input_tokens) == (2, 100)


def test_an_error_for_the_simulators_cap_stops_the_run_too(model_server):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    model_server.script = in_turn(Fault(400, said))
    with pytest.raises(FatalError, match="No text came from the user model"):
        Caller(model_server).ask(role="user", arguments={"max_tokens": 500})


def test_a_silent_simulator_in_an_old_cache_is_not_replayed(model_server, tmp_path):
    model_server.script = in_turn(Reply("GONE", cut_off=True), "Yes.")
    Caller(model_server, cache=tmp_path).ask(role="user")
    (entry,) = tmp_path.rglob("*.json")
    entry.write_text(entry.read_text().replace("GONE", ""))
    assert [Caller(model_server, cache=tmp_path).ask(role="user").content for _ in range(2)] == ["Yes."] * 2
    assert len(model_server.requests) == 2


def test_a_simulator_that_is_cut_off_with_some_text_plays_on(model_server):
    model_server.script = in_turn(Reply("<s>Half", cut_off=True))
    assert Caller(model_server).ask(role="user", arguments={"max_tokens": 500}).content == "<s>Half"


@pytest.mark.parametrize(
    ("model", "route"),
    [("openai/gpt-6-sol", "openai/responses/gpt-6-sol"), ("azure/prod", "azure/responses/prod")],
)
def test_tools_that_need_the_responses_api_name_a_route_that_works(model_server, model, route):
    refusal = Fault(
        400,
        "Function tools with reasoning_effort are not supported for gpt-6-sol in /v1/chat/completions. "
        "Please use /v1/responses instead.",
    )
    model_server.script = lambda request: written("Yes.") if "/responses" in request.path else refusal
    with pytest.raises(FatalError, match=f"Use --birdi-model={route}\\."):
        Caller(model_server, model=model).ask(tools=TOOLS)
    assert Caller(model_server, model=route).ask(tools=TOOLS).content == "Yes."


@pytest.mark.parametrize(
    ("way", "said"),
    [
        (Caller.ask, "Requests with max_tokens > 4096 must have stream=true"),
        (Caller.ask, "This model only support stream mode, please enable the stream parameter."),
        (Caller.ask_on_a_loop, "parameter.enable_thinking must be set to false for non-streaming calls"),
    ],
)
def test_a_provider_that_asks_for_a_stream_gets_one(model_server, way, said):
    answer = Reply("Looking.", [Call("look", {"a": 1})], thinking="Hm.")
    model_server.script = lambda request: answer if request.body.get("stream") else Fault(400, said)
    caller = Caller(model_server)
    for _ in range(2):
        reply = way(caller, tools=TOOLS)
        assert (reply.content, reply.reasoning) == ("Looking.", "Hm.")
        assert [(each.name, each.arguments) for each in reply.tool_calls] == [("look", '{"a": 1}')]
    assert (len(model_server.requests), caller.spent.input_tokens, caller.calls.notes) == (3, 200, ())
    assert caller.spent.cost_usd == pytest.approx(2 * (100 * 2.5e-6 + 10 * 1e-5))


@both_ways
def test_claude_is_streamed_above_its_cap_with_the_same_reply_and_cost(model_server, way):
    cache = {"input_tokens": 1000, "cache_read_tokens": 500, "cache_write_tokens": 300}
    model_server.script = in_turn(Reply("Looking.", [Call("look", {"a": 1})], thinking="Hm.", **cache))
    whole, streamed = (
        Caller(model_server, "anthropic", args={"max_tokens": cap}) for cap in (21_333, 21_334)
    )
    first, second = (way(caller, tools=TOOLS) for caller in (whole, streamed))
    assert [bool(each.body.get("stream")) for each in model_server.requests] == [False, True]
    for field in ("content", "tool_calls", "thinking_blocks"):
        assert first.message[field] == second.message[field]
    assert vars(streamed.spent) == pytest.approx(vars(whole.spent))


CLAUDES = {"id": "m", "model": "m", "role": "assistant", "content": [{"type": "text", "text": "Half"}]} | {
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 100, "output_tokens": 10},
}


@pytest.mark.parametrize("last", [b"", b'data: {"type": "error", "error": {"message": "Overloaded"}}\n\n'])
@both_ways
def test_a_stream_that_breaks_off_is_no_reply(model_server, last, way):
    model_server.script = in_turn(Raw(b"".join([*events(CLAUDES)[:3], last]), headers=EVENT_STREAM))
    with pytest.raises(ProviderError, match="failed after 1 try"):
        way(Caller(model_server, "anthropic", retries=0))


@both_ways
def test_a_gateway_that_does_not_stream_is_asked_once(model_server, way):
    model_server.script = in_turn(Raw(json.dumps(CLAUDES).encode()))
    caller = Caller(model_server, "anthropic", retries=0)
    assert [way(caller).content for _ in range(2)] == ["Half"] * 2
    assert [bool(each.body.get("stream")) for each in model_server.requests] == [True, False, False]


@pytest.mark.parametrize(
    "said",
    [
        "Failed to parse input at pos 0: <tool_call>{",
        "The model produced output that does not match the expected peg-native format",
    ],
)
def test_what_llama_cpp_cannot_parse_is_the_models_own_reply(model_server, said):
    model_server.script = in_turn(Fault(500, said, "server_error"))
    reply = Caller(model_server, retries=0).ask(tools=TOOLS)
    assert (reply.content, reply.tool_calls) == ("", ())


def lost_tools(caller):
    return any("may never have seen the tools" in warning for warning in caller.calls.warnings)


@pytest.mark.parametrize(("counted", "warned"), [(330, True), (600, False)])
def test_tools_that_the_server_did_not_count_are_named_at_once(model_server, counted, warned):
    model_server.script = in_turn(Reply("I cannot see a database.", input_tokens=counted))
    caller = Caller(model_server)
    caller.ask("word " * 300, tools=TOOLS * 15)
    assert lost_tools(caller) == warned


@pytest.mark.parametrize(("first", "warned"), [("Hello.", True), (call("look"), False)])
def test_a_model_that_never_calls_a_tool_is_named(model_server, first, warned):
    model_server.script = in_turn(first, "Hello.")
    caller = Caller(model_server)
    for _ in range(6):
        caller.ask(tools=TOOLS)
    assert lost_tools(caller) == warned


def retire(monkeypatch, days):
    day = date.today() + timedelta(days)
    monkeypatch.setitem(load_litellm().model_cost["gpt-4o"], "deprecation_date", str(day))
    return day


@pytest.mark.parametrize(("days", "state"), [(-3, "retired"), (12, "retiring"), (200, None)])
def test_a_retirement_that_is_past_or_near_is_named(model_server, monkeypatch, days, state):
    day, calls = retire(monkeypatch, days), Caller(model_server).calls
    assert [f"as {state} on {day}" in warning for warning in calls.warnings] == ([True] if state else [])
    assert calls.notes == ()


def test_a_model_that_is_gone_is_named_as_retired(model_server, monkeypatch):
    day = retire(monkeypatch, -3)
    model_server.script = in_turn(Fault(404, "The model does not exist."))
    with pytest.raises(FatalError, match=f"retired on {day}"):
        Caller(model_server).ask()
