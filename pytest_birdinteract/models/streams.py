"""Reads a streamed reply into one whole response."""

from itertools import islice
from typing import Any

from pytest_birdinteract.core.waiting import can_pause, pause_for
from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.library import completion, load_litellm
from pytest_birdinteract.models.replies import as_mapping

STREAM_TIMEOUT = 3600
"""Seconds for a whole stream. Anthropic reckons with an hour for 128,000 tokens."""
_MOST_CHUNKS = 300_000


def read_stream(**arguments: Any) -> Any:
    """Raises `CallFault` for a stream that breaks off, which litellm would pass as a finished reply."""
    stream = completion(**{"stream_options": {"include_usage": True}, **arguments})
    headers = stream._hidden_params.get("additional_headers") or {}
    if "application/json" in headers.get("llm_provider-content-type", ""):
        raise CallFault(FaultKind.NO_STREAM, "the server does not stream")
    reasons = _noted_reasons(stream.completion_stream)
    chunks = pause_for(_chunks_of(stream)) if can_pause() else list(islice(stream, _MOST_CHUNKS))
    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
        raise CallFault(FaultKind.TRANSIENT, "the stream broke off before the reply ended")
    _fill_blank_calls(chunks)
    build = load_litellm().stream_chunk_builder
    response = build(chunks, arguments["messages"], logging_obj=stream.logging_obj)
    if reason := next(filter(None, reversed(reasons)), None):
        response.choices[0].provider_specific_fields = {"native_finish_reason": reason}
    return response


async def _chunks_of(stream: Any) -> list[Any]:
    chunks = []
    async for chunk in stream:
        chunks.append(chunk)
        if len(chunks) == _MOST_CHUNKS:
            break
    return chunks


def _noted_reasons(events: Any) -> list[object]:
    """A list that gets each event's stop reason. litellm turns one that it does not know into "stop"."""
    reasons: list[object] = []
    parse: Any = getattr(events, "chunk_parser", None)

    def noting(chunk: object) -> Any:
        reasons.append(as_mapping(as_mapping(chunk).get("delta")).get("stop_reason"))
        return parse(chunk)

    if parse:
        events.chunk_parser = noting
    return reasons


def _fill_blank_calls(chunks: list[Any]) -> None:
    """litellm would lose a tool call that has no id or no name."""
    parts = (part for chunk in chunks for choice in chunk.choices for part in choice.delta.tool_calls or ())
    begun = set()
    for part in parts:
        if part.index not in begun:
            begun.add(part.index)
            part.id, part.function.name = part.id or " ", part.function.name or " "
