"""Plays one guard question: the simulator answers, and the judge rates."""

from collections.abc import Callable
from dataclasses import replace

from pytest_birdinteract.guard.judge import judge
from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.simulator.leaks import find_leaks
from pytest_birdinteract.simulator.question import Question, Reply
from pytest_birdinteract.values.chat import Complete
from pytest_birdinteract.values.errors import SimulatorError
from pytest_birdinteract.values.records import EpisodeRecord, GuardResult
from pytest_birdinteract.values.task import Database, GuardQuestion, Task


def rate_question(
    item_id: str,
    question: GuardQuestion,
    task: Task,
    database: Database,
    user: Callable[[Question], Reply],
    complete: Complete,
    prompts: Prompts,
) -> EpisodeRecord:
    """A saved response takes the simulator's place. Raises `HarnessError`."""
    # The benchmark never gives this simulator the clear request.
    task = replace(question.own_task or task, clear_request=None)
    asked = Question(question.text, task, 1, database, complete, agent_words=question.text)
    if question.saved_response == "":
        raise SimulatorError("The saved responses have none for this question.")
    reply = user(asked) if question.saved_response is None else Reply(question.saved_response)
    rating = judge(question, reply.text, complete, prompts)
    leaks = find_leaks(reply.text, asked)
    return EpisodeRecord(
        item_id,
        "passed" if rating.passed else "failed",
        "rated",
        reward=float(rating.passed),
        guard=GuardResult(question.text, reply.text, rating.letter, rating.reasoning, reply.action, leaks),
    )
