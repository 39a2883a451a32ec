"""Reads a ReAct reply as the paper's a-Interact does: its thought, its target, its action and arguments."""

import ast
import re
from contextlib import suppress
from typing import NamedTuple

from pytest_birdinteract.core.threads import warnings_ignored
from pytest_birdinteract.episode.tools import ASK, DOCUMENTATION_TOOLS, EXECUTE, SUBMIT

USER, ENVIRONMENT = "User", "Environment"
TOOL_NAMES = {
    "ask": ASK.name,
    "submit": SUBMIT.name,
    "execute": EXECUTE.name,
    **{tool.name: tool.name for tool in DOCUMENTATION_TOOLS},
}
"""Our tool for each of the runner's actions."""

_CALLS = tuple(f"{name}(" for name in TOOL_NAMES)
_TO_USER = ("ask(", "submit(")
_QUOTES = "'\""


class ReactAction(NamedTuple):
    """One reply's parts. `target` is `USER` or `ENVIRONMENT`, and `text` need not be a call."""

    thought: str
    target: str
    text: str

    @property
    def name(self) -> str:
        return self.text.partition("(")[0]

    def calls(self, name: str) -> bool:
        return self.text.startswith(f"{name}(")


def read_action(reply: str) -> ReactAction:
    """A part that has no tags is guessed from the reply's lines."""
    lines = reply.split("\n")
    thought, target, text = (_tagged(tag, reply) for tag in ("thought", "interaction_object", "action"))
    if thought is None:
        parts = (line.lstrip().partition(":") for line in lines)
        labelled = (rest for label, colon, rest in parts if colon and label.lower() == "thought")
        thought = next(labelled, "").strip() or lines[0]
    if text is None:
        text = next((line for line in reversed(lines) if line.strip().startswith(_CALLS)), lines[-1]).strip()
    if target is None:
        target = USER if any(call in reply for call in _TO_USER) else ENVIRONMENT
    elif target not in (USER, ENVIRONMENT):
        target = USER if text.startswith(_TO_USER) else ENVIRONMENT
    return ReactAction(thought, target, text)


def thought_before_question(reply: str) -> str:
    """The runner reads the thought again, by another rule, when it shows a question."""
    return reply.partition("</thought>")[0].rpartition("<thought>")[2] if "<thought>" in reply else ""


def _tagged(tag: str, reply: str) -> str | None:
    inside, closed, _ = reply.partition(f"<{tag}>")[2].partition(f"</{tag}>")
    return inside.strip() if closed else None


class Arguments:
    """The paper's way to read an action's arguments: as Python literals, or else without their quotes.

    None means that there are no brackets to read from.
    """

    def text(self, action: ReactAction) -> str | None:
        """The argument of `ask` or `submit`."""
        return self.sql(action)

    def sql(self, action: ReactAction) -> str:
        """The argument of `execute`."""
        written = _in_brackets(action, re.DOTALL)
        if written is None:
            written = _without_ends(action)
        value = _literal(written)
        return value if isinstance(value, str) else _unquoted(written)

    def knowledge_name(self, action: ReactAction) -> str | None:
        return None if _in_brackets(action) is None else self.sql(action)

    def names(self, action: ReactAction) -> list[object] | None:
        """The arguments of `get_column_meaning`."""
        if (written := _in_brackets(action, re.DOTALL)) is None:
            return None
        value = _literal(written)
        if value is _NO_LITERAL:
            return [_unquoted(part.strip()) for part in written.split(",")]
        return list(value) if isinstance(value, tuple) else [value]


class MiniArguments(Arguments):
    """Mini's way, which takes every quote off both ends, even one that closes a string in the SQL."""

    def text(self, action: ReactAction) -> str | None:
        written = _in_brackets(action, re.DOTALL)
        return written and written.strip(_QUOTES)

    def sql(self, action: ReactAction) -> str:
        return _without_ends(action).strip(_QUOTES)

    def knowledge_name(self, action: ReactAction) -> str | None:
        written = _in_brackets(action)
        return written and written.strip(_QUOTES)

    def names(self, action: ReactAction) -> list[object] | None:
        written = _in_brackets(action)
        return None if written is None else [part.strip().strip(_QUOTES) for part in written.split(",")]


_NO_LITERAL = object()


def _in_brackets(action: ReactAction, flags: int = 0) -> str | None:
    found = re.search(rf"{action.name}\((.*)\)", action.text, flags)
    return found[1].strip() if found else None


def _without_ends(action: ReactAction) -> str:
    return action.text[len(action.name) + 1 : -1].strip()


def _literal(written: str) -> object:
    # An unknown escape only warns, and the user's -W flags must not turn that into another reading.
    with suppress(Exception), warnings_ignored():
        return ast.literal_eval(written)
    return _NO_LITERAL


def _unquoted(text: str) -> str:
    for quote in ('"""', "'''", '"', "'"):
        if text.startswith(quote) and text.endswith(quote):
            return text[len(quote) : -len(quote)]
    return text
