"""Fills an agent's prompt templates with what the agent may know of an episode."""

from collections.abc import Mapping

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.prompts.library import Prompts


def fill_template(episode: Episode, name: str, values: Mapping[str, object]) -> str:
    """Fill an agent's template. Where the documentation costs coins, no template is given it."""
    templates = {**episode.ruleset.templates, **episode.options.prompts.templates}
    known = [each for each in templates if each.startswith("agent_")]
    if name not in known:
        raise ValueError(f"There is no template {name!r}. An agent has these: {', '.join(known)}.")
    dialogue = [f"Question: {question}\nAnswer: {answer}" for question, answer in episode.clarifications]
    given: dict[str, object] = {
        "db_name": episode.task.database,
        "dialect": DIALECTS[episode.database.dialect].title,
        "request": episode.progress.current.request,
        "budget": episode.wording.opening_budget(episode.ruleset.unit, episode.balance.left),
        "dialogue": "\n\n".join(dialogue) or "(No questions were asked.)",
    }
    if episode.ruleset.documentation_in_prompt:
        given |= {
            "db_schema": episode.documentation.schema,
            "max_turn": episode.balance.total if episode.ruleset.asks_user else 0,
        }
        # These are slow to write out, and most templates name neither.
        for placeholder, read in (
            ("external_kg", episode.documentation.knowledge_entries),
            ("column_meanings", episode.documentation.column_meanings),
        ):
            if f"[[{placeholder}]]" in templates[name]:
                given[placeholder] = episode.wording.documentation(read())
    return Prompts(templates).render(name, **{**given, **values})
