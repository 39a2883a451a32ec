"""Agents that submit SQL which is already written."""

from collections.abc import Sequence

from pytest_birdinteract.episode.interaction import Agent, Interaction, episode_of
from pytest_birdinteract.grading.answer_kind import kind_of


def oracle(interaction: Interaction) -> None:
    """Submits each phase's right answer, which no other agent can see."""
    episode = episode_of(interaction)
    episode.questions.excuse()
    _submit_each(interaction, [tuple(kind_of(phase).oracle(phase)) for phase in episode.task.phases])
    episode.stop("no_gold")


def saved_predictions(sql_by_phase: Sequence[tuple[str, ...]]) -> Agent:
    def submit(interaction: Interaction) -> None:
        episode_of(interaction).questions.excuse("saved SQL cannot ask")
        _submit_each(interaction, sql_by_phase)
        interaction.stop("no_prediction")

    return submit


def _submit_each(interaction: Interaction, sql_by_phase: Sequence[tuple[str, ...]]) -> None:
    """Submit once for each phase, until one fails. If a phase has no SQL, the episode is left open."""
    for sql in sql_by_phase:
        if not sql:
            break
        if not interaction.submit_sql(sql).passed:
            interaction.stop("out_of_submissions")
        if interaction.done:
            return
