"""One role's model: makes a single call through litellm, and says what it came to."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelRequest
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.secrets import Scrubber
from pytest_birdinteract.core.settings import Role, Settings
from pytest_birdinteract.core.waiting import can_pause, pause_for
from pytest_birdinteract.models.cache import ADDRESS_ARGS
from pytest_birdinteract.models.caps import models_maximum, room_left
from pytest_birdinteract.models.endings import ending_fault, gemini_bad_call, is_bad_call
from pytest_birdinteract.models.faults import NO_ROOM_FOR_A_REPLY, CallFault, FaultKind, diagnose
from pytest_birdinteract.models.journal import CallResult
from pytest_birdinteract.models.library import (
    Pricing,
    is_alike_when_async,
    is_ollama,
    listed_facts,
    load_litellm,
    missing_keys,
    provider_of,
)
from pytest_birdinteract.models.replies import (
    as_mapping,
    cached_tokens,
    extra_field_names,
    first_choice,
    read_reply,
    sendable,
)
from pytest_birdinteract.models.symptoms import warnings_for

_CALL_TIMEOUT = 600
# Ollama's own default is about 4,000 tokens, and it cuts a longer prompt without a word.
_OLLAMA_CONTEXT = 32_768
_RESERVED_ARGS = ("model", "messages", "tools", "stream")
_TOKEN_CAPS = ("max_tokens", "max_completion_tokens")
_TOOL_ARGS = ("tool_choice", "parallel_tool_calls")
_ARG_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(
        ("timeout", "request_timeout", "temperature", "top_p", *_TOKEN_CAPS), (int | float, "a number")
    ),
    **dict.fromkeys(("headers", "extra_headers", "extra_body"), (Mapping, "a JSON object, in shell quotes")),
    **dict.fromkeys(ADDRESS_ARGS, (str, "a URL")),
}
# The first message is shared by a database's tasks, and the last by the conversation's next call.
_CACHE_POINTS = ({"location": "message", "index": 0}, {"location": "message", "index": -1})
_UNKNOWN_FIELD = re.compile(r"unsupported|unknown|unrecognized|not (permitted|allowed)", re.IGNORECASE)
_MISSING_REASONING = re.compile(
    r"reasoning_content.{0,60}(passed back|missing)|Missing.{0,3}reasoning_content"
)
_ADVICE = {
    FaultKind.KEY: "The provider refused the key for {model}. Check it in the environment or {option}-arg.",
    FaultKind.PERMISSION: "The key has no permission to use {model}. Check the account, or change {option}.",
    FaultKind.QUOTA: "The quota for {model} is exhausted. Add credit or wait for it to renew.",
    FaultKind.UNKNOWN_MODEL: "The provider does not know {model}. Check {option} and any api_base.",
    FaultKind.UNAVAILABLE: "The provider does not offer {model} in this region or way. Check {option}.",
    FaultKind.NO_TOOLS: "Function calling is not available for {model}. Use --birdi-agent=text.",
    FaultKind.ARGUMENT: "An argument was refused for {model}. Check {option}-arg.",
}


class ModelClient:
    """The client for one role's model.

    Making one raises `UsageError` if the model cannot be called as it is set up. `timeout` is the seconds
    that one attempt may take, or None. `pauses` says that `call` may be run under `waiting.on_loop`.
    """

    def __init__(self, role: Role, settings: Settings) -> None:
        self._litellm = load_litellm()
        self._spec = spec = settings.models[role]
        self.title = f"the {role} model {spec.name}"
        self._option = "--birdi-model" if role == "agent" or spec.defaulted else f"--birdi-{role}-model"
        # Made after the import, which may have loaded keys from a .env file.
        self._scrub = Scrubber(model.args for model in settings.models.values())
        self._pricing = Pricing(spec, settings.prices)
        self._check(needs_price=settings.max_cost is not None)
        self._arguments = {"temperature": 0, "timeout": _CALL_TIMEOUT, **self._claude_arguments(role)}
        if is_ollama(spec):
            self._arguments["num_ctx"] = _OLLAMA_CONTEXT
        self._arguments |= {**spec.args, "max_retries": 0, "num_retries": 0}
        self.timeout: float | None = spec.args.get("request_timeout") or self._arguments["timeout"]
        self.pauses = is_alike_when_async(spec)
        self._notes: tuple[str, ...] = ()
        self._refused_fields: frozenset[str] = frozenset()
        self._needs_reasoning = False

    def call(self, request: ModelRequest) -> CallResult:
        """Raises `CallFault`. A default of ours that the model refuses is changed for another try."""
        arguments = self._arguments_for(request)
        while True:
            sent = self._with_accepted_fields(request)
            try:
                return self._read(sent, *self._send(sent, arguments))
            except CallFault as fault:
                if (
                    self._drop_temperature(fault, arguments)
                    or self._lower_cap(fault, arguments, request)
                    or self._require_reasoning(fault, sent)
                    or self._drop_fields(fault, sent)
                ):
                    continue
                if fault.kind is FaultKind.BAD_CALL:
                    # The provider refused the request, so there are no token counts and nothing to pay.
                    empty = CallResult(Usage(1), read_reply({}, ()), notes=self._notes)
                    return _judged(request, empty, bad_call=True)
                if NO_ROOM_FOR_A_REPLY.search(str(fault)) and _caps_below_one(arguments):
                    raise CallFault(FaultKind.ARGUMENT, str(fault)) from None
                # A simulator or a judge that overflows is a fault of the set-up, and not the agent's.
                if fault.kind is not FaultKind.OVERFLOW or request.role != "agent":
                    raise
                overflow = f"The conversation does not fit the context window of {self.title} ({fault})"
                return CallResult(overflow=overflow, notes=self._notes)

    def advice(self, fault: CallFault) -> str | None:
        """The message for a fault that every other call would meet too."""
        if fault.kind not in _ADVICE:
            return None
        return f"{_ADVICE[fault.kind].format(model=self.title, option=self._option)} ({fault})"

    def _arguments_for(self, request: ModelRequest) -> dict[str, Any]:
        """The protocol's arguments replace our defaults, but not the user's own."""
        own = {*self._spec.args, *(_TOKEN_CAPS if self._spec.args.keys() & _TOKEN_CAPS else ())}
        if self._arguments["temperature"] is None:
            own.add("temperature")
        return self._arguments | {name: value for name, value in request.arguments.items() if name not in own}

    def _check(self, *, needs_price: bool) -> None:
        name, option = self._spec.name, self._option
        if reserved := [arg for arg in _RESERVED_ARGS if self._spec.args.get(arg)]:
            raise UsageError(f"{option}-arg cannot set {reserved[0]}, which the plugin decides. Remove it.")
        for arg, (kind, wanted) in _ARG_TYPES.items():
            # litellm would report a wrong type as a failed connection, which every episode retries.
            if not isinstance(self._spec.args.get(arg), kind | None):
                raise UsageError(f"{option}-arg={arg} must be {wanted}.")
        if provider_of(self._spec) is None:
            raise UsageError(
                f"{option}={name}: litellm does not know this model. Check the spelling, or put its provider "
                f"first: for an OpenAI-compatible server, openai/{name} with {option}-arg=api_base=URL."
            )
        if missing := missing_keys(self._spec):
            raise UsageError(
                f"There is no key for {self.title}. Set {' and '.join(missing)}, or give "
                f"{option}-arg=api_key=KEY (any text, if the server needs no key)."
            )
        if needs_price and not self._pricing.known:
            raise UsageError(
                f"--birdi-max-cost needs the price of {name}, which litellm does not know. "
                f"Add --birdi-price={name}=IN,OUT in dollars per million tokens."
            )

    def _claude_arguments(self, role: Role) -> dict[str, Any]:
        """Claude must be asked to cache prompts, and must be given a token cap."""
        provider, facts = provider_of(self._spec), listed_facts(self._spec)
        if provider != "anthropic" and "claude" not in self._spec.name.lower():
            return {}
        arguments: dict[str, Any] = {}
        # Left alone, litellm allows as little as 4,096 tokens beyond the thinking budget.
        if facts.get("max_output_tokens") and not any(cap in self._spec.args for cap in _TOKEN_CAPS):
            arguments["max_tokens"] = facts["max_output_tokens"]
        # Writing to the cache costs extra, and only the agent sends its messages again.
        if role == "agent" and (provider == "anthropic" or facts.get("supports_prompt_caching")):
            arguments["cache_control_injection_points"] = _CACHE_POINTS
        return arguments

    def _drop_temperature(self, fault: CallFault, arguments: dict[str, Any]) -> bool:
        refused = (
            fault.kind in (FaultKind.ARGUMENT, FaultKind.PERMANENT) and "temperature" in str(fault).lower()
        )
        if not refused or arguments["temperature"] != 0:
            return False
        self._note("refuses temperature=0, so it ran at its default temperature.")
        arguments["temperature"] = self._arguments["temperature"] = None
        return True

    def _lower_cap(self, fault: CallFault, arguments: dict[str, Any], request: ModelRequest) -> bool:
        """Some refuse a cap above the model's maximum, or above the room that the prompt leaves."""
        if any(cap in self._spec.args for cap in _TOKEN_CAPS):
            return False
        name = next((cap for cap in reversed(_TOKEN_CAPS) if arguments.get(cap)), "max_tokens")
        if cap := models_maximum(fault):
            self._arguments[name] = cap
        else:
            cap = room_left(fault, arguments.get(name))
        if cap is None or not 0 < cap < (arguments.get(name) or cap + 1):
            return False
        if official := request.arguments.get(name):
            self._note(f"refused the protocol's cap of {official:,} tokens, so some calls had a lower one.")
        arguments[name] = cap
        return True

    def _require_reasoning(self, fault: CallFault, sent: ModelRequest) -> bool:
        """DeepSeek wants it on every assistant message, also on one that its model did not write."""
        if not (_MISSING_REASONING.search(str(fault)) and any(map(_lacks_reasoning, sent.messages))):
            return False
        self._needs_reasoning = True
        self._note("wants reasoning_content on every assistant message, so one with none got a blank.")
        return "reasoning_content" not in self._refused_fields

    def _drop_fields(self, fault: CallFault, sent: ModelRequest) -> bool:
        """A strict server refuses a field of its own reply, and names it."""
        if fault.kind not in (FaultKind.ARGUMENT, FaultKind.PERMANENT) or not _UNKNOWN_FIELD.search(
            str(fault)
        ):
            return False
        named = extra_field_names(sent.messages) & set(re.findall(r"\w+", str(fault)))
        self._refused_fields |= named
        for name in sorted(named):
            self._note(f"refuses the field {name} of its own replies, so it was not sent back.")
        return bool(named)

    def _note(self, text: str) -> None:
        self._notes = tuple(dict.fromkeys([*self._notes, f"{self._spec.name} {text}"]))

    def _with_accepted_fields(self, request: ModelRequest) -> ModelRequest:
        refused = self._refused_fields
        filled = (
            {**each, "reasoning_content": " "} if self._needs_reasoning and _lacks_reasoning(each) else each
            for each in request.messages
        )
        messages = [{name: value for name, value in each.items() if name not in refused} for each in filled]
        return replace(request, messages=messages)

    def _send(
        self, request: ModelRequest, arguments: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any], float | None]:
        """The reply in the OpenAI shape, the provider's own body, and litellm's figure for the cost."""
        given = {name: value for name, value in arguments.items() if request.tools or name not in _TOOL_ARGS}
        given |= {"model": self._spec.name, "messages": request.messages, "tools": request.tools or None}
        seen: dict[str, Any] = {}
        # Some quote the reply. pytest resets the filters for every test, so once is not enough.
        warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")
        try:
            response = self._completion(
                **{name: sendable(value) for name, value in given.items() if value is not None},
                logger_fn=lambda details: seen.setdefault(
                    details["log_event_type"], details.get("original_response")
                ),
            )
            return response.model_dump(), _received(seen), response._hidden_params.get("response_cost")
        except Exception as error:
            received = _received(seen)
            if body := _rejected_completion(received) or gemini_bad_call(received):
                return body, received, None
            prompt = "\n".join(str(message.get("content")) for message in request.messages)
            raise diagnose(error, prompt, self._scrub) from None

    def _completion(self, **arguments: Any) -> Any:
        if can_pause():
            return pause_for(self._litellm.acompletion(**arguments))
        return self._litellm.completion(**arguments)

    def _read(
        self,
        request: ModelRequest,
        body: Mapping[str, Any],
        received: Mapping[str, Any],
        reported_cost: float | None,
    ) -> CallResult:
        reply = read_reply(body, request.messages, received)
        usage = Usage(1, reply.input_tokens, reply.output_tokens, cached_tokens(body), 0, int(reply.cut_off))
        usage = replace(usage, cost_usd=self._pricing.cost(usage, reported_cost))
        if fault := ending_fault(reply, body, received):
            fault.paid = usage if usage.input_tokens or usage.output_tokens else None
            raise fault
        seen = tuple(warnings_for(request, reply, self._spec.name, self._option))
        result = CallResult(usage, reply, notes=self._notes, warnings=seen)
        return _judged(request, result, bad_call=is_bad_call(body, received))


def _judged(request: ModelRequest, result: CallResult, *, bad_call: bool) -> CallResult:
    """The result, without its reply if the request does not accept that."""
    reply = result.deliver()
    # The agent answers for its own bad call, but not for the simulator's.
    if bad_call and request.role != "agent" and not reply.content.strip():
        return replace(result, reply=None, unusable="could not be read by its provider")
    if request.accept is None or (not reply.cut_off and re.search(request.accept, reply.content)):
        return result
    # The reply is not quoted, because a simulator's may hold gold.
    why = "was not in the form asked for" if reply.content.strip() else "was empty"
    return replace(result, reply=None, unusable="was cut off at the token limit" if reply.cut_off else why)


def _lacks_reasoning(message: Message) -> bool:
    return message.get("role") == "assistant" and not message.get("reasoning_content")


def _caps_below_one(arguments: Mapping[str, Any]) -> bool:
    return any(arguments.get(cap) is not None and arguments[cap] < 1 for cap in _TOKEN_CAPS)


def _received(seen: Mapping[str, Any]) -> Mapping[str, Any]:
    """The provider's own body, from what litellm logged."""
    logged = seen.get("post_api_call")
    try:
        return as_mapping(json.loads(logged) if isinstance(logged, str) else logged)
    except ValueError:
        return {}


def _rejected_completion(received: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """litellm raises on some replies, such as one with a list as its content, or with no message."""
    choice = first_choice(received)
    readable = isinstance(choice.get("message"), Mapping) or choice.get("finish_reason") == "content_filter"
    return received if readable and not received.get("error") else None
