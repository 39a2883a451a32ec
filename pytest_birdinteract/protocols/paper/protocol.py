"""What the `paper` protocol supplies to a run.

A set's dialect chooses the runners: SQLite sets get those of Mini-Interact.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Mode, Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.protocols.base import BenchmarkProtocol
from pytest_birdinteract.protocols.paper.react import React
from pytest_birdinteract.protocols.paper.rules import paper_rules
from pytest_birdinteract.protocols.paper.simulator import Simulator
from pytest_birdinteract.protocols.paper.turns import SingleTurn, TaggedTurns
from pytest_birdinteract.protocols.paper.words import read_words
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy

_CONVERSATIONS: Mapping[Mode, Callable[[Interaction, Settings, Prompts], Conversation]] = {
    "c": TaggedTurns,
    "a": React,
    "single": SingleTurn,
}


class PaperProtocol(BenchmarkProtocol):
    """The rules and words of the paper's runners."""

    name = "paper"
    agent = "paper"
    modes = tuple(_CONVERSATIONS)
    dialects = ("postgresql", "sqlite")

    def offers_own_tools(self, mode: Mode) -> bool:
        return mode == "a"

    def with_defaults(self, settings: Settings, task_set: TaskSet) -> Settings:
        """c-Interact ships with the v1 prompts, and its instructions change them for Full."""
        if settings.mode == "a":
            return settings
        if task_set.dialect == "sqlite":
            if settings.prompts_version != "v2":
                raise UsageError("Mini's c-Interact has only the v2 prompts. Leave out the prompts version.")
        elif task_set.official != "full" and "prompts_version" not in settings.given:
            return replace(settings, prompts_version="v1")
        return settings

    def read_words(self, copy: OfficialCopy, settings: Settings, task_set: TaskSet) -> Mapping[str, str]:
        return read_words(copy, settings.mode, task_set.dialect, settings.prompts_version)

    def rules(self, mode: Mode, dialect: DialectName) -> Ruleset:
        return paper_rules(mode, dialect)

    def conversation(self, interaction: Interaction, settings: Settings, prompts: Prompts) -> Conversation:
        return _CONVERSATIONS[settings.mode](interaction, settings, prompts)

    def simulator(self, settings: Settings, prompts: Prompts) -> User:
        return Simulator(settings, prompts)


PROTOCOL = PaperProtocol()
