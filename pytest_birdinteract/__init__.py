"""Run the BIRD-Interact text-to-SQL benchmark as a pytest suite.

The names here are the whole Python API. They load on first use, because every pytest run imports this.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_birdinteract.core.chat import Message, ModelReply
    from pytest_birdinteract.core.errors import AgentOutage, BirdiError
    from pytest_birdinteract.core.records import EpisodeRecord
    from pytest_birdinteract.entry.benchmark import Benchmark, TaskInfo
    from pytest_birdinteract.entry.open_episode import OpenEpisode
    from pytest_birdinteract.episode.interaction import Interaction, Submission
    from pytest_birdinteract.episode.own_tools.context import OwnToolContext
    from pytest_birdinteract.episode.own_tools.tool import tool
    from pytest_birdinteract.episode.simulator.question import Question, Reply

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
    "AgentOutage": "core.errors",
    "Benchmark": "entry.benchmark",
    "BirdiError": "core.errors",
    "EpisodeRecord": "core.records",
    "Interaction": "episode.interaction",
    "Message": "core.chat",
    "ModelReply": "core.chat",
    "OpenEpisode": "entry.open_episode",
    "OwnToolContext": "episode.own_tools.context",
    "Question": "episode.simulator.question",
    "Reply": "episode.simulator.question",
    "Submission": "episode.interaction",
    "TaskInfo": "entry.benchmark",
    "tool": "episode.own_tools.tool",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name].startswith("entry."):
        import_module(f"{__name__}.core.system").require_supported_system()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
