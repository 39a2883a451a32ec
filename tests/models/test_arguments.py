import logging

import pytest

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, UsageError
from pytest_birdinteract.core.settings import ModelSpec, Price
from pytest_birdinteract.models.library import missing_keys
from tests.models.calling import APIS, TOOLS, Caller
from tests.support.model_server import KEY, Fault, Raw, Reply, in_turn

REFUSALS = [
    "Unsupported value: 'temperature' does not support 0 with this model.",
    "`temperature` may only be set to 1 when thinking is enabled.",
    "`temperature` is deprecated for this model.",
]


@pytest.mark.parametrize(
    ("given", "sent"), [({}, 0), ({"temperature": 0.7}, 0.7), ({"temperature": None}, None)]
)
def test_temperature_is_zero_unless_given_and_no_cap_is_added(model_server, given, sent):
    caller = Caller(model_server, args=given)
    caller.ask()
    body = model_server.requests[0].body
    assert body.get("temperature") == sent
    assert not {"max_tokens", "max_completion_tokens", "tools"} & set(body)
    assert caller.calls.notes == ()


def test_a_temperature_that_litellm_refuses_is_dropped_and_noted(model_server, tmp_path):
    Caller(model_server, model="o3", retries=0, journal=tmp_path).ask()
    assert "temperature" not in model_server.requests[0].body
    (note,) = Caller(model_server, model="o3", journal=tmp_path).calls.notes
    assert "o3 refuses temperature=0" in note


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_temperature_that_the_provider_refuses_is_dropped_once(model_server, api, refusal):
    model_server.script = lambda request: Fault(400, refusal) if "temperature" in request.body else "Fine."
    caller = Caller(model_server, api, retries=0)
    assert caller.ask().content == caller.ask().content == "Fine."
    assert (len(model_server.requests), len(caller.calls.notes)) == (3, 1)


def test_a_temperature_that_the_user_chose_is_never_dropped(model_server):
    with pytest.raises(FatalError, match="temperature"):
        Caller(model_server, model="o3", args={"temperature": 0.5}).ask()


def test_tool_arguments_go_only_with_tools(model_server):
    caller = Caller(model_server, args={"tool_choice": "required"})
    caller.ask(tools=TOOLS)
    caller.ask()
    assert [request.body.get("tool_choice") for request in model_server.requests] == ["required", None]


@pytest.mark.parametrize(
    ("given", "cap"), [({}, 64000), ({"reasoning_effort": "high"}, 64000), ({"max_tokens": 9}, 9)]
)
def test_claude_may_write_up_to_its_maximum(model_server, given, cap):
    Caller(model_server, "anthropic", args=given).ask()
    assert model_server.requests[0].body["max_tokens"] == cap


@pytest.mark.parametrize(
    ("refusal", "cap"),
    [
        ("max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens", 8192),
        ("input length and `max_tokens` exceed context limit: 150000 + 64000 > 200000", 50000),
    ],
)
def test_our_own_cap_never_fails_a_call(model_server, refusal, cap):
    model_server.script = in_turn(Fault(400, refusal), "Fine.")
    assert Caller(model_server, "anthropic", retries=0).ask().content == "Fine."
    assert model_server.requests[-1].body["max_tokens"] == cap


def test_a_prompt_that_leaves_no_room_overflows(model_server):
    refusal = "input length and `max_tokens` exceed context limit: 200000 + 64000 > 200000"
    model_server.script = in_turn(Fault(400, refusal))
    with pytest.raises(ContextOverflow):
        Caller(model_server, "anthropic").ask()


@pytest.mark.parametrize(
    ("api", "role", "marks"), [("anthropic", "agent", 2), ("anthropic", "user", 0), ("openai", "agent", 0)]
)
def test_prompt_caching_is_asked_for_where_it_pays(model_server, api, role, marks):
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Rules."},
        {"role": "user", "content": "Hello?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Done."},
    ]
    Caller(model_server, api).ask(messages, role=role, tools=TOOLS)
    assert str(model_server.requests[0].body).count("cache_control") == marks
    assert "cache_control" not in str(messages)


@pytest.mark.parametrize(("args", "marks"), [({}, 1), ({"cache_control_injection_points": []}, 0)])
def test_only_the_user_can_turn_prompt_caching_off(model_server, args, marks):
    of_the_adk = {"max_tokens": 4096, "cache_control_injection_points": None}
    Caller(model_server, "anthropic", args=args).ask(tools=TOOLS, arguments=of_the_adk)
    assert str(model_server.requests[0].body).count("cache_control") == marks


def test_a_growing_message_is_marked_where_the_next_call_reads_it(model_server):
    caller, marked = Caller(model_server, "anthropic"), None
    for turns in (6, 7, 11):
        text = "".join(f"Turn {n}: {'word ' * 300}\n\n" for n in range(turns)) + "You:"
        caller.ask([{"role": "user", "content": text}], role="agent")
        (message,) = model_server.requests[-1].messages
        texts = [block["text"] for block in message["content"]]
        assert "".join(texts) == text
        assert marked is None or texts[: len(marked)] == marked
        assert ["cache_control" in block for block in message["content"]][-2:] == [True, False]
        marked = texts[:-1]
    caller.ask([{"role": "user", "content": "Too short to cache."}], role="agent")
    assert "cache_control" not in str(model_server.requests[-1].body)


@pytest.mark.parametrize(
    ("setup", "dollars_per_million"),
    [
        ({"api": "openai"}, 400 * 2.5 + 600 * 1.25 + 10 * 10),
        ({"api": "anthropic"}, 100 * 3 + 600 * 0.3 + 300 * 3.75 + 10 * 15),
        ({"prices": {"openai/gpt-4o": Price(1, 2)}}, 1020),
        ({"model": "openai/mine", "prices": {"mine": Price(1, 2)}}, 1020),
        ({"model": "openai/mine", "prices": {"openai/mine": Price(0, 0)}}, 0),
        (
            {"model": "openai/ours", "args": {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}},
            1020,
        ),
        ({"model": "openai/mine"}, None),
        ({"model": "openai/gpt-99"}, None),
        ({"api": "anthropic", "model": "anthropic/claude-sonnet-99"}, None),
    ],
)
def test_cost(model_server, setup, dollars_per_million):
    model_server.script = in_turn(
        Reply("Hi.", input_tokens=1000, cache_read_tokens=600, cache_write_tokens=300)
    )
    caller = Caller(model_server, **setup)
    caller.ask()
    spent = caller.spent
    assert (spent.input_tokens, spent.cached_input_tokens, spent.output_tokens) == (1000, 600, 10)
    assert spent.cost_usd == (dollars_per_million and pytest.approx(dollars_per_million / 1e6))


@pytest.mark.parametrize("max_cost", [None, 5])
def test_a_reply_without_token_counts_has_no_cost_and_defeats_a_cap(model_server, max_cost):
    model_server.script = in_turn(Raw({"choices": [{"message": {"content": "Hi."}}]}))
    caller = Caller(model_server, max_cost=max_cost)
    caller.start().exception(60)
    assert caller.spent.cost_usd is None
    assert ("--birdi-max-cost" in (caller.calls.account.fatal or "")) == bool(max_cost)


@pytest.mark.parametrize(
    ("setup", "fix"),
    [
        ({"model": "gtp-4o"}, "openai/gtp-4o"),
        ({"args": {"api_key": None}}, "OPENAI_API_KEY"),
        ({"api": "anthropic", "args": {"api_key": ""}}, "ANTHROPIC_API_KEY"),
        ({"model": "openai/mine", "max_cost": 5}, "--birdi-price=openai/mine=IN,OUT"),
        ({"model": "openai/gpt-99", "max_cost": 5}, "--birdi-price"),
        ({"args": {"stream": True}}, "cannot set stream"),
    ],
)
def test_a_model_that_cannot_be_called_is_refused_before_any_call(model_server, capsys, setup, fix):
    with pytest.raises(UsageError, match=fix):
        Caller(model_server, **setup)
    assert model_server.requests == []
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "value", "missing"),
    [
        ("gpt-4o", None, ["OPENAI_API_KEY"]),
        ("gpt-4o", "", ["OPENAI_API_KEY"]),
        ("gpt-4o", KEY, []),
        ("claude-sonnet-4-5", KEY, ["ANTHROPIC_API_KEY"]),
        ("hosted_vllm/mine", None, []),
        ("ollama_chat/mine", None, []),
        ("azure/mine", None, []),
    ],
)
def test_missing_keys(monkeypatch, name, value, missing):
    if value is not None:
        monkeypatch.setenv("OPENAI_API_KEY", value)
    assert missing_keys(ModelSpec(name)) == missing


@pytest.mark.parametrize("api", APIS)
def test_debug_logs_hold_neither_prompts_nor_keys(model_server, caplog, capsys, api):
    caplog.set_level(logging.DEBUG)
    model_server.script = in_turn(Fault(503, KEY, headers={"Retry-After": 0}), "Fine.")
    Caller(model_server, api).ask("SELECT secret_column")
    printed = caplog.text + "".join(capsys.readouterr())
    assert "secret_column" not in printed
    assert KEY not in printed
