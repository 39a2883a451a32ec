"""Model calls as plain data, so that they can travel between a worker and the controller."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_birdinteract.core.settings import Role

Message = Mapping[str, Any]

LONGEST_REPLY = 1_000_000
"""In characters."""


@dataclass(frozen=True)
class ModelRequest:
    """A chat completion in the OpenAI shape.

    With `accept`, a regular expression, a reply counts only if it is not cut off and its text has a
    match. Any other reply is paid for and retried, and is never replayed or cached.
    `in_sequence` promises that the episode makes this role's calls one after another, so that a resumed
    episode can replay them by position even if a query's output has changed since.
    `arguments` are what the protocol passes to litellm, such as `max_tokens` or `stop`. None leaves one out.
    The user's own model arguments win over them.
    """

    role: Role
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()
    accept: str | None = None
    in_sequence: bool = False
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool. `arguments` is the model's own text, which need not be JSON."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ModelReply:
    """A model's reply. `message` is its form that any provider accepts back in the next call's messages.

    `reasoning` is the thinking that the provider showed apart from the content.
    """

    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    message: Message = field(default_factory=dict)
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning: str = ""
    null_content: bool = False
    """Whether the provider sent null in place of an empty content."""
    with_thinking: str = ""
    """The content as the provider sent it, if litellm took a leading <think> block out of it."""


Complete = Callable[[ModelRequest], ModelReply]
"""Makes a call on one item's account. Raises `ProviderError`, `FatalError` or `ContextOverflow`."""
