"""Run the BIRD-Interact text-to-SQL benchmark as a pytest suite.

The names here are the whole Python API. They load on first use, because every pytest run imports this.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_birdinteract.api import Benchmark, TaskInfo
    from pytest_birdinteract.episode.interaction import Interaction, Submission
    from pytest_birdinteract.episode.own_tools.context import OwnToolContext
    from pytest_birdinteract.episode.own_tools.tool import tool
    from pytest_birdinteract.open_episode import OpenEpisode
    from pytest_birdinteract.simulator.question import Question, Reply
    from pytest_birdinteract.values.chat import Message, ModelReply
    from pytest_birdinteract.values.errors import AgentOutage, BirdiError
    from pytest_birdinteract.values.records import EpisodeRecord

__all__ = [
    "AgentOutage",
    "Benchmark",
    "BirdiError",
    "EpisodeRecord",
    "Interaction",
    "Message",
    "ModelReply",
    "OpenEpisode",
    "OwnToolContext",
    "Question",
    "Reply",
    "Submission",
    "TaskInfo",
    "tool",
]

_MODULES = {
    "AgentOutage": "values.errors",
    "Benchmark": "api",
    "BirdiError": "values.errors",
    "EpisodeRecord": "values.records",
    "Interaction": "episode.interaction",
    "Message": "values.chat",
    "ModelReply": "values.chat",
    "OpenEpisode": "open_episode",
    "OwnToolContext": "episode.own_tools.context",
    "Question": "simulator.question",
    "Reply": "simulator.question",
    "Submission": "episode.interaction",
    "TaskInfo": "api",
    "tool": "episode.own_tools.tool",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
