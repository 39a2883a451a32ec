"""The format of a line of `episodes.jsonl`. `core/records.py` explains the fields.

Each line has its own version, since a resumed run adds to the lines of an earlier release.
"""

import re
from typing import Any

from msgspec import Struct, field

from pytest_birdinteract.core.formats.calls import StoredUsage
from pytest_birdinteract.core.formats.versioned import Format, Plain


class _Disagreement(Struct):
    rule: str
    reason: str


class _Verdict(Struct):
    passed: bool
    cause: str | None = None
    explanation: str = ""
    sql_error: str | None = None
    timed_out: bool = False
    task_at_fault: bool = False
    disagreement: _Disagreement | None = None
    gold_detail: str | None = None
    warning: str | None = None


class _Attempt(Struct):
    sql: tuple[str, ...]
    verdict: _Verdict
    declined: str | None = None
    rows: str | None = None


class _Phase(Struct):
    request: str
    category: str
    attempts: tuple[_Attempt, ...] = ()
    reward: float = 0.0


class _Budget(Struct):
    total: float = 0
    left: float = 0


class _Step(Struct):
    phase: int
    tool: str
    args: dict[str, Any] = {}
    result: str = ""
    cost: float = 0.0
    budget_left: float = 0.0
    refused: bool = False
    leaks: tuple[str, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    footer: str = ""
    action: str | None = None
    terms: tuple[str, ...] = ()


class _Guard(Struct):
    question: str
    reply: str
    rating: str
    reasoning: str = ""
    action: str | None = None
    leaks: tuple[str, ...] = ()


class _AskedTerm(Struct):
    term: str
    type: str
    asked: bool | None
    phase: int = 1


class _Asking(Struct):
    ambiguities: tuple[_AskedTerm, ...] = ()
    can_ask: bool = True
    useful: int = 0
    repeated: int = 0
    refused: int = 0
    unknown: int = 0


class _Chat(Struct):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] = []


class _Episode(Struct):
    item_id: str
    status: str
    stop_reason: str
    reward: float = 0.0
    error: str | None = None
    agent_traceback: str | None = None
    phases: tuple[_Phase, ...] = ()
    budget: _Budget = field(default_factory=_Budget)
    steps: tuple[_Step, ...] = ()
    usage: dict[str, StoredUsage] = {}
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    guard: _Guard | None = None
    used_database_url: bool = False
    asking: _Asking | None = None
    chat: _Chat | None = None
    heard: tuple[str, ...] = ()
    gold_detail: str | None = None


_FOOTER = re.compile(r"\n\n\[(Coins|Questions) left: [^\]]*\]\Z")


def _from_1(episode: Plain) -> None:
    """A step of version 1 may not say which part of its result states the budget."""
    for step in episode.get("steps", ()):
        if step.get("footer") is None:
            found = _FOOTER.search(step.get("result", ""))
            step["footer"] = found[0] if found else ""


EPISODE = Format(_Episode, (_from_1,))
