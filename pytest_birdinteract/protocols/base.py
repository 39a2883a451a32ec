"""What a protocol supplies to a run."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.settings import Mode, Settings
from pytest_birdinteract.core.task import Database, TaskSet
from pytest_birdinteract.episode.agents.conversation import Conversation, ToolCalling
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy

if TYPE_CHECKING:
    from pytest_birdinteract.protocols.guard.rating import Judge


class BenchmarkProtocol:
    """One runner's rules and words. This class is `native`, and an official protocol overrides it."""

    name = "native"
    agent = "tools"
    """The name of its own agent, which plays unless the options choose another."""
    modes: tuple[Mode, ...] | None = None
    """The modes that it has, or None for all."""
    dialects: Collection[DialectName] = DIALECTS
    """The dialects that its words were written for."""

    def has_mode(self, mode: Mode) -> bool:
        return self.modes is None or mode in self.modes

    def offers_own_tools(self, mode: Mode) -> bool:
        """Whether its own agent can tell a model of the user's tools."""
        return True

    def with_defaults(self, settings: Settings, task_set: TaskSet) -> Settings:
        """The settings with this protocol's own defaults for options that are not in `settings.given`."""
        return settings

    def read_words(self, copy: OfficialCopy, settings: Settings, task_set: TaskSet) -> Mapping[str, str]:
        """Its templates by name, which become `Prompts.words`. Raises `UnreadableCopy`.

        `birdi serve` plays both interactive modes with the words of one call.
        """
        return {}

    def rules(self, mode: Mode, dialect: DialectName) -> Ruleset:
        """The mode's rules without the official words, which reports and regrading do not have."""
        return find_ruleset(mode)

    def ruleset(self, settings: Settings, dialect: DialectName, prompts: Prompts) -> Ruleset:
        """The rules with their words, for an episode."""
        return self.rules(settings.mode, dialect)

    def documentation(self, database: Database) -> Database:
        """The database's documentation as the runner loads it, before a task hides any of it."""
        return database

    def conversation(self, interaction: Interaction, settings: Settings, prompts: Prompts) -> Conversation:
        """The conversation of its own agent."""
        return ToolCalling(interaction)

    def simulator(self, settings: Settings, prompts: Prompts) -> User:
        """Its `two-stage` user."""
        from pytest_birdinteract.episode.simulator.users import built_in_user

        return built_in_user("two-stage", prompts)

    def baseline(self, prompts: Prompts) -> User:
        """Its `baseline` user."""
        from pytest_birdinteract.episode.simulator.users import built_in_user

        return built_in_user("baseline", prompts)

    def judge(self, prompts: Prompts) -> "Judge":
        """Its judge of guard questions."""
        from pytest_birdinteract.protocols.guard.rating import Judge

        return Judge(prompts)
