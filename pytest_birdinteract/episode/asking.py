"""Puts a question to any simulated user, so that no failure of the user counts against the agent."""

from pytest_birdinteract.simulator.question import Question, Reply, User
from pytest_birdinteract.support.awaiting import call_sync_or_async
from pytest_birdinteract.values.errors import HarnessError, SimulatorError


def ask(user: User, question: Question) -> Reply:
    try:
        answer = call_sync_or_async(user, question)
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        raise SimulatorError(f"The simulated user raised {type(error).__name__}: {error}") from None
    reply = Reply(answer) if isinstance(answer, str) else answer
    if not isinstance(reply, Reply):
        raise SimulatorError(f"The simulated user returned {type(answer).__name__}. It must return text.")
    if not reply.text.strip():
        raise SimulatorError("The simulated user's reply is empty.")
    return reply
