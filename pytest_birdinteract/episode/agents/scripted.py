"""Agents that give answers which are already written."""

from collections.abc import Sequence
from functools import partial

from pytest_birdinteract.core.task import Phase, SavedAnswer
from pytest_birdinteract.episode.interaction import Agent, Interaction, episode_of
from pytest_birdinteract.grading.answer_kind import kind_of


def oracle(interaction: Interaction) -> None:
    """Gives each phase's right answer, which no other agent can see."""
    episode = episode_of(interaction)
    episode.questions.excuse()
    _answer_each(interaction, [_right_answer(phase) for phase in episode.task.phases])
    episode.stop("no_gold")


def saved_predictions(answers: Sequence[SavedAnswer]) -> Agent:
    return partial(_give_saved, answers)


def is_scripted(agent: Agent) -> bool:
    """Whether it is one of these. They call no simulator and no user's tool, so they run only our code."""
    return agent is oracle or (isinstance(agent, partial) and agent.func is _give_saved)


def _give_saved(answers: Sequence[SavedAnswer], interaction: Interaction) -> None:
    episode_of(interaction).questions.excuse("saved SQL cannot ask")
    _answer_each(interaction, answers)
    interaction.stop("no_prediction")


def _right_answer(phase: Phase) -> SavedAnswer:
    kind = kind_of(phase)
    return "The database cannot answer this." if kind.is_declined else tuple(kind.oracle(phase))


def _answer_each(interaction: Interaction, answers: Sequence[SavedAnswer]) -> None:
    """Answer once for each phase, until one fails. If a phase has no answer, the episode is left open."""
    for answer in answers:
        if not answer:
            break
        result = interaction.decline(answer) if isinstance(answer, str) else interaction.submit_sql(answer)
        if not result.passed:
            interaction.stop("out_of_submissions")
        if interaction.done:
            return
