"""What a simulated user is given, and what it gives back."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

from pytest_birdinteract.core.chat import LONGEST_REPLY, Complete, ModelRequest
from pytest_birdinteract.core.errors import HarnessError, SimulatorError
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.core.user_code import call_sync_or_async
from pytest_birdinteract.core.waiting import on_loop
from pytest_birdinteract.episode.simulator.agent_words import AgentWords

ActionKind = Literal["labeled", "unlabeled", "unanswerable"]


@dataclass(frozen=True)
class Question:
    """A question to the simulated user, with everything that the user knows, gold included.

    `phase` counts from 1. `database.schema` is always filled in. `agent_words` is all that the agent has
    written to the user or submitted so far, this question included. `heard` is the same, for the leak check.
    """

    text: str
    task: Task
    phase: int
    database: Database
    complete: Complete = field(repr=False)
    agent_words: str = ""
    heard: AgentWords | None = field(default=None, repr=False, compare=False)
    any_mention_counts: bool = field(default=False, repr=False)
    echo_is_answered: bool = field(default=False, repr=False)

    def ask_model(self, prompt: str) -> str:
        """Send one message to the run's user model, under the run's retries, limits and accounts."""
        request = ModelRequest("user", [{"role": "user", "content": prompt}], accept=r"\S")
        return self.complete(request).content

    async def aask_model(self, prompt: str) -> str:
        """`ask_model`, without blocking the event loop."""
        return await on_loop(self.ask_model, prompt)


@dataclass(frozen=True)
class Reply:
    """A simulated user's answer. `action` is the classifier's choice, and `terms` the labels chosen.

    An empty answer is a fault of the simulator, unless `may_be_empty`: the official runners pass one on.
    """

    text: str
    action: ActionKind | None = None
    terms: tuple[str, ...] = ()
    may_be_empty: bool = False
    in_doubt: bool = False  # It may have turned down a fair question about a `must_ask` term.

    def __post_init__(self) -> None:
        # A custom simulator makes replies too. A run that stored an unknown action could not be opened.
        if not isinstance(self.text, str) or self.action not in (None, *get_args(ActionKind)):
            raise ValueError(f"A Reply takes text, and None or one of the actions {get_args(ActionKind)}.")
        if not isinstance(self.terms, list | tuple) or not all(isinstance(term, str) for term in self.terms):
            raise ValueError("A Reply's terms are a tuple of texts.")


User = Callable[[Question], str | Reply | Awaitable[str | Reply]]


def ask_user(user: User, question: Question, loop: asyncio.AbstractEventLoop | None = None) -> Reply:
    """Put a question to any simulated user, so that no failure of the user counts against the agent.

    An async user runs on `loop`, the episode's, if there is one.
    """
    try:
        answer = call_sync_or_async(user, question, loop)
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        raise SimulatorError(f"The simulated user raised {type(error).__name__}: {error}") from None
    reply = Reply(answer) if isinstance(answer, str) else answer
    if not isinstance(reply, Reply):
        raise SimulatorError(f"The simulated user returned {type(answer).__name__}. It must return text.")
    if not (reply.text.strip() or reply.may_be_empty):
        raise SimulatorError("The simulated user's reply is empty.")
    if len(reply.text) > LONGEST_REPLY:
        raise SimulatorError(f"The simulated user's reply has over {LONGEST_REPLY:,} characters.")
    return reply
