"""Reads a chat completion, however odd, into a reply that every provider accepts back."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from pytest_birdinteract.core.chat import LONGEST_REPLY, Message, ModelReply, ToolCall

# Providers refuse a conversation that holds an empty message.
_NO_TEXT = "(no reply)"
_LONGEST_TOOL_NAME = 64
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
# A reply's fields go back to the provider, except those that are written anew or are only for reading.
_NOT_SENT_BACK = (
    *("role", "content", "tool_calls", "function_call", "provider_specific_fields"),
    *("refusal", "annotations", "citations", "audio", "images", "stop_reason", "stop_details"),
)
# A dict comes first because asking an abstract class is slow.
_MAPPINGS, _LISTS = (dict, Mapping), (list, tuple)
_STANDARD_FIELDS = ("role", "content", "tool_calls")


def read_reply(
    body: Mapping[str, Any], conversation: Sequence[Message], received: Mapping[str, Any] | None = None
) -> ModelReply:
    """`body` has the OpenAI shape. `conversation` is what was sent, for the tool-call ids in use.

    `received` is the provider's own body, where litellm shows it.
    """
    choice = first_choice(body)
    message = as_mapping(choice.get("message"))
    content = text_of(message.get("content")) or text_of(message.get("refusal"))
    made = [as_mapping(call) for call in _list(message.get("tool_calls"))]
    calls = tuple(_tool_calls(made, conversation))
    usage = as_mapping(body.get("usage"))
    original = as_mapping(first_choice(received or {}).get("message"))
    extra = _extra_fields(message, original)
    written = text_of(original.get("content"))
    return ModelReply(
        content,
        calls,
        _replayable(extra, content, [_replayable_call(*pair) for pair in zip(calls, made, strict=True)]),
        null_content=not content and message.get("content") is None,
        cut_off=choice.get("finish_reason") == "length",
        input_tokens=_tokens(usage.get("prompt_tokens")),
        output_tokens=_tokens(usage.get("completion_tokens")),
        reasoning=text_of(message.get("reasoning_content")),
        with_thinking=written if written != content else "",
    )


def cut_at_stop(reply: ModelReply, words: Sequence[str]) -> ModelReply:
    """The reply as a provider that stops at these words would have sent it."""
    stop = re.compile("|".join(map(re.escape, words)))
    if not words or not stop.search(reply.with_thinking or reply.content):
        return reply
    content, with_thinking = (stop.split(text, 1)[0] for text in (reply.content, reply.with_thinking))
    message = {**reply.message, **_replayable({}, content, [])}
    return replace(reply, content=content, with_thinking=with_thinking, message=message, cut_off=False)


def excess_of(reply: ModelReply) -> str | None:
    """What to say of a reply that is over the limit."""
    length = len(reply.content) + sum(len(call.arguments) for call in reply.tool_calls)
    if length <= LONGEST_REPLY:
        return None
    return f"the reply has {length:,} characters, and the limit is {LONGEST_REPLY:,}. Set max_tokens"


def first_choice(body: Mapping[str, Any]) -> Mapping[str, Any]:
    return first_of(body.get("choices"))


def first_of(objects: Any) -> Mapping[str, Any]:
    return as_mapping(next(iter(_list(objects)), None))


def extra_field_names(conversation: Sequence[Message]) -> set[str]:
    """The fields of the model's messages that not every provider knows."""
    replies = (message for message in conversation if message.get("role") == "assistant")
    return {name for message in replies for name in message if name not in _STANDARD_FIELDS}


def cached_tokens(body: Mapping[str, Any]) -> int:
    return _tokens(
        as_mapping(as_mapping(body.get("usage")).get("prompt_tokens_details")).get("cached_tokens")
    )


def sendable(value: Any) -> Any:
    """A copy, which litellm may change, without the characters that clients and providers refuse."""
    if isinstance(value, str):
        return _UNSENDABLE.sub("\ufffd", value) if "\0" in value or not value.isascii() else value
    if isinstance(value, _MAPPINGS):
        return {key: sendable(inner) for key, inner in value.items()}
    if isinstance(value, _LISTS):
        return [sendable(inner) for inner in value]
    return value


def _tool_calls(made: Sequence[Mapping[str, Any]], conversation: Sequence[Message]) -> Iterator[ToolCall]:
    taken = {
        as_mapping(call).get("id") for message in conversation for call in _list(message.get("tool_calls"))
    }
    # Nine letters and digits are the one form that every provider accepts.
    spare_ids = (spare for number in count(1) if (spare := f"call{number:05}") not in taken)
    for call in made:
        given = sendable(text_of(call.get("id")).strip())
        call_id = given if given and given not in taken else next(spare_ids)
        taken.add(call_id)
        function = as_mapping(call.get("function"))
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        yield ToolCall(call_id, text_of(function.get("name")), arguments)


def _extra_fields(message: Mapping[str, Any], original: Mapping[str, Any]) -> dict[str, Any]:
    """Reasoning, signatures and whatever else the provider may want back, under the names that it gave.

    litellm moves the fields of `original` that it does not know into `provider_specific_fields`, and
    does not move them back. It also makes a `reasoning_content` of `reasoning`, or of <think> tags.
    """
    extra = _other_fields(message, *_NOT_SENT_BACK) | _other_fields(original, *_NOT_SENT_BACK)
    if original.get("reasoning_content") is not None:
        # DeepSeek wants even an empty one.
        extra["reasoning_content"] = original["reasoning_content"]
    elif original and (original.get("reasoning") or not message.get("tool_calls")):
        extra.pop("reasoning_content", None)
    moved = as_mapping(message.get("provider_specific_fields"))
    if kept := _other_fields(moved, *_NOT_SENT_BACK, *extra):
        extra["provider_specific_fields"] = kept
    return extra


def _replayable(extra: Mapping[str, Any], content: str, calls: list[Message]) -> Message:
    text = sendable(content) if content.strip() else None if calls else _NO_TEXT
    return {"role": "assistant", "content": text, **extra, **({"tool_calls": calls} if calls else {})}


def _replayable_call(call: ToolCall, made: Mapping[str, Any]) -> Message:
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:_LONGEST_TOOL_NAME] or "unnamed"
    function = {"name": name, "arguments": call.arguments if _is_json_object(call.arguments) else "{}"}
    signed = _other_fields(made, "id", "type", "function", "index")
    return {"id": call.id, "type": "function", "function": function, **signed}


def _is_json_object(text: str) -> bool:
    """Python also reads NaN and lone surrogates, which providers refuse."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict)


def text_of(content: Any) -> str:
    if content is None or type(content) is str:
        return content or ""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, Mapping):
        return text_of(content.get("text")) if content.get("type") in (None, "text", "output_text") else ""
    return str(content)


def _other_fields(source: Mapping[str, Any], *left_out: str) -> dict[str, Any]:
    return {name: value for name, value in source.items() if value and name not in left_out}


def as_mapping(value: Any) -> Mapping[str, Any]:
    return value if value is not None and isinstance(value, _MAPPINGS) else {}


def _list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, _LISTS) else ()


def _tokens(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 0
