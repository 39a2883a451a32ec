"""Who plays in a run, and which models that takes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pytest_birdinteract.agents.program.process import command_words
from pytest_birdinteract.support.extras import require_extra
from pytest_birdinteract.support.user_code import load_callable
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import ModelSpec, Role, Settings

_MODEL_AGENTS = ("tools", "text")
_MODEL_USERS = ("two-stage", "strict", "baseline")
_SILENT_AGENTS = ("oracle", "predictions")


@dataclass(frozen=True)
class Players:
    """`agent` and `user` are as `Provenance` names them. `models` has only those that may be called."""

    agent: str
    user: str
    user_is_asked: bool
    models: Mapping[Role, ModelSpec]
    command: str | None = None


def cast_of(
    settings: Settings, *, guard: bool, overridden: Collection[str] = (), agent: str | None = None
) -> Players:
    """`agent` names a way in that brings its own agent, such as `served`."""
    agent = agent or _agent_name(settings, guard=guard, overridden=overridden)
    user = "saved" if settings.guard_responses else "fixture" if "birdi_user" in overridden else settings.user
    user_is_asked = guard or not (agent in _SILENT_AGENTS or settings.mode == "single" or settings.graft)
    roles: dict[Role, bool] = {
        "agent": agent not in ("none", "command", *_SILENT_AGENTS),
        "user": user_is_asked and user not in ("offline", "saved"),
        "judge": guard,
    }
    models = {role: spec for role, spec in settings.models.items() if roles[role]}
    return Players(agent, user, user_is_asked, models, settings.agent_cmd if agent == "command" else None)


def names_a_model_agent(settings: Settings) -> bool:
    """Whether the options leave the playing to `tools` or `text`."""
    return _agent_name(settings, guard=False, overridden=()) in _MODEL_AGENTS


def require_players(cast: Players, *, guard: bool, prefix: str = "--birdi-") -> None:
    if cast.agent in _MODEL_AGENTS and "agent" not in cast.models:
        raise UsageError(
            f"The {cast.agent} agent needs a model. Add {prefix}model=NAME, such as gpt-4o. With no model, "
            f"use {prefix}agent=oracle, {prefix}predictions=FILE or your own {prefix}agent=MODULE:NAME."
        )
    if cast.user in _MODEL_USERS and "user" not in cast.models and cast.user_is_asked:
        raise UsageError(
            f"The {cast.user} user needs a model. Add {prefix}user-model=NAME, or use {prefix}user=offline."
        )
    if guard and "judge" not in cast.models:
        raise UsageError(f"A guard set needs a judge. Add {prefix}judge-model=NAME, such as gpt-4o.")
    if cast.command:
        require_extra("mcp", f"{prefix}agent-cmd")
        command_words(cast.command, f"{prefix}agent-cmd")
    for what, name in (("agent", cast.agent), ("user", cast.user)):
        if ":" in name:
            load_callable(name, what)


def _agent_name(settings: Settings, *, guard: bool, overridden: Collection[str]) -> str:
    if guard:
        return "none"
    if "birdi_agent" in overridden:
        return "fixture"
    return "predictions" if settings.predictions else "command" if settings.agent_cmd else settings.agent
