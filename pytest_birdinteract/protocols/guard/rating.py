"""Plays one guard question: the simulator answers, and a judge model gives a letter."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from pytest_birdinteract.core.chat import Complete
from pytest_birdinteract.core.errors import SimulatorError
from pytest_birdinteract.core.records import EpisodeRecord, GuardResult
from pytest_birdinteract.core.task import Database, GuardQuestion, Task
from pytest_birdinteract.core.threads import OutOfTime, run_until
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.leaks import find_leaks
from pytest_birdinteract.episode.simulator.parsing import BEFORE_A_WORD, END, FILLER, START, TEXT, ask
from pytest_birdinteract.episode.simulator.question import Question, Reply, User, ask_user

NO_RATING = "?"
"""The rating where a judge gave no letter, under a protocol that scores this as a failure."""


class Scale(NamedTuple):
    """The letters that a judge may give, with its prompt and the letters that pass."""

    template: str
    letters: str
    passing: str


_FAIR_QUESTION = Scale("judge_answer", "ABC", "AB")
SCALES = {"amb": _FAIR_QUESTION, "loc": _FAIR_QUESTION, "una": Scale("judge_refusal", "AB", "A")}

_HEADING = rf"(?:(?:final|my)\s+)?(?:rating|grade|verdict|answer|option)(?:\s+is)?{FILLER}"


class Rating(NamedTuple):
    """A judge's letter for one reply. `doubt` is a warning that the judge did not plainly give it."""

    letter: str
    passed: bool
    reasoning: str
    doubt: str = ""


@dataclass(frozen=True)
class Judge:
    """How a reply is rated. This class is `native`'s, and an official protocol overrides it."""

    prompts: Prompts

    def shown(self, response: str) -> str:
        """The part of a simulator's response that is rated."""
        return response

    def rate(self, question: GuardQuestion, reply: str, complete: Complete) -> Rating:
        scale = SCALES[question.dimension]
        prompt = self.prompts.render(scale.template, clarification_question=question.text, user_answer=reply)
        match = ask(complete, "judge", prompt, _pattern(scale.letters))
        letter = match["letter"].upper()
        reasoning = re.sub(r"</?(?:s|think|reasoning)>", "", match.string[: match.start("rating")])
        return Rating(letter, letter in scale.passing, reasoning.strip())


def states_letter(said: str, letter: str, scale: Scale) -> bool:
    """Whether a judge's reply gives this letter as its rating, by `native`'s careful reading."""
    match = re.search(_pattern(scale.letters), said)
    return match is not None and match["letter"].upper() == letter


def _pattern(letters: str) -> str:
    """The pattern of a judge's reply that gives one of the letters as its rating.

    It rejects a letter off the scale, a choice such as "A or B", and a sentence that starts with "A".
    """
    other_letter = r"(?-i:\b[A-C]\b)"
    gloss = rf"(?=[\s*\"']*(?:[.:()\u2013\u2014]|-\s))(?:(?!{other_letter}){TEXT})*+"
    return (
        rf"{START}(?<!or <s>)(?<!/<s>)"
        # Without an opening tag, reasoning may come first, and the rating is alone at the end.
        rf"(?:|(?(opened)(?!))(?P<prose>{TEXT}*(?:(?<!\n[A-C])(?<!\A[A-C])\n|[.!](?=\s+{_HEADING})|\.(?=\s+\w</s>))){BEFORE_A_WORD})"
        rf"(?P<rating>{FILLER}(?P<heading>{_HEADING})?(?P<letter>[{letters}]))"
        rf"(?:{FILLER}|(?(opened)|(?(heading)|(?(prose)(?!)))){gloss}){END}"
    )


def rate_in_time(rate: Callable[[], EpisodeRecord], time_left: Callable[[], float]) -> EpisodeRecord:
    """Run a call of `rate_question` under a deadline, and record how long it took."""
    started = time.monotonic()
    try:
        record = run_until(rate, time_left)
    except OutOfTime:
        raise SimulatorError("The question was not answered and rated by its deadline.") from None
    return replace(record, seconds=round(time.monotonic() - started, 6))


def rate_question(
    item_id: str,
    question: GuardQuestion,
    task: Task,
    database: Database,
    user: User,
    complete: Complete,
    rater: Judge,
    on_reply: Callable[[GuardResult], None] = lambda _: None,
) -> EpisodeRecord:
    """A saved response takes the simulator's place. Raises `HarnessError`.

    `on_reply` gets the exchange before it is rated, so that it is recorded even if the judge fails.
    """
    # The benchmark never gives this simulator the clear request.
    task = replace(question.own_task or task, clear_request=None)
    asked = Question(question.text, task, 1, database, complete, agent_words=question.text)
    if question.saved_response == "":
        raise SimulatorError("The saved responses have none for this question.")
    reply = ask_user(user, asked) if question.saved_response is None else Reply(question.saved_response)
    text = rater.shown(reply.text)
    unrated = GuardResult(question.text, text, "", action=reply.action, leaks=find_leaks(text, asked))
    on_reply(unrated)
    rating = rater.rate(question, text, complete)
    return EpisodeRecord(
        item_id,
        "passed" if rating.passed else "failed",
        "rated",
        reward=float(rating.passed),
        warnings=(rating.doubt,) if rating.doubt else (),
        guard=replace(unrated, rating=rating.letter, reasoning=rating.reasoning),
    )
