"""Makes the agent and the simulated user that the options name. Each is imported only when chosen."""

from pytest_birdinteract.agents.scripted import oracle, saved_predictions
from pytest_birdinteract.episode.interaction import Agent
from pytest_birdinteract.runs.seat import Seat
from pytest_birdinteract.simulator.question import User
from pytest_birdinteract.support.user_code import load_callable


def chosen_agent(seat: Seat) -> Agent:
    settings = seat.player.settings
    if settings.predictions:
        return saved_predictions(seat.assignment.predictions)
    if settings.agent == "oracle":
        return oracle
    if ":" in settings.agent:
        return load_callable(settings.agent, "agent")
    from pytest_birdinteract.agents.text_protocol import TextProtocol
    from pytest_birdinteract.agents.tool_calling import ToolCalling

    conversation = TextProtocol if settings.agent == "text" else ToolCalling
    prompts = seat.player.briefing.prompts
    return lambda interaction: conversation(interaction, prompts).play()


def chosen_user(seat: Seat) -> User:
    name = seat.player.settings.user
    if ":" in name:
        return load_callable(name, "user")
    from pytest_birdinteract.simulator.users import built_in_user

    return built_in_user(name, seat.player.briefing.prompts, guard=seat.assignment.question is not None)
