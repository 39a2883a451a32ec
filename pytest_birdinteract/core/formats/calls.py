"""The formats of a model call's result: a file of the model cache, and a line of a run's journal."""

from typing import Any

from msgspec import Struct, field

from pytest_birdinteract.core.formats.versioned import Format


class StoredUsage(Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cached_calls: int = 0
    cut_off_replies: int = 0
    cost_usd: float | None = 0.0


class _ToolCall(Struct):
    id: str
    name: str
    arguments: str


class _Reply(Struct):
    content: str
    tool_calls: tuple[_ToolCall, ...] = ()
    message: dict[str, Any] = {}
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning: str = ""
    null_content: bool = False
    with_thinking: str = ""


class _Result(Struct):
    usage: StoredUsage = field(default_factory=StoredUsage)
    reply: _Reply | None = None
    overflow: str | None = None
    unusable: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _JournalEntry(Struct):
    item_id: str
    role: str
    key: str | None
    outcome: _Result


CACHE_ENTRY = Format(_Result)
JOURNAL_ENTRY = Format(_JournalEntry)
