"""Reads the message that a trainer hands to `step`, so that it fares as a model's reply would in a run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass, replace
from types import SimpleNamespace
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.models.replies import as_mapping, excess_of, read_reply, text_of

_WANTED = 'step() takes one assistant message, {"role": "assistant", "content": ...}, or its text.'
_WANTED_CALLS = (
    'step() cannot read these tool_calls. Give a list of {"function": {"name": ..., "arguments": ...}}.'
)
# LangChain says "ai" where others say "assistant".
_ASSISTANT = ("assistant", "ai")
_THINKING = re.compile(r"<(?:think|thinking)>(.*?)</(?:think|thinking)>(.*)", re.DOTALL)


def read_policy_reply(given: object, sent: Sequence[Message], *, cut_off: bool) -> ModelReply:
    """Raises `UsageError` for a shape that is not known, since a guess could be scored as a failure."""
    reply = _read(given, sent, cut_off)
    if excess := excess_of(reply):
        raise UsageError(f"step() cannot take this: {excess}.")
    return reply


def _read(given: object, sent: Sequence[Message], cut_off: bool) -> ModelReply:
    if isinstance(given, ModelReply):
        cut_off = cut_off or given.cut_off
        if given.message:
            return replace(given, cut_off=cut_off)
        given = {"content": given.content, "tool_calls": given.tool_calls}
    message = _in_openai_shape(_plain(given))
    choice = {"message": _as_litellm_reads(message), "finish_reason": "length" if cut_off else "stop"}
    return read_reply({"choices": [choice]}, sent, {"choices": [{"message": message}]})


def _plain(value: Any) -> Any:
    """Clients hand over objects, also inside a dict, and a dataset's row may hold arrays."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    for method in ("model_dump", "_asdict", "tolist"):
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, SimpleNamespace):
        return _plain(vars(value))
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(asdict(value))
    raise UsageError(f"{_WANTED} It cannot read a value of type {type(value).__name__}.")


def _in_openai_shape(message: Any) -> dict[str, Any]:
    if isinstance(message, list) and len(message) == 1:
        [message] = message
    if isinstance(message, str):
        message = {"content": message}
    if (
        not isinstance(message, dict)
        or message.get("role", message.get("type", "assistant")) not in _ASSISTANT
        or not {"role", "content", "tool_calls"} & message.keys()
    ):
        raise UsageError(_WANTED)
    content, listed = message.get("content"), message.get("tool_calls") or []
    if not isinstance(listed, list):
        raise UsageError(_WANTED_CALLS)
    blocks = content if isinstance(content, list) else []
    in_content = [block for block in blocks if as_mapping(block).get("type") == "tool_use"]
    calls = [_as_function_call(call) for call in listed or in_content]
    # A message with a type is another library's, and its other fields are not for sending back.
    others = {} if "type" in message else message
    return {**others, "content": content, "tool_calls": calls}


def _as_function_call(call: Any) -> Mapping[str, Any]:
    call = as_mapping(call)
    if isinstance(call.get("function"), Mapping):
        return as_mapping(call)
    name = call.get("name", call.get("function"))
    if not isinstance(name, str):
        raise UsageError(_WANTED_CALLS)
    arguments = next((call[key] for key in ("arguments", "args", "input") if key in call), None)
    return {"id": call.get("id"), "function": {"name": name, "arguments": arguments}}


def _as_litellm_reads(message: dict[str, Any]) -> dict[str, Any]:
    """In a run, litellm puts a model's thinking apart from its content."""
    for name in ("reasoning_content", "reasoning"):
        if name in message:
            return {**message, "reasoning_content": message[name]}
    if found := _THINKING.match(text_of(message["content"])):
        return {**message, "reasoning_content": found[1], "content": found[2]}
    return message
