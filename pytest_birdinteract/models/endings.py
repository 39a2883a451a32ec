"""Tells a provider's failure or filter inside a 200 from the model's own reply, by why the reply ended."""

import re
from collections.abc import Mapping
from typing import Any

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.replies import as_mapping, first_choice, first_of

_ORDINARY = {
    *("stop", "end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
    *("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
}
_FILTERS = {
    *("content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened", "error_toxic"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
}
_FAILURES = {
    *("error", "network_error", "insufficient_system_resource", "abort", "aborted", "cancelled", "timeout"),
    "malformed_response",
}
_BAD_CALL = re.compile(
    "malformed_(function_call|tool_use|model_output)|unexpected_tool_call|too_many_tool_calls", re.IGNORECASE
)
_LONGEST_REASON = 60


def ending_fault(reply: ModelReply, body: Mapping[str, Any], received: Mapping[str, Any]) -> CallFault | None:
    """None for a reply that is the model's own.

    `body` is litellm's reading of `received`, the provider's own body, which not every route shows.
    """
    reasons = _reasons(body, received)
    lowered = {reason.lower() for reason in reasons}
    named = ", ".join(reason[:_LONGEST_REASON] for reason in reasons if reason.lower() not in _ORDINARY)
    if is_bad_call(body, received):
        return None
    # litellm calls Gemini's OTHER a filter, though it stands for any cause without a name.
    unnamed = first_of(received.get("candidates")).get("finishReason") == "OTHER"
    if lowered & _FILTERS and not unnamed:
        return CallFault(FaultKind.FILTERED, named)
    if lowered & _FAILURES:
        return CallFault(FaultKind.TRANSIENT, f"the provider broke off its reply: {named}")
    if reply.content.strip() or reply.tool_calls:
        return None
    if named:
        return CallFault(FaultKind.TRANSIENT, f"the provider sent no text, for the reason {named}")
    if not reasons and not reply.input_tokens:
        return CallFault(FaultKind.TRANSIENT, "the provider sent no text, no reason and no token counts")
    return None


def is_silent_simulator(role: Role, reply: ModelReply | None) -> bool:
    """Whether a simulator reached its token cap before it wrote any text, as one that thinks does."""
    return role == "user" and reply is not None and reply.cut_off and not reply.content.strip()


def is_bad_call(body: Mapping[str, Any], received: Mapping[str, Any]) -> bool:
    """Whether the reply ended in a tool call that its provider could not read."""
    return any(map(_BAD_CALL.search, _reasons(body, received)))


def gemini_bad_call(received: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The completion for a tool call that Gemini could not write, on which litellm raises."""
    reason = str(first_of(received.get("candidates")).get("finishReason"))
    if not _BAD_CALL.search(reason):
        return None
    counts = as_mapping(received.get("usageMetadata"))
    written = (counts.get(name) for name in ("candidatesTokenCount", "thoughtsTokenCount"))
    usage = {
        "prompt_tokens": counts.get("promptTokenCount"),
        "completion_tokens": sum(number for number in written if isinstance(number, int)),
        "prompt_tokens_details": {"cached_tokens": counts.get("cachedContentTokenCount")},
    }
    return {"choices": [{"message": {}, "finish_reason": reason}], "usage": usage}


def _reasons(body: Mapping[str, Any], received: Mapping[str, Any]) -> list[str]:
    choice, original = first_choice(body), first_choice(received)
    kept = as_mapping(choice.get("provider_specific_fields"))
    found = (
        # litellm writes "stop" for a reason that is missing or unknown to it.
        None if choice.get("finish_reason") == "stop" else choice.get("finish_reason"),
        kept.get("native_finish_reason"),
        original.get("finish_reason"),
        original.get("native_finish_reason"),
        "error" if original.get("error") else None,
        received.get("stop_reason"),
        received.get("stopReason"),
        first_of(received.get("candidates")).get("finishReason"),
        as_mapping(received.get("promptFeedback")).get("blockReason"),
    )
    return list(dict.fromkeys(reason for reason in found if reason and isinstance(reason, str)))
