"""Reads a streamed reply into one whole response."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.library import load_litellm

STREAM_TIMEOUT = 3600
"""Seconds for a whole stream. Anthropic reckons with an hour for 128,000 tokens."""
_MOST_CHUNKS = 300_000
_STOP_REASON = re.compile(r'"stop_reason":\s*"(\w+)"')


def read_stream(arguments: dict[str, Any]) -> Any:
    """Raises `CallFault` for a stream that breaks off, which litellm would pass as a finished reply."""
    litellm = load_litellm()
    stream = litellm.completion(**{"stream_options": {"include_usage": True}, **arguments})
    headers = stream._hidden_params.get("additional_headers") or {}
    if "application/json" in headers.get("llm_provider-content-type", ""):
        raise CallFault(FaultKind.NO_STREAM, "the server does not stream")
    # litellm turns a reason of Anthropic's that it does not know into "stop", so the lines are read too.
    reasons: list[str] = []
    if lines := getattr(stream.completion_stream, "response_iterator", None):
        stream.completion_stream.response_iterator = _noting_reasons(lines, reasons)
    chunks = list(islice(stream, _MOST_CHUNKS))
    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
        raise CallFault(FaultKind.TRANSIENT, "the stream broke off before the reply ended")
    _fill_blank_calls(chunks)
    response = litellm.stream_chunk_builder(chunks, arguments["messages"], logging_obj=stream.logging_obj)
    if reasons:
        response.choices[0].provider_specific_fields = {"native_finish_reason": reasons[-1]}
    return response


def _noting_reasons(lines: Iterable[Any], reasons: list[str]) -> Iterator[Any]:
    for line in lines:
        reasons += _STOP_REASON.findall(str(line))
        yield line


def _fill_blank_calls(chunks: list[Any]) -> None:
    """litellm would lose a tool call that has no id or no name."""
    parts = (part for chunk in chunks for choice in chunk.choices for part in choice.delta.tool_calls or ())
    begun = set()
    for part in parts:
        if part.index not in begun:
            begun.add(part.index)
            part.id, part.function.name = part.id or " ", part.function.name or " "
