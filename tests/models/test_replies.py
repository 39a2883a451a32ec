import json
import re

import pytest

from pytest_birdinteract.core.errors import ProviderError
from tests.models.calling import APIS, NONSENSE, TOOLS, Caller
from tests.support.model_server import Call, Raw, Reply, in_turn

FIRST = [{"role": "user", "content": "Hello?"}]


def completion(message, **rest):
    return Raw({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], **rest})


def answered(reply):
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Done."} for call in reply.tool_calls]
    return [reply.message, *(results or [{"role": "user", "content": "Go on."}])]


def sent_calls(request):
    """Each tool call of the conversation as (id, name, arguments), on either route."""
    for message in request.messages:
        for call in message.get("tool_calls", ()):
            yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            if block["type"] == "tool_use":
                yield block["id"], block["name"], block["input"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("kind", NONSENSE)
def test_nonsense_can_be_sent_back_to_a_strict_provider(model_server, api, kind):
    model_server.script = in_turn(NONSENSE[kind])
    caller = Caller(model_server, api, retries=0)
    messages = list(FIRST)
    for _ in range(3):
        messages += answered(caller.ask(messages, tools=TOOLS))

    request = model_server.requests[-1]
    json.dumps(request.body, allow_nan=False, ensure_ascii=False).encode()
    assert "\0" not in request.text
    assert request.turn == 2
    assert all(message.get("content") or message["tool_calls"] for message in request.messages)
    calls = list(sent_calls(request))
    assert len({call_id for call_id, _, _ in calls if call_id}) == len(calls) == 2 * len(NONSENSE[kind].calls)
    assert all(
        re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) and isinstance(args, dict) for _, name, args in calls
    )


def test_the_agent_gets_the_models_own_text(model_server):
    model_server.script = in_turn(Reply("a\0b", [Call("no such", "{broken", "id-1")], cut_off=True))
    reply = Caller(model_server).ask(tools=TOOLS)
    (call,) = reply.tool_calls
    assert (reply.content, reply.cut_off) == ("a\0b", True)
    assert (call.id, call.name, call.arguments) == ("id-1", "no such", "{broken")


@pytest.mark.parametrize(
    ("message", "content", "calls"),
    [
        ({"content": [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Yes."}]}, "Yes.", []),
        ({"content": 5}, "5", []),
        ({"content": None, "refusal": "No."}, "No.", []),
        ({"tool_calls": [{"function": {"name": "look", "arguments": {"a": 1}}}]}, "", [("look", '{"a": 1}')]),
        ({"tool_calls": [{"function": {"name": None, "arguments": None}}]}, "", [("", "")]),
        ({"tool_calls": [{"id": "only"}]}, "", [("", "")]),
    ],
)
def test_a_reply_of_an_odd_shape_is_read_and_priced(model_server, message, content, calls):
    model_server.script = in_turn(completion(message, usage={"prompt_tokens": 100, "completion_tokens": 10}))
    caller = Caller(model_server, retries=0)
    reply = caller.ask(tools=TOOLS)
    assert (reply.content, [(call.name, call.arguments) for call in reply.tool_calls]) == (content, calls)
    assert caller.spent.cost_usd == pytest.approx(0.00035)


def test_no_choices_for_a_prompt_that_was_billed_is_an_empty_reply(model_server):
    model_server.script = in_turn(
        Raw({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 0}})
    )
    reply = Caller(model_server, retries=0).ask()
    assert (reply.content, reply.tool_calls, reply.input_tokens) == ("", (), 100)


def test_signed_thinking_goes_back_to_anthropic(model_server):
    model_server.script = in_turn(Reply(calls=[Call("look")], thinking="Let me see."))
    caller = Caller(model_server, "anthropic")
    caller.ask([*FIRST, *answered(caller.ask(FIRST, tools=TOOLS))], tools=TOOLS)
    thinking, tool_use = model_server.requests[-1].messages[1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}
    assert tool_use["name"] == "look"


def test_a_reply_over_the_limit_is_refused(model_server):
    model_server.script = in_turn("x" * 1_000_001)

    with pytest.raises(ProviderError, match="the limit is 1,000,000"):
        Caller(model_server, retries=0).ask(FIRST)
