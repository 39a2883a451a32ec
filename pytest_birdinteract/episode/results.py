"""What the tools give back to an agent, and the words for a verdict."""

from dataclasses import dataclass

from pytest_birdinteract.values.records import Verdict

_TIMED_OUT = "[exec_err_flg] Submitted SQL execution timed out"
_DID_NOT_RUN = "[exec_err_flg] Error executing"


@dataclass(frozen=True)
class Submission:
    """The result of `submit_sql`. `follow_up` is the next request's exact text, if this opened one."""

    passed: bool
    message: str
    follow_up: str | None = None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class ToolResult:
    """`body` is the reply without the statement of the budget. It holds nothing that is hidden."""

    body: str
    succeeded: bool = True
    statement: str = ""
    refused: bool = False
    leaks: tuple[str, ...] = ()
    paid: float = 0.0
    follow_up: str | None = None

    @property
    def text(self) -> str:
        return self.body + self.statement


def describe_failure(verdict: Verdict) -> str:
    """All that an agent may learn. Clients of the ADK match on these openings."""
    if verdict.timed_out:
        return f"{_TIMED_OUT}."
    if verdict.sql_error is not None:
        return f"{_DID_NOT_RUN} the submitted SQL: {verdict.sql_error.strip()}"
    return "Your SQL is not correct."


def read_failure(message: str) -> Verdict:
    """As much of a verdict as another process's message tells."""
    error = message.partition(": ")[2] if _DID_NOT_RUN in message else None
    return Verdict(passed=False, sql_error=error, timed_out=_TIMED_OUT in message)


def describe_pass(phase: int, paid: float, follow_up: str | None) -> str:
    text = f"Phase {phase} passed. Reward: {paid}"
    return text if follow_up is None else f"{text}\n\nThe user has a follow-up request:\n{follow_up}"
