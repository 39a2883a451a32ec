"""Reads a model's reply as google-adk 2.17.1 does: it mends some arguments, and finds calls in text."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_birdinteract.core.chat import Message, ModelReply, ToolCall
from pytest_birdinteract.core.threads import warnings_ignored

_KNOWN_FIELDS = ("role", "content", "tool_calls", "thinking_blocks", "reasoning", "reasoning_content")
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_STRING_OR_BARE_KEY = re.compile(
    r""""(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|(?P<before>[{,]\s*)(?P<key>[A-Za-z_]\w*)(?=\s*:)""",
    re.S | re.A,
)
_SPACE = re.compile(r"\s*")
_THOUGHTS = re.compile(r"(?:\s*<think>.*?</think>)*+\s*", re.S)
# Llama and Mistral write these tokens before a call.
_ANNOUNCEMENTS = ("<|python_tag|>", "[TOOL_CALLS]")
_CODE_INDENT = r"(?: *\t|    )"
_TAG, _END_TAG = "<tool_call>", "</tool_call>"
_DEEPSEEK = "<\uff5ctool\u2581{}\uff5c>".format
_CALL, _END_CALL, _CALLS, _END_CALLS = (
    _DEEPSEEK(f"{word}\u2581{edge}") for word in ("call", "calls") for edge in ("begin", "end")
)
_FUNCTION = f"{_CALL}function{_DEEPSEEK('sep')}"
# A call inside a thought or inside Markdown code is only talked about.
_QUOTED_OR_BLOCK = re.compile(
    r"<think>.*?</think>"
    r"|^ {0,3}(?P<fence>(?P<mark>[`~])(?P=mark){2,}+)[^`\n]*\n.*?^ {0,3}(?P=fence)(?P=mark)*[ \t]*\r?$"
    rf"|(?:\A|^[ \t]*\r?\n|(?<=```)\r?\n)(?:{_CODE_INDENT}[^\n]*(?:\n|\Z))+"
    r"|(?<![`\\])(?P<ticks>`++)(?:(?!\n[ \t]*\r?\n|\n {0,3}(?:```|~~~)).)*?(?<!`)(?P=ticks)(?!`)"
    rf"|(?P<tag>{_TAG})|(?P<deepseek>{_CALLS}.*?{_END_CALLS}|{_CALL}.*?{_END_CALL})",
    re.S | re.M,
)


class ParsedCall(NamedTuple):
    """A tool call whose arguments could be read."""

    id: str
    name: str
    arguments: dict[str, Any]


def read_reply(reply: ModelReply, position: int) -> tuple[Message | None, list[ParsedCall]]:
    """The message that stays in the conversation, if any, and the calls to play.

    A call with unreadable arguments is dropped. `position` is the reply's, and makes new ids unique.
    """
    text, made = reply.content, list(reply.tool_calls)
    if not made:
        text, written = _calls_in_text(text)
        made = [call if call.id else _with_id(call, position, index) for index, call in enumerate(written)]
    calls = [
        ParsedCall(c.id, c.name, read) for c in made if (read := _read_arguments(c.arguments)) is not None
    ]
    thoughts = reply.message.get("thinking_blocks")
    if not (text or calls or thoughts):
        return None, []
    sent = {call["id"]: call for call in reply.message.get("tool_calls", ())}
    # google-adk drops the other fields, and providers that want them back refuse its next request.
    others = {name: value for name, value in reply.message.items() if name not in _KNOWN_FIELDS}
    message: dict[str, Any] = {"role": "assistant", "content": text or None, **others}
    if thoughts:
        message["thinking_blocks"] = thoughts
    elif reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if calls:
        message["tool_calls"] = [
            _as_sent(call, sent.get(call.id, {}), exactly=bool(others)) for call in calls
        ]
    return message, calls


def _as_sent(call: ParsedCall, made: Message, *, exactly: bool) -> Message:
    """`exactly` keeps the spacing of readable arguments, which a reply's other fields may be bound to."""
    if exactly and made and json.loads(made["function"]["arguments"]) == call.arguments:
        return made
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {**made, "type": "function", "id": call.id, "function": function}


def _with_id(call: ToolCall, position: int, index: int) -> ToolCall:
    """google-adk draws the id at random, which would defeat the cache."""
    digits = hashlib.sha256(f"{position} {index}".encode()).hexdigest()[:32]
    return ToolCall(f"adk_tool_call_{digits}", call.name, call.arguments)


def _read_arguments(text: str) -> dict[str, Any] | None:
    for spelling in _spellings(text or "{}"):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings_ignored():
                    value = parse(spelling)
            except _UNREADABLE:
                continue
            return _as_json_object(value)
    return None


def _spellings(text: str) -> Iterator[str]:
    """The text, then with its keys quoted, then both without a Markdown fence."""
    fenced = re.fullmatch(r"```\s*(?:json)?(.*)```", text.strip(), re.S | re.I)
    for each in (text, fenced[1].strip()) if fenced else (text,):
        yield each
        yield _STRING_OR_BARE_KEY.sub(lambda m: f'{m["before"]}"{m["key"]}"' if m["key"] else m[0], each)


def _as_json_object(value: Any) -> dict[str, Any] | None:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        return None
    try:
        return dict(json.loads(json.dumps(value)))
    except _UNREADABLE:
        return None


def _calls_in_text(text: str) -> tuple[str, list[ToolCall]]:
    """The text without its calls, and the calls. Bare JSON counts only before any other words."""
    calls: list[ToolCall] = []
    kept: list[str] = []
    taken = 0
    position = bare_at = _end_of_opening(text)
    if re.match(rf"(?:[ \t]*\r?\n)*+{_CODE_INDENT}", text):
        position, bare_at = 0, -1
    while True:
        start = position
        found, end = _json_calls(text, position) if position == bare_at else ([], position)
        if not found:
            if not (match := _QUOTED_OR_BLOCK.search(text, position)):
                break
            start = match.start()
            found, end = _block_calls(match)
        if found:
            kept.append(text[taken:start])
            calls += found
            taken = end
        if start == bare_at and (found or text.startswith(_TAG, start)):
            end = bare_at = _end_of(_SPACE, text, end)
        position = end
    return ("".join([*kept, text[taken:]]).strip() if calls else text), calls


def _end_of_opening(text: str) -> int:
    position = _end_of(_THOUGHTS, text, 0)
    token = next((each for each in _ANNOUNCEMENTS if text.startswith(each, position)), "")
    return _end_of(_SPACE, text, position + len(token))


def _block_calls(match: re.Match[str]) -> tuple[list[ToolCall], int]:
    """The calls of the block that starts at the match, and where to read on."""
    text = match.string
    if match["deepseek"]:
        return list(_deepseek_calls(match[0])), match.end()
    if match["tag"]:
        fence, start = _opening_fence(text, _end_of(_SPACE, text, match.end()))
        calls, end = _json_calls(text, start)
        if calls and (closed := re.compile(rf"{fence}\s*{_END_TAG}").match(text, end)):
            return calls, closed.end()
    return [], match.end()


def _deepseek_calls(block: str) -> Iterator[ToolCall]:
    """A call has its name on one line, and its arguments from the next line to its end token."""
    rest = block
    while rest := rest.partition(_FUNCTION)[2]:
        name, _, below = rest.partition("\n")
        if not name or "\r" in name[0] + name.rstrip():
            continue
        body, closed, rest = below.partition(_END_CALL)
        if closed and (arguments := _first_object(body)):
            yield ToolCall("", name.strip(), arguments)


def _opening_fence(text: str, start: int) -> tuple[str, int]:
    """The marks of a Markdown fence that opens JSON here, if any, and where the JSON starts."""
    if text.startswith(("```", "~~~"), start) and (line_end := text.find("\n", start)) > 0:
        line = text[start:line_end]
        language = line.lstrip(line[0])
        if language.removesuffix("\r").strip(" \t").lower() in ("", "json"):
            return line.removesuffix(language), _end_of(_SPACE, text, line_end)
    return "", start


def _json_calls(text: str, position: int) -> tuple[list[ToolCall], int]:
    """The calls that follow one another from here, each an object or in a list, and where they end."""
    calls: list[ToolCall] = []
    while text.startswith(("{", "["), position):
        try:
            value, end = json.JSONDecoder().raw_decode(text, position)
        except _UNREADABLE:
            break
        listed = value if isinstance(value, list) else [value]
        if not listed or not all(map(_is_call, listed)):
            break
        for each in listed:
            arguments = each["arguments"]
            written = arguments if isinstance(arguments, str) else json.dumps(arguments)
            calls.append(ToolCall(str(each.get("id") or ""), each["name"], written))
        position = _end_of(_SPACE, text, end)
    return calls, position


def _is_call(value: Any) -> bool:
    return (
        isinstance(value, dict) and isinstance(value.get("name"), str) and value.get("arguments") is not None
    )


def _first_object(text: str) -> str | None:
    try:
        return json.dumps(json.JSONDecoder().raw_decode(text, text.index("{"))[0])
    except _UNREADABLE:
        return None


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
