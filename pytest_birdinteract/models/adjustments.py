"""Changes a call to suit a model that refused it, where the refused part is ours and not the user's."""

import re
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply, ModelRequest
from pytest_birdinteract.core.settings import ModelSpec, Role
from pytest_birdinteract.models.arguments import (
    TOKEN_CAPS,
    Arguments,
    default_arguments,
    has_own_cap,
    token_cap,
)
from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.library import provider_of
from pytest_birdinteract.models.replies import cut_at_stop, extra_field_names

_REFUSED = (FaultKind.ARGUMENT, FaultKind.PERMANENT)
_UNKNOWN_FIELD = re.compile(r"unsupported|unknown|unrecognized|not (permitted|allowed)", re.IGNORECASE)
_MISSING_REASONING = re.compile(
    r"reasoning_content.{0,60}(passed back|missing)|Missing.{0,3}reasoning_content"
)
_ABOVE_MAXIMUM = re.compile(
    r"(?:max_tokens: \d+ >|tokens you requested exceeds the model limit of|model supports at most) (\d+)"
)
_ABOVE_ROOM = re.compile(r"exceed context limit: (?P<prompt>\d+) \+ \d+ > (?P<context>\d+)")
_ABOVE_ROOM_ON_VLLM = re.compile(r"\(\d+ > (?P<context>\d+) - (?P<prompt>\d+)\)")
_TOTAL_ABOVE_CONTEXT = re.compile(
    r"context length is (\d+) tokens.{0,40}?(\d+) tokens \(.{0,120}?(\d+) in the (?:output|completion)"
)
_SMALLEST_GUESS = 128
_STOP = re.compile(r"\bstop(?:_?sequences)?\b", re.IGNORECASE)
_NEWER_CAP = re.compile(r"use .?max_completion_tokens", re.IGNORECASE)
# Anthropic asks for a stream above this cap, because the reply may then take over ten minutes.
_LONGEST_UNSTREAMED = 21_333


class Adjustments:
    """What has been learnt of one model from its refusals. `notes` tell the user of each change."""

    def __init__(self, spec: ModelSpec, role: Role | None) -> None:
        self._spec = spec
        self.defaults = default_arguments(spec, role)
        self.notes: tuple[str, ...] = ()
        self._refused_fields: frozenset[str] = frozenset()
        self._needs_reasoning = False
        self._takes_stop = self._takes_max_tokens = True
        self._streams_long_replies = provider_of(spec) == "anthropic"

    def arguments_for(self, request: ModelRequest) -> Arguments:
        """The protocol's arguments replace our defaults, but not the user's own, and not the prompt cache."""
        own = {"cache_control_injection_points", *self._spec.args}
        own.update(TOKEN_CAPS if has_own_cap(self._spec) else ())
        if self.defaults["temperature"] is None:
            own.add("temperature")
        if not self._takes_stop:
            own.add("stop")
        given = self.defaults | {name: value for name, value in request.arguments.items() if name not in own}
        if not self._takes_max_tokens:
            _rename_cap(given)
        if self._streams_long_replies and token_cap(given) > _LONGEST_UNSTREAMED:
            given["stream"] = True
        return given

    def stopped(self, request: ModelRequest, reply: ModelReply) -> ModelReply:
        """The reply up to the protocol's stop word. Some routes and gateways drop `stop` without an error."""
        words = () if "stop" in self._spec.args else request.arguments.get("stop") or ()
        cut = cut_at_stop(reply, words)
        if cut is not reply:
            self._note_no_stop()
        return cut

    def with_accepted_fields(self, request: ModelRequest) -> ModelRequest:
        refused = self._refused_fields
        filled = (
            {**each, "reasoning_content": " "} if self._needs_reasoning and _lacks_reasoning(each) else each
            for each in request.messages
        )
        messages = [{name: value for name, value in each.items() if name not in refused} for each in filled]
        return replace(request, messages=messages)

    def after(self, fault: CallFault, sent: ModelRequest, arguments: Arguments) -> Arguments | None:
        """The arguments for another try, or None if no change of ours could cure the fault."""
        changed = dict(arguments)
        cured = (
            self._switch_streaming(fault, changed)
            or self._drop_temperature(fault, changed)
            or self._drop_stop(fault, changed)
            or self._use_newer_cap(fault, changed)
            or self._lower_cap(fault, changed, sent)
            or self._require_reasoning(fault, sent)
            or self._drop_fields(fault, sent)
        )
        return changed if cured else None

    def _switch_streaming(self, fault: CallFault, arguments: dict[str, Any]) -> bool:
        """The model writes the same either way, so there is no note."""
        streamed = bool(arguments.get("stream"))
        if fault.kind is not (FaultKind.NO_STREAM if streamed else FaultKind.NEEDS_STREAM):
            return False
        if streamed and not self._streams_long_replies and self.defaults.get("stream"):
            # It has asked for a stream before, so another switch would never end.
            return False
        self._streams_long_replies = False
        arguments["stream"] = self.defaults["stream"] = None if streamed else True
        return True

    def _drop_stop(self, fault: CallFault, arguments: dict[str, Any]) -> bool:
        ours = arguments.get("stop") and "stop" not in self._spec.args
        if not (ours and fault.kind in _REFUSED and _STOP.search(str(fault))):
            return False
        self._takes_stop = False
        self._note_no_stop()
        del arguments["stop"]
        return True

    def _note_no_stop(self) -> None:
        self._note("takes no stop, so its replies were cut at the protocol's stop word afterwards.")

    def _use_newer_cap(self, fault: CallFault, arguments: dict[str, Any]) -> bool:
        """litellm does this only for names that it knows, and a deployment can have any."""
        ours = arguments.get("max_tokens") and not has_own_cap(self._spec)
        if not (ours and _NEWER_CAP.search(str(fault))):
            return False
        self._takes_max_tokens = False
        _rename_cap(arguments)
        return True

    def _drop_temperature(self, fault: CallFault, arguments: dict[str, Any]) -> bool:
        refused = fault.kind in _REFUSED and "temperature" in str(fault).lower()
        if not refused or arguments["temperature"] != 0:
            return False
        self._note("refuses temperature=0, so it ran at its default temperature.")
        arguments["temperature"] = self.defaults["temperature"] = None
        return True

    def _lower_cap(self, fault: CallFault, arguments: dict[str, Any], request: ModelRequest) -> bool:
        """Some refuse a cap above the model's maximum, or above the room that the prompt leaves."""
        if has_own_cap(self._spec):
            return False
        name = next((cap for cap in reversed(TOKEN_CAPS) if arguments.get(cap)), "max_tokens")
        if cap := _models_maximum(fault):
            self.defaults[name] = cap
        else:
            cap = _room_left(fault, arguments.get(name))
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
        if fault.kind not in _REFUSED or not _UNKNOWN_FIELD.search(str(fault)):
            return False
        named = extra_field_names(sent.messages) & set(re.findall(r"\w+", str(fault)))
        self._refused_fields |= named
        for name in sorted(named):
            self._note(f"refuses the field {name} of its own replies, so it was not sent back.")
        return bool(named)

    def _note(self, text: str) -> None:
        self.notes = tuple(dict.fromkeys([*self.notes, f"{self._spec.name} {text}"]))


def _rename_cap(arguments: dict[str, Any]) -> None:
    if cap := arguments.pop("max_tokens", None):
        arguments["max_completion_tokens"] = cap


def _lacks_reasoning(message: Message) -> bool:
    return message.get("role") == "assistant" and not message.get("reasoning_content")


def _models_maximum(fault: CallFault) -> int | None:
    """The most that the model ever writes, if the refusal names that."""
    return int(found[1]) if (found := _ABOVE_MAXIMUM.search(str(fault))) else None


def _room_left(fault: CallFault, cap: int | None) -> int | None:
    """What the prompt leaves of the context, or a guess. `cap` is the one that was refused."""
    said = str(fault)
    if room := _ABOVE_ROOM.search(said) or _ABOVE_ROOM_ON_VLLM.search(said):
        return int(room["context"]) - int(room["prompt"])
    if total := _TOTAL_ABOVE_CONTEXT.search(said):
        context, requested, output = map(int, total.groups())
        return context - (requested - output)
    # A server that names the cap has counted it in. vLLM then gives only a lower bound for the prompt.
    if cap and fault.kind is FaultKind.OVERFLOW and re.search(rf"\b{cap}\b", said):
        return cap // 2 if cap // 2 >= _SMALLEST_GUESS else None
    return None
