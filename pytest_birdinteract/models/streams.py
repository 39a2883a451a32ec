"""Reads a streamed reply into one whole response."""

from itertools import islice
from typing import Any

from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.library import load_litellm

STREAM_TIMEOUT = 3600
"""Seconds for a whole stream. Anthropic reckons with an hour for 128,000 tokens."""
_MOST_CHUNKS = 300_000


def read_stream(arguments: dict[str, Any]) -> Any:
    """Raises `CallFault` for a stream that breaks off, which litellm would pass as a finished reply."""
    litellm = load_litellm()
    stream = litellm.completion(**{"stream_options": {"include_usage": True}, **arguments})
    headers = stream._hidden_params.get("additional_headers") or {}
    if "application/json" in headers.get("llm_provider-content-type", ""):
        raise CallFault(FaultKind.NO_STREAM, "the server does not stream")
    chunks = list(islice(stream, _MOST_CHUNKS))
    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
        raise CallFault(FaultKind.TRANSIENT, "the stream broke off before the reply ended")
    return litellm.stream_chunk_builder(chunks, arguments["messages"], logging_obj=stream.logging_obj)
