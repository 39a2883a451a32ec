"""What a model is told: the rules of its mode, and each request."""

from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Interaction
from pytest_birdinteract.prompts.library import Prompts

_DIALECT_NAMES = {"postgresql": "PostgreSQL", "sqlite": "SQLite"}


def instructions(episode: Episode, prompts: Prompts) -> str:
    """In a-Interact the documentation costs coins, so no template is given it."""
    values = {"db_name": episode.task.database, "dialect": _DIALECT_NAMES[episode.database.dialect]}
    if episode.rules.mode == "a":
        return prompts.render("agent_a", **values)
    return prompts.render(
        f"agent_{episode.rules.mode}",
        **values,
        db_schema=episode.documentation.get_schema(),
        external_kg=episode.documentation.get_all_knowledge_definitions(),
        max_turn=episode.purse.total if episode.rules.grafted is None else 0,
    )


def opening_request(interaction: Interaction, prompts: Prompts) -> str:
    """It names the dialect and the budget, which the official instructions do not."""
    unit = {"a": "Coins", "c": "Questions"}.get(interaction.mode)
    budget = f"[{unit} left: {interaction.budget_left:g}]" if unit else ""
    dialect = _DIALECT_NAMES[interaction.dialect]
    return prompts.render(
        "agent_request", request=interaction.request, dialect=dialect, budget=budget
    ).strip()


def grafted_dialogue(interaction: Interaction, prompts: Prompts) -> str:
    lines = [f"Question: {question}\nAnswer: {answer}" for question, answer in interaction.clarifications]
    return prompts.render("agent_graft", dialogue="\n\n".join(lines) or "(No questions were asked.)").strip()
