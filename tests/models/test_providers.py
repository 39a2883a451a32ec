"""What each provider really sends, through litellm's own route for it."""

import asyncio
import sys
import threading
import time
import traceback
from functools import partial

import pytest

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, ProviderError, SimulatorError
from pytest_birdinteract.core.waiting import on_loop
from tests.models.calling import TOOLS, Caller, both_ways, busy, wait_until
from tests.support.model_server import Fault, Raw, in_turn
from tests.support.provider_faults import PROVIDER_FAULTS, TokenLimit, ending

GEMINI = "gemini/gemini-2.5-flash"
CLAUDE = "anthropic/claude-sonnet-4-5"
RESPONSES = "openai/responses/gpt-5.4"
BEDROCK = "bedrock/converse/anthropic.claude-sonnet-4-5-20250929-v1:0"
CALL = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}


def caller_of(server, model, **settings):
    return Caller(server, "anthropic" if model == CLAUDE else "openai", model=model, **settings)


def gemini(**body):
    counts = {"promptTokenCount": 100, "thoughtsTokenCount": 10, "totalTokenCount": 110}
    return Raw({**body, "usageMetadata": counts})


def claude(reason):
    usage = {"input_tokens": 100, "output_tokens": 0}
    return Raw(
        {"id": "m", "model": "m", "role": "assistant", "content": [], "stop_reason": reason, "usage": usage}
    )


def bedrock(reason):
    usage = {"inputTokens": 100, "outputTokens": 1, "totalTokens": 101}
    said = {"role": "assistant", "content": [{"text": "Blocked."}]}
    return Raw({"output": {"message": said}, "stopReason": reason, "usage": usage})


def responses(*output, **fields):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    body = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5.4", "status": "completed"}
    return Raw(body | {"output": output, "usage": usage} | fields)


def second_request(server, model, answer):
    server.script = in_turn(answer)
    caller = caller_of(server, model)
    first = [{"role": "user", "content": "Hello?"}]
    reply = caller.ask(first, tools=TOOLS)
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Done."} for call in reply.tool_calls]
    caller.ask([*first, reply.message, *(results or first)], tools=TOOLS)
    return server.requests[-1].body


@pytest.mark.parametrize(
    ("model", "way"),
    [
        ("openai/gpt-4o", Caller.ask),
        ("openai/gpt-4o", Caller.ask_on_a_loop),
        ("openrouter/openai/gpt-4o", Caller.ask_on_a_loop),
        ("deepseek/deepseek-chat", Caller.ask),
    ],
)
@pytest.mark.parametrize("name", PROVIDER_FAULTS)
def test_a_fault_that_strikes_once(model_server, name, model, way):
    fault = PROVIDER_FAULTS[name]
    model_server.script = fault.striking(lambda request: "Fine.", times=1)
    caller = caller_of(model_server, model, args=fault.args)
    if fault.outcome == "retried":
        assert way(caller, tools=TOOLS).content == "Fine."
        return
    if fault.outcome == "played":
        reply = way(caller, tools=TOOLS)
        assert (reply.content, reply.tool_calls, caller.spent.calls) == ("", (), 1)
    else:
        error = {"error": ProviderError, "stops": FatalError, "overflow": ContextOverflow}[fault.outcome]
        with pytest.raises(error, match=fault.named or None):
            way(caller, tools=TOOLS)
    assert len(model_server.requests) == 1


@pytest.mark.parametrize(
    "name", [name for name, each in PROVIDER_FAULTS.items() if each.outcome == "retried"]
)
def test_a_passing_fault_that_lasts_is_named(model_server, name):
    fault = PROVIDER_FAULTS[name]
    model_server.script = in_turn(fault.answer)
    with pytest.raises(ProviderError, match=fault.named or None):
        Caller(model_server, args=fault.args, retries=0).ask()


@pytest.mark.parametrize(
    ("model", "answer", "named"),
    [
        ("azure/gpt-4o", ending("content_filter"), "content_filter"),
        (CLAUDE, claude("refusal"), "refusal"),
        (GEMINI, gemini(candidates=[{"finishReason": "PROHIBITED_CONTENT"}]), "PROHIBITED_CONTENT"),
        (GEMINI, gemini(promptFeedback={"blockReason": "OTHER"}), "OTHER"),
        (BEDROCK, bedrock("guardrail_intervened"), "guardrail_intervened"),
        (
            RESPONSES,
            responses(status="incomplete", incomplete_details={"reason": "content_filter"}),
            "filter",
        ),
    ],
)
@both_ways
def test_a_filter_is_named_and_paid_for(model_server, model, answer, named, way):
    model_server.script = in_turn(answer)
    caller = caller_of(model_server, model)
    with pytest.raises(ProviderError, match=f"content filter.*{named}"):
        way(caller)
    assert (len(model_server.requests), caller.spent.input_tokens) == (1, 100)


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (CLAUDE, claude("a_new_reason")),
        (GEMINI, gemini(candidates=[{"finishReason": "A_NEW_REASON"}])),
        (GEMINI, gemini(candidates=[{"finishReason": "OTHER"}])),
        (RESPONSES, responses(status="failed", error={"code": "server_error", "message": "It broke."})),
        ("dashscope/qwen-plus", Fault(429, "Check your plan.", "insufficient_quota", {"Retry-After": 0})),
    ],
)
@both_ways
def test_a_passing_fault_on_a_providers_own_route_is_retried(model_server, model, answer, way):
    model_server.script = in_turn(answer)
    with pytest.raises(ProviderError, match="after 2 tries"):
        way(caller_of(model_server, model, retries=1))


@pytest.mark.parametrize("model", [CLAUDE, "openai/gpt-4o", "azure/gpt-4o", "hosted_vllm/smol"])
def test_calls_on_a_loop_send_the_same_and_hold_no_thread_while_they_wait(model_server, model):
    together, inside = threading.Barrier(20), []

    def once_all_wait(request):
        if request.number > 1 and together.wait(60) == 0:
            inside.extend(
                frame.f_code.co_name
                for top in sys._current_frames().values()
                for frame, _ in traceback.walk_stack(top)
                if "pytest_birdinteract/models" in frame.f_code.co_filename
            )
        if request.number > 1:
            together.wait(60)
        return "Fine."

    async def ask_all():
        return await asyncio.gather(*(on_loop(partial(caller.ask, item=str(n))) for n in range(20)))

    model_server.script = once_all_wait
    caller = caller_of(model_server, model)
    caller.ask()
    assert {reply.content for reply in asyncio.run(ask_all())} == {"Fine."}
    assert inside.count("send") < 10
    assert all(request.body == model_server.requests[0].body for request in model_server.requests)


@pytest.mark.parametrize(
    ("answer", "content"), [(ending("a_new_reason", "Yes."), "Yes."), (ending("stop", usage=None), "")]
)
def test_a_usable_reply_or_an_ordinary_reason_is_the_models_own(model_server, answer, content):
    model_server.script = in_turn(answer)
    assert Caller(model_server, retries=0).ask().content == content


def test_geminis_malformed_call_is_its_move_and_is_paid_for(model_server):
    model_server.script = in_turn(gemini(candidates=[{"finishReason": "MALFORMED_FUNCTION_CALL"}]))
    caller = caller_of(model_server, GEMINI)
    assert caller.ask(tools=TOOLS).tool_calls == ()
    assert (len(model_server.requests), caller.spent.input_tokens, caller.spent.output_tokens) == (1, 100, 10)
    assert caller.spent.cost_usd > 0


def test_groqs_failed_call_is_the_models_move_and_keeps_the_cost_cap(model_server):
    model_server.script = in_turn(PROVIDER_FAULTS["groq-bad-call"].answer)
    caller = caller_of(model_server, "groq/openai/gpt-oss-120b", max_cost=1)
    assert caller.ask(tools=TOOLS).tool_calls == ()
    assert (len(model_server.requests), caller.calls.account.fatal) == (1, None)


@pytest.mark.parametrize("calls", [{}, {"tool_calls": [CALL | {"extra_content": {"signature": "s"}}]}])
@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("openrouter/google/gemini-3-pro", {"reasoning": "Hm.", "reasoning_details": [{"data": "sealed"}]}),
        ("openai/through-openrouter", {"reasoning_details": [{"data": "sealed"}]}),
        ("deepseek/deepseek-chat", {"reasoning_content": "Hm."}),
        ("openai/deepseek-chat", {"reasoning_content": ""}),
        ("openai/next-year", {"a_new_field": {"state": 1}}),
    ],
)
def test_a_replys_fields_go_back_as_they_came(model_server, model, fields, calls):
    answer = ending("stop", "Yes.", message=fields | calls | {"annotations": [], "refusal": None})
    sent = second_request(model_server, model, answer)["messages"][1]
    assert sent == {"role": "assistant", "content": "Yes.", **fields, **calls}


def test_the_responses_api_gets_its_phase_and_reasoning_back_in_order(model_server):
    text = [{"type": "output_text", "text": "Let me look.", "annotations": []}]
    answer = responses(
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "one"},
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary",
            "content": text,
        },
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "two"},
        {"type": "function_call", "id": "fc", "call_id": "call_1", "name": "look", "arguments": "{}"},
    )
    items = second_request(model_server, RESPONSES, answer)["input"][1:]
    assert [item.get("encrypted_content") or item.get("phase") or item["type"] for item in items] == [
        *("one", "commentary", "two", "function_call", "function_call_output")
    ]


def test_a_field_that_a_server_refuses_is_left_out_from_then_on(model_server):
    def strict(request):
        if "reasoning" in request.messages[1]:
            return Fault(400, "messages.1.assistant.reasoning: property is unsupported")
        return "Fine."

    model_server.script = strict
    caller = Caller(model_server)
    user = {"role": "user", "content": "Hello?"}
    for _ in range(2):
        assert caller.ask([user, {"role": "assistant", "content": "Yes.", "reasoning": "Hm."}, user]).content
    assert len(model_server.requests) == 3


@pytest.mark.parametrize(("prompt", "fits"), [(140_000, True), (200_001, False)])
def test_our_own_cap_does_not_overflow_claude_through_openrouter(model_server, prompt, fits):
    def router(request):
        cap = request.body["max_tokens"]
        if prompt + cap <= 200_000:
            return "Fine."
        return Fault(
            400,
            f"This endpoint's maximum context length is 200000 tokens. However, you requested about "
            f"{prompt + cap} tokens ({prompt - 900} of text input, 900 of tool input, {cap} in the output).",
        )

    model_server.script = router
    caller = caller_of(model_server, "openrouter/anthropic/claude-sonnet-4.5")
    if fits:
        assert caller.ask().content == "Fine."
        assert model_server.requests[-1].body["max_tokens"] == 60_000
    else:
        with pytest.raises(ContextOverflow):
            caller.ask()


def test_a_users_own_cap_of_zero_is_no_overflow(model_server):
    model_server.script = in_turn(Fault(400, "max_tokens must be at least 1, got 0."))
    with pytest.raises(FatalError, match="--birdi-model-arg"):
        Caller(model_server, args={"max_tokens": 0}).ask()


@pytest.mark.parametrize(("given", "context", "cut"), [({}, 32_768, False), ({"num_ctx": 4096}, 4096, True)])
def test_ollama_gets_a_long_context_and_a_cut_prompt_is_noticed(
    model_server, monkeypatch, given, context, cut
):
    monkeypatch.setenv("OLLAMA_API_BASE", model_server.url)

    def ollama(request):
        counted = min(5_900, request.body.get("options", {}).get("num_ctx", 4096))
        said = {"role": "assistant", "content": "Fine."}
        return Raw({"message": said, "done": True, "prompt_eval_count": counted, "eval_count": 2})

    model_server.script = ollama
    caller = caller_of(model_server, "ollama_chat/smol", args={"api_base": model_server.url, **given})
    caller.ask("every table " * 2_950)
    (chat,) = (request for request in model_server.requests if request.path == "/api/chat")
    assert chat.body["options"]["num_ctx"] == context
    assert ["num_ctx" in warning for warning in caller.calls.warnings] == [True] * cut


@pytest.mark.parametrize(
    ("text", "parser"),
    [
        ('<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call>', "hermes"),
        ("<tool_call>\n<function=look>\n</function>\n</tool_call>", "qwen3_coder"),
        ("[TOOL_CALLS]look{}", "mistral"),
        ('```json\n{"name": "look", "parameters": {}}\n```', "NAME"),
        ("I will look at it.", None),
    ],
)
def test_a_tool_call_that_arrives_as_text_names_the_parser(model_server, text, parser):
    model_server.script = in_turn(text)
    caller = Caller(model_server, model="openai/local")
    caller.ask(tools=TOOLS)
    found = [f"--tool-call-parser {parser}," in warning for warning in caller.calls.warnings]
    assert found == ([True] if parser else [])


def test_a_reply_after_the_timeout_is_counted_but_never_replayed(model_server, tmp_path):
    # Each half is within the HTTP client's own timeout, which is for one read.
    slow = Raw(ending("stop", "Late.").body, delay=1.6, pause=1.6)
    caller = Caller(model_server, args={"timeout": 2}, journal=tmp_path)
    model_server.script = in_turn(slow, "In time.")
    assert caller.ask(in_sequence=True).content == "In time."
    wait_until(lambda: caller.spent.calls == 2)
    model_server.script = in_turn("New.")
    caller.calls.begin("task_1")
    assert [caller.ask(in_sequence=True).content for _ in range(2)] == ["In time.", "New."]


def test_no_call_runs_out_of_retries_in_the_queue_of_a_token_limit(model_server):
    model_server.script = limit = TokenLimit(lambda request: "Fine.", per_minute=60_000, burst=0.1)
    caller = Caller(model_server, retries=1)
    futures = [caller.start("word" * (20 + number), item=f"task_{number}") for number in range(48)]
    assert [future.result(120).content for future in futures] == ["Fine."] * 48
    assert limit.refused


def test_a_limited_call_waits_to_see_whether_an_open_call_succeeds(model_server):
    answer = threading.Event()
    model_server.script = lambda request: (
        answer.wait(60) and "Slow." if request.number == 1 else "Fine." if answer.is_set() else busy(429)
    )
    caller = Caller(model_server, retries=1)
    caller.start(item="slow")
    wait_until(lambda: model_server.requests)
    limited = caller.start(item="limited")
    wait_until(lambda: len(model_server.requests) == 3)
    time.sleep(0.3)
    answer.set()
    assert limited.result(60).content == "Fine."


def test_ten_episodes_in_a_row_with_an_unknown_error_stop_the_run(model_server):
    model_server.script = lambda request: {"ok": "Fine.", "rude": ending("content_filter")}.get(
        request.last, Fault(400, "A wording that no list has.")
    )
    caller = Caller(model_server)

    def fail(text, items):
        for number in items:
            with pytest.raises(ProviderError):
                caller.ask(text, item=f"task_{number}")

    fail("bad", range(9))
    caller.ask("ok")
    fail("rude", range(10, 25))
    fail("bad", range(30, 39))
    caller.ask("ok", role="user")
    with pytest.raises(FatalError, match=r"10 episodes in a row.*no list has"):
        caller.ask("bad", item="task_39")


VLLM_REFUSALS = [
    "'max_tokens' is too large: {cap}. This model's maximum context length is 8192 tokens and your request "
    "has {prompt} input tokens ({cap} > 8192 - {prompt}).",
    "This model's maximum context length is 8192 tokens. However, you requested {cap} output tokens and your "
    "prompt contains at least {least} input tokens, for a total of at least 8193 tokens.",
]


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("refusal", VLLM_REFUSALS)
def test_a_protocols_cap_does_not_overflow_a_prompt_that_fits(model_server, refusal, name):
    def vllm(request):
        prompt, cap = int(request.last), request.body[name]
        said = refusal.format(cap=cap, prompt=prompt, least=8193 - cap)
        return "Fine." if prompt + cap <= 8192 else Fault(400, said)

    model_server.script = vllm
    caller = Caller(model_server)
    assert caller.ask("5900", arguments={name: 6000}).content == "Fine."
    assert any("cap of 6,000 tokens" in note for note in caller.calls.notes)
    with pytest.raises(ContextOverflow):
        caller.ask("8200", arguments={name: 6000})


def test_a_protocols_cap_above_the_models_maximum_is_lowered(model_server):
    refusal = Fault(400, "max_tokens is too large: 6000. This model supports at most 4096 completion tokens.")
    model_server.script = in_turn(refusal, "Fine.")
    assert Caller(model_server).ask(arguments={"max_tokens": 6000}).content == "Fine."
    assert model_server.requests[-1].body["max_tokens"] == 4096


@pytest.mark.parametrize("model", ["openai/deepseek-chat", "deepseek/deepseek-chat"])
def test_deepseek_gets_reasoning_on_a_message_that_its_model_did_not_write(model_server, model):
    refusal = Fault(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    model_server.script = lambda request: "Fine." if "reasoning_content" in request.messages[1] else refusal
    user = {"role": "user", "content": "Hello?"}
    messages = [user, {"role": "assistant", "content": "Handed in."}, user]
    assert caller_of(model_server, model).ask(messages).content == "Fine."
    model_server.script = in_turn(refusal)
    with pytest.raises(ProviderError, match="passed back"):
        caller_of(model_server, model).ask(messages)


@pytest.mark.parametrize("name", [name for name, each in PROVIDER_FAULTS.items() if each.outcome == "played"])
def test_a_simulators_bad_call_is_no_answer_even_where_any_reply_would_do(model_server, name):
    caller, fault = Caller(model_server), PROVIDER_FAULTS[name]
    model_server.script = fault.striking(lambda request: "Fine.", times=1)
    assert caller.ask(role="user").content == "Fine."
    model_server.script = in_turn(fault.answer)
    with pytest.raises(SimulatorError, match="could not be read"):
        caller.ask(role="user")
