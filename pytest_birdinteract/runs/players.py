"""Who plays in a run: the agent and the simulated user, the models that they need, and how each is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.extras import require_extra
from pytest_birdinteract.core.settings import ModelSpec, Role, Settings
from pytest_birdinteract.core.task import SavedAnswer
from pytest_birdinteract.core.user_code import load_callable
from pytest_birdinteract.episode.agents.conversation import Conversation, TaggedText, ToolCalling
from pytest_birdinteract.episode.agents.scripted import oracle, saved_predictions
from pytest_birdinteract.episode.interaction import Agent, Interaction
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.protocols.base import BenchmarkProtocol
from pytest_birdinteract.protocols.finding import find_protocol

EXTERNAL_USER = "external"
"""The name of a simulated user that another process serves."""

_MODEL_AGENTS = ("tools", "text")
_MODEL_USERS = ("two-stage", "strict", "baseline")
_SILENT_AGENTS = ("oracle", "predictions")


@dataclass(frozen=True)
class Players:
    """A run's agent and simulated user, under the names that `Provenance` stores.

    `own_user` names a user that the run's caller brings, and `overridden` the fixtures of a conftest.
    """

    settings: Settings
    agent: str
    named_user: str
    own_user: str | None = None
    has_judge: bool = False
    overridden: Sequence[str] = ()

    @classmethod
    def named_by(cls, settings: Settings, overridden: Sequence[str] = ()) -> Self:
        agent = "predictions" if settings.predictions else "command" if settings.agent_cmd else settings.agent
        return cls(
            settings,
            "fixture" if "birdi_agent" in overridden else agent,
            "fixture" if "birdi_user" in overridden else settings.user,
            overridden=overridden,
        )

    def with_own(self, *, agent: str | None, user: str | None) -> Self:
        """With the players that the caller brings. An agent that the options chose keeps its name."""
        return replace(self, agent=agent if agent and self.agent_is_a_model else self.agent, own_user=user)

    @property
    def protocol(self) -> BenchmarkProtocol:
        return find_protocol(self.settings.protocol)

    @property
    def user(self) -> str:
        return self.own_user or self.named_user

    @property
    def agent_is_a_model(self) -> bool:
        """Whether the playing is left to `tools`, `text` or the protocol's own agent."""
        return self.agent in (*_MODEL_AGENTS, self.protocol.agent)

    @property
    def user_is_asked(self) -> bool:
        if self.has_judge:
            return True
        may_ask = find_ruleset(self.settings.mode).asks_user and not self.settings.graft
        return may_ask and self.agent not in _SILENT_AGENTS

    @property
    def models(self) -> Mapping[Role, ModelSpec]:
        """The models that the run may call."""
        user_calls_none = self.named_user in ("offline", "saved") or self.user == EXTERNAL_USER
        roles: dict[Role, bool] = {
            "agent": self.agent not in ("none", "command", *_SILENT_AGENTS),
            "user": self.user_is_asked and not user_calls_none,
            "judge": self.has_judge,
        }
        return {role: spec for role, spec in self.settings.models.items() if roles[role]}

    def require_ready(self, prefix: str) -> None:
        """Raises `UsageError` if a player lacks its model, its program or its code."""
        if self.agent_is_a_model and "agent" not in self.models:
            raise UsageError(
                f"The {self.agent} agent needs a model. Add {prefix}model=NAME, such as gpt-5.4. "
                f"With no model, use {prefix}agent=oracle, {prefix}predictions=FILE or your own "
                f"{prefix}agent=MODULE:NAME."
            )
        if self.user in _MODEL_USERS and "user" not in self.models and self.user_is_asked:
            raise UsageError(
                f"The {self.user} user needs a model. Add {prefix}user-model=NAME, "
                f"or use {prefix}user=offline."
            )
        if self.has_judge and "judge" not in self.models:
            raise UsageError(
                f"A guard set needs a judge. Add {prefix}judge-model=NAME. The paper's is Qwen3-235B."
            )
        if self.agent == "command" and self.settings.agent_cmd:
            from pytest_birdinteract.episode.agents.program.process import command_words

            require_extra("mcp", f"{prefix}agent-cmd")
            command_words(self.settings.agent_cmd, f"{prefix}agent-cmd")
        for what, name in (("agent", self.agent), ("user", self.user)):
            if ":" in name:
                load_callable(name, what)

    def fixture_warnings(self) -> list[str]:
        """A warning for each overridden fixture that a reader of the report would not expect."""
        settings = self.settings
        named_agent = settings.agent != self.protocol.agent or settings.predictions or settings.agent_cmd
        return [
            f"a conftest overrides the fixture {name}"
            + (", which decides who plays whatever the options say" if name == "birdi_agent" else "")
            for name in self.overridden
            if name != "birdi_user" and (name != "birdi_agent" or named_agent)
        ]

    def make_agent(self, predictions: Sequence[SavedAnswer], prompts: Prompts) -> Agent:
        """The agent that the options name. `predictions` is the task's saved SQL, if that is the agent."""
        settings = self.settings
        if settings.predictions:
            return saved_predictions(predictions)
        if settings.agent_cmd:
            from pytest_birdinteract.episode.agents.program.agent import ProgramAgent

            return ProgramAgent(settings.agent_cmd, settings.db)
        if settings.agent == "oracle":
            return oracle
        if ":" in settings.agent:
            return load_callable(settings.agent, "agent")
        return lambda interaction: self.make_conversation(interaction, prompts).play()

    def make_conversation(self, interaction: Interaction, prompts: Prompts) -> Conversation:
        """The built-in agent's conversation, for a caller that plays it one turn at a time."""
        if self.settings.agent == self.protocol.agent:
            mode = interaction.mode
            settings = self.settings if mode == self.settings.mode else replace(self.settings, mode=mode)
            return self.protocol.conversation(interaction, settings, prompts)
        return (TaggedText if self.settings.agent == "text" else ToolCalling)(interaction)

    def make_user(self, prompts: Prompts) -> User:
        """The simulated user that the options name."""
        if ":" in self.settings.user:
            return load_callable(self.settings.user, "user")
        if self.settings.user == "two-stage":
            return self.protocol.simulator(self.settings, prompts)
        if self.settings.user == "baseline":
            return self.protocol.baseline(prompts)
        from pytest_birdinteract.episode.simulator.users import built_in_user

        return built_in_user(self.settings.user, prompts)
