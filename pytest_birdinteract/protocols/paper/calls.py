"""What the paper's runners pass to a model besides the prompt, and how they read a reply's text."""

import re
from typing import Any

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.settings import Role, Settings
from pytest_birdinteract.protocols.replies import reply_text

_CONVERSATION_CAP = 512
_REACT_CAP = 6000
_REASONING_CAP = 10_000
_STOP = ["Observation:", "\nObservation:", "Observation: "]
_THINKING_MODELS = ("claude-3-7-sonnet-20250219#thinking", "gemini-2.5-flash-preview-thinking")


def model_arguments(settings: Settings, role: Role) -> dict[str, Any]:
    """a-Interact knows some reasoning models by name, and calls those in their own way."""
    if settings.mode != "a":
        return {"temperature": 0, "max_tokens": _CONVERSATION_CAP}
    model = settings.models[role].name.rpartition("/")[2] if role in settings.models else ""
    if re.match(r"o[134]\b", model):
        return {"temperature": None, "max_completion_tokens": _REASONING_CAP}
    if model in _THINKING_MODELS:
        return {"temperature": None, "max_tokens": _REASONING_CAP}
    cap = _REASONING_CAP if model == "deepseek-r1-0528" else _REACT_CAP
    return {"temperature": 0, "max_tokens": cap, **({"stop": _STOP} if role == "agent" else {})}


def react_text(reply: ModelReply) -> str:
    """a-Interact writes out a null content as Python does."""
    return reply_text(reply) or ("None" if reply.null_content else "")
