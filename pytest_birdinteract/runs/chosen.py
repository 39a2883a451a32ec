"""Makes the agent and the simulated user that the options name. Each is imported only when chosen."""

from pytest_birdinteract.agents.conversation import (
    Conversation,
    TaggedText,
    ToolCalling,
    text_agent,
    tools_agent,
)
from pytest_birdinteract.agents.scripted import oracle, saved_predictions
from pytest_birdinteract.episode.interaction import Agent, Interaction
from pytest_birdinteract.runs.item_run import ItemRun
from pytest_birdinteract.simulator.question import User
from pytest_birdinteract.support.user_code import load_callable


def chosen_agent(seat: ItemRun) -> Agent:
    settings = seat.player.settings
    if settings.predictions:
        return saved_predictions(seat.assignment.predictions)
    if settings.agent_cmd:
        from pytest_birdinteract.agents.program.agent import ProgramAgent

        return ProgramAgent(settings.agent_cmd, settings.db)
    if settings.agent == "oracle":
        return oracle
    if ":" in settings.agent:
        return load_callable(settings.agent, "agent")
    return text_agent if settings.agent == "text" else tools_agent


def chosen_conversation(seat: ItemRun, interaction: Interaction) -> Conversation:

    conversation = TaggedText if seat.player.settings.agent == "text" else ToolCalling
    return conversation(interaction)


def chosen_user(seat: ItemRun) -> User:
    name = seat.player.settings.user
    if ":" in name:
        return load_callable(name, "user")
    from pytest_birdinteract.simulator.users import built_in_user

    return built_in_user(name, seat.player.briefing.prompts, guard=seat.assignment.question is not None)
