"""Sends one request through litellm, and reads what comes back."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.errors import START_A_NEW_RUN, UsageError
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.secrets import Scrubber
from pytest_birdinteract.core.settings import ModelSpec, Role
from pytest_birdinteract.models.account import Account
from pytest_birdinteract.models.adjustments import Adjustments
from pytest_birdinteract.models.arguments import (
    TOKEN_CAPS,
    Arguments,
    model_option,
    require_callable,
    token_cap,
)
from pytest_birdinteract.models.endings import ending_fault, gemini_bad_call, is_bad_call, is_silent_simulator
from pytest_birdinteract.models.faults import CAP_REACHED, NO_ROOM_FOR_A_REPLY, CallFault, FaultKind, diagnose
from pytest_birdinteract.models.library import (
    Pricing,
    completion,
    has_async_route,
    load_litellm,
    responses_route,
)
from pytest_birdinteract.models.prompt_cache import with_growing_message_marked
from pytest_birdinteract.models.replies import (
    as_mapping,
    cached_tokens,
    excess_of,
    first_choice,
    read_reply,
    sendable,
)
from pytest_birdinteract.models.results import CallResult
from pytest_birdinteract.models.retirement import retirement_warning
from pytest_birdinteract.models.streams import STREAM_TIMEOUT, read_stream
from pytest_birdinteract.models.symptoms import Symptoms

_TOOL_ARGS = ("tool_choice", "parallel_tool_calls")
_ADVICE = {
    FaultKind.KEY: "The provider refused the key for {model}. Check it in the environment or {option}-arg.",
    FaultKind.PERMISSION: "The key has no permission to use {model}. Check the account, or change {option}.",
    FaultKind.QUOTA: "The quota for {model} is exhausted. Add credit or wait for it to renew.",
    FaultKind.UNKNOWN_MODEL: "The provider does not know {model}. Check {option} and any api_base.",
    FaultKind.UNAVAILABLE: "The provider does not offer {model} in this region or way. Check {option}.",
    FaultKind.NO_TOOLS: "Function calling is not available for {model}. Use --birdi-agent=text.",
    FaultKind.ARGUMENT: "An argument was refused for {model}. Check {option}-arg.",
    FaultKind.NEEDS_RESPONSES: "The provider wants the Responses API for {model}. Use {option}={route}.",
    FaultKind.NO_TEXT_AT_CAP: (
        f"No text came from {{model}} before its token cap. {START_A_NEW_RUN} "
        "{simulator}-arg=max_tokens={more}, or with a simulator that does not think."
    ),
}
_ROOM_TO_THINK = 16_000


class Resend(Exception):
    """A refusal that an adjustment cures. The call is sent again with these `arguments`."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments


class Client:
    """The sender of one model's requests. Making one raises `UsageError` if the model cannot be called.

    `retirement` is the warning for a model that is retired, or soon will be.
    `pauses` says that `send` may be run under `waiting.on_loop`.
    """

    def __init__(self, spec: ModelSpec, role: Role | None, account: Account) -> None:
        load_litellm()
        self._spec, prefix = spec, account.prefix
        self._simulator_option = model_option(prefix, "user")
        self.title = f"the {role} model {spec.name}" if role else f"the model {spec.name}"
        self._option = model_option(prefix, None if spec.defaulted else role)
        # Made after the import, which may have loaded keys from a .env file.
        self._scrub = Scrubber(each.args for each in account.specs)
        self._pricing = Pricing(spec, account.prices)
        require_callable(spec, self.title, self._option)
        if account.max_cost is not None and not self._pricing.known:
            raise UsageError(
                f"{prefix}max-cost needs the price of {spec.name}, which litellm does not know. "
                f"Add {prefix}price={spec.name}=IN,OUT in dollars per million tokens."
            )
        self.adjustments = Adjustments(spec, role)
        self._symptoms = Symptoms(spec.name, self._option)
        self.pauses = has_async_route(spec)
        self.retirement = retirement_warning(spec)

    def timeout(self, arguments: Arguments) -> float | None:
        """The seconds that one attempt may take."""
        own = self._spec.args
        if arguments.get("stream") and not own.keys() & {"timeout", "request_timeout"}:
            return STREAM_TIMEOUT
        seconds: float | None = own.get("request_timeout") or arguments["timeout"]
        return seconds

    def send(self, request: ModelRequest, arguments: Arguments) -> CallResult:
        """Send the request once. Raises `CallFault` or `Resend`."""
        sent = self.adjustments.with_accepted_fields(request)
        try:
            result = self._read(sent, token_cap(arguments), *self._send(sent, arguments))
        except CallFault as fault:
            if changed := self.adjustments.after(fault, sent, arguments):
                raise Resend(changed) from None
            result = self._as_result(fault, request, arguments)
        return replace(result, notes=self.adjustments.notes)

    def advice(self, fault: CallFault) -> str | None:
        """The message for a fault that every other call would meet too."""
        if fault.kind not in _ADVICE:
            return None
        advice = _ADVICE[fault.kind].format(
            model=self.title,
            option=self._option,
            route=responses_route(self._spec),
            simulator=self._simulator_option,
            more=max(_ROOM_TO_THINK, 2 * int(token_cap(self._spec.args))),
        )
        retired = f" {self.retirement}" if self.retirement and fault.kind is FaultKind.UNKNOWN_MODEL else ""
        return f"{advice} ({fault}){retired}"

    def _as_result(self, fault: CallFault, request: ModelRequest, arguments: Arguments) -> CallResult:
        """A bad tool call and an agent's overflow are the model's own doing. Any other fault is raised."""
        if fault.kind is FaultKind.BAD_CALL:
            # The provider refused the request, so there are no token counts and nothing to pay.
            return _judged(request, CallResult(Usage(1), read_reply({}, ())), bad_call=True)
        if NO_ROOM_FOR_A_REPLY.search(str(fault)) and _caps_below_one(arguments):
            raise CallFault(FaultKind.ARGUMENT, str(fault)) from None
        if request.role == "user" and CAP_REACHED.search(str(fault)):
            raise CallFault(FaultKind.NO_TEXT_AT_CAP, str(fault)) from None
        # A simulator or a judge that overflows is a fault of the set-up, and not the agent's.
        if fault.kind is not FaultKind.OVERFLOW or request.role != "agent":
            raise fault
        overflow = f"The conversation does not fit the context window of {self.title} ({fault})"
        return CallResult(overflow=overflow)

    def _send(
        self, request: ModelRequest, arguments: Arguments
    ) -> tuple[Mapping[str, Any], Mapping[str, Any], float | None]:
        """The reply in the OpenAI shape, the provider's own body, and litellm's figure for the cost."""
        given = {name: value for name, value in arguments.items() if request.tools or name not in _TOOL_ARGS}
        given |= {"model": self._spec.name, "messages": request.messages, "tools": request.tools or None}
        given = with_growing_message_marked(given)
        logged: list[object] = []
        # Some quote the reply. pytest resets the filters for every test, so once is not enough.
        warnings.filterwarnings("ignore", category=UserWarning, module="pydantic")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="litellm")
        try:
            response = (read_stream if given.get("stream") else completion)(
                **{name: sendable(value) for name, value in given.items() if value is not None},
                logger_fn=lambda details: logged.append(details.get("original_response")),
            )
            return response.model_dump(), _received(logged), response._hidden_params.get("response_cost")
        except CallFault:
            raise
        except Exception as error:
            received = _received(logged)
            if body := _rejected_completion(received) or gemini_bad_call(received):
                return body, received, None
            prompt = "\n".join(str(message.get("content")) for message in request.messages)
            raise diagnose(error, prompt, self._scrub) from None

    def _read(
        self,
        request: ModelRequest,
        cap: float,
        body: Mapping[str, Any],
        received: Mapping[str, Any],
        reported_cost: float | None,
    ) -> CallResult:
        reply = self.adjustments.stopped(request, read_reply(body, request.messages, received))
        usage = Usage(1, reply.input_tokens, reply.output_tokens, cached_tokens(body), 0, int(reply.cut_off))
        usage = replace(usage, cost_usd=self._pricing.cost(usage, reported_cost))
        excess = excess_of(reply)
        fault = CallFault(FaultKind.PERMANENT, excess) if excess else ending_fault(reply, body, received)
        # With no cap of ours or the user's, a request that can reject its reply is simply sent again.
        if not fault and is_silent_simulator(request.role, reply) and (cap or not request.accept):
            fault = CallFault(FaultKind.NO_TEXT_AT_CAP, f"it used {reply.output_tokens:,} tokens")
        if fault:
            fault.paid = usage if usage.input_tokens or usage.output_tokens else None
            raise fault
        seen = tuple(self._symptoms.warnings_for(request, reply))
        result = CallResult(usage, reply, warnings=seen)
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


def _caps_below_one(arguments: Arguments) -> bool:
    return any(arguments.get(cap) is not None and arguments[cap] < 1 for cap in TOKEN_CAPS)


def _received(logged: Sequence[object]) -> Mapping[str, Any]:
    """The provider's own body, from what litellm logged. Before an async call's, it logs the coroutine."""
    body = next((each for each in logged if isinstance(each, str | Mapping)), None)
    try:
        return as_mapping(json.loads(body) if isinstance(body, str) else body)
    except ValueError:
        return {}


def _rejected_completion(received: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """litellm raises on some replies, such as one with a list as its content, or with no message."""
    choice = first_choice(received)
    readable = isinstance(choice.get("message"), Mapping) or choice.get("finish_reason") == "content_filter"
    return received if readable and not received.get("error") else None
