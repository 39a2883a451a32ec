"""Agents that submit SQL which is already written."""

from collections.abc import Sequence

from pytest_birdinteract.episode.interaction import Agent, Interaction, episode_of


def oracle(interaction: Interaction) -> None:
    """Submits the gold. No other agent can reach that."""
    _submit_each(interaction, [phase.gold for phase in episode_of(interaction).task.phases])


def saved_predictions(sql_by_phase: Sequence[tuple[str, ...]]) -> Agent:
    return lambda interaction: _submit_each(interaction, sql_by_phase)


def _submit_each(interaction: Interaction, sql_by_phase: Sequence[tuple[str, ...]]) -> None:
    for sql in sql_by_phase:
        if not sql:
            break
        if not interaction.submit_sql(sql).passed:
            interaction.stop("out_of_submissions")
        if interaction.done:
            return
    interaction.stop("no_prediction")
