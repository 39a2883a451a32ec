"""Reads a chat completion, however odd, into a reply that every provider accepts back."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from pytest_birdinteract.values.chat import Message, ModelReply, ToolCall

# Providers refuse a conversation that holds an empty message.
_NO_TEXT = "(no reply)"
_LONGEST_TOOL_NAME = 64
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")


def read_reply(body: Mapping[str, Any], conversation: Sequence[Message]) -> ModelReply:
    """`body` has the OpenAI shape. `conversation` is what was sent, for the tool-call ids in use."""
    choice = first_choice(body)
    message = _mapping(choice.get("message"))
    content = _text(message.get("content")) or _text(message.get("refusal"))
    made = [_mapping(call) for call in _list(message.get("tool_calls"))]
    calls = tuple(_tool_calls(made, conversation))
    usage = _mapping(body.get("usage"))
    return ModelReply(
        content,
        calls,
        _replayable(message, content, [_replayable_call(*pair) for pair in zip(calls, made, strict=True)]),
        cut_off=choice.get("finish_reason") == "length",
        input_tokens=_tokens(usage.get("prompt_tokens")),
        output_tokens=_tokens(usage.get("completion_tokens")),
    )


def first_choice(body: Mapping[str, Any]) -> Mapping[str, Any]:
    return _mapping(next(iter(_list(body.get("choices"))), None))


def broke_off(body: Mapping[str, Any]) -> bool:
    """A router that loses its upstream in mid-reply still answers 200, with the part that it has."""
    choice = first_choice(body)
    native = _mapping(choice.get("provider_specific_fields")).get("native_finish_reason")
    return "error" in (choice.get("finish_reason"), native)


def cached_tokens(body: Mapping[str, Any]) -> int:
    return _tokens(_mapping(_mapping(body.get("usage")).get("prompt_tokens_details")).get("cached_tokens"))


def sendable(value: Any) -> Any:
    """A copy, which litellm may change, without the characters that clients and providers refuse."""
    if isinstance(value, str):
        return _UNSENDABLE.sub("\ufffd", value) if "\0" in value or not value.isascii() else value
    if isinstance(value, Mapping):
        return {key: sendable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [sendable(inner) for inner in value]
    return value


def _tool_calls(made: Sequence[Mapping[str, Any]], conversation: Sequence[Message]) -> Iterator[ToolCall]:
    taken = {
        _mapping(call).get("id") for message in conversation for call in _list(message.get("tool_calls"))
    }
    # Nine letters and digits are the one form that every provider accepts.
    spare_ids = (spare for number in count(1) if (spare := f"call{number:05}") not in taken)
    for call in made:
        given = sendable(_text(call.get("id")).strip())
        call_id = given if given and given not in taken else next(spare_ids)
        taken.add(call_id)
        function = _mapping(call.get("function"))
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        yield ToolCall(call_id, _text(function.get("name")), arguments)


def _replayable(message: Mapping[str, Any], content: str, calls: list[Message]) -> Message:
    kept = _present(message, "thinking_blocks", "reasoning_items")
    if signed := _present(_mapping(message.get("provider_specific_fields")), "thought_signatures"):
        kept["provider_specific_fields"] = signed
    if calls:
        kept |= {"tool_calls": calls, **_present(message, "reasoning_content")}
    text = sendable(content) if content.strip() else None if calls else _NO_TEXT
    return {"role": "assistant", "content": text, **kept}


def _replayable_call(call: ToolCall, made: Mapping[str, Any]) -> Message:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:_LONGEST_TOOL_NAME] or "unnamed"
    function = {"name": name, "arguments": call.arguments if _is_json_object(call.arguments) else "{}"}
    signed = _present(made, "provider_specific_fields", "extra_content")
    return {"id": call.id, "type": "function", "function": function, **signed}


def _is_json_object(text: str) -> bool:
    """Python also reads NaN and lone surrogates, which providers refuse."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, Mapping):
        return _text(content.get("text")) if content.get("type") in (None, "text", "output_text") else ""
    return "" if content is None else str(content)


def _present(source: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: source[name] for name in names if source.get(name)}


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def _tokens(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0
