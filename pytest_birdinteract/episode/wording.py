"""The words in which an agent is told what its calls did."""

import json
import re
from datetime import date
from decimal import Decimal
from typing import Any

from pytest_birdinteract.core.records import MISSED_REFUSAL, WRONG_REFUSAL, Budget, Verdict
from pytest_birdinteract.engines.interface import SqlResult

_MOST_ROWS = 100
_MOST_CELL_CHARACTERS = 100
_MOST_WORDS = 500
_TOO_MANY_WORDS = re.compile(rf"((?:\s*+\S++){{{_MOST_WORDS}}})\s*+\S")

# Clients of the database service match on these words, as `read_failure` does, so they are the ADK's.
_WRONG = "Your SQL is not correct"
_TIMED_OUT = "[exec_err_flg] Submitted SQL execution timed out"
_DID_NOT_RUN = "[exec_err_flg] Error executing"


class Wording:
    """The text of every tool result. A ruleset that words one differently overrides that method."""

    def description(self, text: str, coins: Decimal | None) -> str:
        """A tool's description. `coins` is None where tools have no price."""
        return text if coins is None else f"{text} Costs {coins} coin{'' if coins == 1 else 's'}."

    def footer(self, unit: str | None, budget: Budget, *, after_question: bool) -> str:
        """What follows a result, to say how much of the budget is left."""
        if unit != "coins" and not after_question:
            return ""
        return f"\n\n[{(unit or 'questions').title()} left: {budget.left:g} of {budget.total}]"

    def submission_footer(self, unit: str | None, budget: Budget) -> str:
        return self.footer(unit, budget, after_question=False)

    def opening_budget(self, unit: str | None, left: float) -> str:
        return f"[{unit.title()} left: {left:g}]" if unit else ""

    def today(self, day: date) -> str:
        return f"Today is {day.isoformat()}, for the user and for the database's clock."

    def may_decline(self) -> str:
        return (
            "Some requests cannot be answered from this database. Answer those with decline, and not with "
            "SQL. Declining a request that has an answer fails the task, and so does answering one that has "
            "none."
        )

    def unknown_tool(self, name: str) -> str:
        return f"There is no tool named {name[:80]!r}."

    def unavailable(self, name: str) -> str:
        """The refusal of a tool that the ruleset leaves out."""
        if name == "ask_user":
            return "Refused: the user takes no questions in this run. Submit your SQL with submit_sql."
        if name == "execute_sql":
            return "Refused: execute_sql is available in a-Interact only."
        return f"Refused: {name} is not available in this mode."

    def unaffordable(self, name: str, cost: Decimal, unit: str | None) -> str:
        if unit == "coins":
            return f"Refused: {name} costs {cost}, more than is left. Use submit_sql."
        return "Refused: you have no questions left. Submit your SQL with submit_sql."

    def too_late_to_ask(self) -> str:
        return "Refused: the user takes no questions once you have submitted SQL. Use submit_sql."

    def episode_over(self) -> str:
        return "Refused: the episode is over."

    def documentation(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def no_column_meaning(self) -> str:
        return "That column's meaning was not found."

    def no_knowledge(self) -> str:
        return "That knowledge entry was not found."

    def not_a_query(self, *, pragmas: bool) -> str:
        allowed = "SELECT, WITH, EXPLAIN or a read-only PRAGMA" if pragmas else "SELECT, WITH or EXPLAIN"
        return f"Refused: execute_sql runs only {allowed}."

    def query_result(self, result: SqlResult) -> str:
        if result.error is not None:
            return f"Error: {result.error.strip()}"
        if result.rows is None:
            return "The statement ran, and returns no result."
        lines = [result.columns, *result.rows[:_MOST_ROWS]]
        text = "\n".join(" | ".join(map(cell_text, line)) for line in lines)
        if len(text) > 2 * _MOST_WORDS and (allowed := _TOO_MANY_WORDS.match(text)):
            return allowed[1] + "\n(truncated)"
        if len(result.rows) > _MOST_ROWS:
            return text + "\n(truncated)"
        return text if result.rows else text + "\n(no rows)"

    def query_failure(self, message: str) -> str:
        """What an agent is told of a query that was refused or failed."""
        return message

    def verdict(self, phase: int, verdict: Verdict, paid: float, *, opens_follow_up: bool) -> str:
        """The verdict alone, as the database service words it."""
        return self.passed(phase, paid, None) if verdict.passed else self.failed(verdict)

    def submitted(self, phase: int, verdict: Verdict, paid: float, follow_up: str | None) -> str:
        """What an agent is told of its submission."""
        return self.passed(phase, paid, follow_up) if verdict.passed else self.failed(verdict)

    def passed(self, phase: int, paid: float, follow_up: str | None) -> str:
        text = f"Phase {phase} passed. Reward: {paid}"
        return text if follow_up is None else f"{text}\n\nThe user has a follow-up request:\n{follow_up}"

    def failed(self, verdict: Verdict) -> str:
        """All that an agent may learn of a failure."""
        if verdict.cause == WRONG_REFUSAL:
            return "The request has an answer, so declining it ends the task."
        if verdict.cause == MISSED_REFUSAL and verdict.is_final:
            return "The database cannot answer this request, so answering it ends the task."
        if verdict.timed_out:
            return f"{_TIMED_OUT}."
        if verdict.sql_error is not None:
            return f"{_DID_NOT_RUN} the submitted SQL: {verdict.sql_error.strip()}"
        return f"{_WRONG}."

    def not_graded(self) -> str:
        return "The episode ended before this submission was graded."


def read_failure(message: str) -> Verdict:
    """The verdict in a database service's message about a failed submission."""
    error = message.partition(": ")[2] if _DID_NOT_RUN in message else None
    return Verdict(passed=False, sql_error=error, timed_out=_TIMED_OUT in message)


def cell_text(value: object) -> str:
    # A memoryview prints as its address, which would differ in every run.
    shown = bytes(value[:_MOST_CELL_CHARACTERS]) if isinstance(value, memoryview) else value
    return str(shown)[:_MOST_CELL_CHARACTERS]
