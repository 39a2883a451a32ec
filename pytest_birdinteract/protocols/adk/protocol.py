"""What the `adk` protocol supplies to a run."""

from collections.abc import Mapping
from dataclasses import replace

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.settings import Mode, Settings
from pytest_birdinteract.core.task import Database, TaskSet
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.protocols.adk.conversation import AgenticConversation, TurnByTurnConversation
from pytest_birdinteract.protocols.adk.rules import adk_rules, with_words
from pytest_birdinteract.protocols.adk.simulator import AdkSimulator
from pytest_birdinteract.protocols.adk.words import read_words
from pytest_birdinteract.protocols.base import BenchmarkProtocol
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy


class _Adk(BenchmarkProtocol):
    name = "adk"
    modes = ("c", "a")
    dialects = ("postgresql",)

    def read_words(self, copy: OfficialCopy, settings: Settings, task_set: TaskSet) -> Mapping[str, str]:
        return read_words(copy)

    def rules(self, mode: Mode, dialect: DialectName) -> Ruleset:
        return adk_rules(mode)

    def ruleset(self, settings: Settings, dialect: DialectName, prompts: Prompts) -> Ruleset:
        return with_words(adk_rules(settings.mode), prompts)

    def documentation(self, database: Database) -> Database:
        """Of two entries with one name only the last is loaded, so hiding it does not show the first."""
        return replace(
            database, knowledge=tuple({each.knowledge: each for each in database.knowledge}.values())
        )

    def conversation(self, interaction: Interaction, settings: Settings, prompts: Prompts) -> Conversation:
        return (AgenticConversation if settings.mode == "a" else TurnByTurnConversation)(interaction, prompts)

    def simulator(self, settings: Settings, prompts: Prompts) -> User:
        return AdkSimulator(prompts, settings.prompts_version)


PROTOCOL = _Adk()
