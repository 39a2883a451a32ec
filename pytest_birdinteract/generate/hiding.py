"""What passes between the steps: a way to hide something, a follow-up, and why a pair was dropped."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

from pytest_birdinteract.core.task import Phase

TERM = "\0"
"""Stands for the term in a hiding's texts, until the database's glossary has chosen one."""


class Reason(Enum):
    """Why a pair gave no ambiguous task, in the order of the steps."""

    NOT_PLAIN = "it is no plain Query with one gold statement"
    GOLD_FAILS = "its gold does not run, or changes the database"
    NO_ROWS = "its gold has no rows"
    CHANCE = "its gold depends on a tie, on chance or on today's date"
    UNSTATED = "its gold has a value or a direction that the request does not state"
    NOTHING_TO_HIDE = "no rule can hide a part of its request"
    BAD_PROPOSAL = "the model gave no usable reply"
    EXPLORABLE = "the commonest value, or no condition at all, gives the gold's rows"
    FEW_RIVALS = "fewer than two other readings give other rows"
    VISIBLE = "what is hidden shows in the request or the documentation"
    NO_NAME = "the database has no free name for another term"
    UNANSWERED = "the offline user does not answer a question about the term"


@dataclass(frozen=True)
class FollowUp:
    """A second request, whose gold differs in one clause. `ordered` says that it asks for an order."""

    request: str
    gold: str
    ordered: bool = False


@dataclass(frozen=True)
class Rival:
    """SQL for another reading. `value` is what it has in the place of a hidden value."""

    sql: str
    value: str = ""


@dataclass(frozen=True)
class Hiding:
    """A way to make a request ambiguous: `phrase`, which has the term, replaces the `span` of the request.

    `names` are the terms to choose from. `answer` is what the user says when asked. With a `definition`, the
    term is also a knowledge entry, which the task hides. `secret` is the text that must show nowhere else.
    `sql` is the part of the gold that it settles. `guesses` are the readings that exploring suggests.
    `ordered` says that the order of the rows is what is hidden.

    `group` is where the request names the things that the hidden condition picks, if the clause from there
    to the end of `span` can be given a name of its own.
    """

    kind: str
    span: tuple[int, int]
    phrase: str
    names: tuple[str, ...]
    answer: str
    definition: str
    secret: str
    sql: str
    rivals: tuple[Rival, ...]
    guesses: tuple[str, ...] = ()
    group: tuple[int, int] | None = None
    ordered: bool = False
    follow_up: FollowUp | None = None

    def applied_to(self, request: str) -> str:
        return request[: self.span[0]] + self.phrase + request[self.span[1] :]


def in_order(phase: Phase, ordered: bool) -> Phase:
    """The phase, with the order of its rows graded if `ordered`, and else as it was."""
    return (
        replace(phase, conditions=replace(phase.conditions, order=True, order_stated=True))
        if ordered
        else phase
    )


def furthest(reasons: Iterable[Reason]) -> Reason:
    """The reason of the try that came through the most steps."""
    return max(reasons, key=list(Reason).index)
