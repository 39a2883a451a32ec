"""The ADK's rules for both modes, and the text that its tools give."""

import json
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pytest_birdinteract.core.records import Budget, Verdict
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.rewards import as_if_followed_up
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.tools import ASK, ToolContext, ToolResult, explore
from pytest_birdinteract.episode.wording import Wording, cell_text
from pytest_birdinteract.grading.fetching import as_psycopg2_raised, officially_fetched

ERROR_FLAG = "[exec_err_flg] "
"""Marks a verdict on SQL that did not run. The orchestrator reads it, and the model never sees it."""

_MOST_ROWS = 100
_MOST_WORDS = 500
_LONGEST_RULE = 200


def adk_rules(mode: Mode) -> Ruleset:
    """A task with no follow-up pays no more than any first phase. The limit on questions is only stated."""
    native = find_ruleset(mode)
    may_overdraw = native.may_overdraw | ({ASK.name} if native.unit == "questions" else set())
    return replace(native, rewards=as_if_followed_up(native.reward), may_overdraw=may_overdraw)


def with_words(rules: Ruleset, prompts: Prompts) -> Ruleset:
    tools = tuple(
        replace(tool, description=prompts.words[tool.name], run=_CODE.get(tool.name, tool.run))
        for tool in rules.tools
    )
    return replace(rules, tools=tools, wording=AdkWording(prompts))


class AdkWording(Wording):
    """The text of the ADK's tools, without the JSON that google-adk puts around it."""

    def __init__(self, prompts: Prompts) -> None:
        self._say = prompts.say

    def description(self, text: str, coins: Decimal | None) -> str:
        return text

    def footer(self, unit: str | None, budget: Budget, *, after_question: bool) -> str:
        if unit == "coins":
            return self._say("coins_note", left=f"{budget.left:.1f}", total=f"{budget.total:.1f}")
        left, total = int(budget.left), int(budget.total)
        return self._say("questions_note", left=left, total=total) if after_question else ""

    def submission_footer(self, unit: str | None, budget: Budget) -> str:
        coins = self._say("coins_left", left=float(budget.left) if unit == "coins" else 0)
        return f"\n{coins}{super().submission_footer(unit, budget)}"

    def documentation(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
        return json.dumps(value, indent=None if is_names else 2)

    def no_column_meaning(self) -> str:
        return self._say("no_column_meaning")

    def no_knowledge(self) -> str:
        return self._say("no_knowledge")

    def not_a_query(self, *, pragmas: bool) -> str:
        return self._say("not_a_query")

    def query_result(self, result: SqlResult) -> str:
        if result.timed_out:
            return self._say("query_timed_out")
        if result.error is not None:
            return self._say("query_error", error=as_psycopg2_raised(result.error))
        if not result.rows:
            return self._say("no_result" if result.rows is None else "no_rows")
        heading = " | ".join(result.columns)
        lines = [heading, "-" * min(len(heading), _LONGEST_RULE)] if result.columns else []
        text = "\n".join([*lines, *(" | ".join(map(cell_text, row)) for row in result.rows[:_MOST_ROWS])])
        words = text.split()
        return " ".join(words[:_MOST_WORDS]) + "..." if len(words) > _MOST_WORDS else text

    def query_failure(self, message: str) -> str:
        return self._say("sql_failure", error=message)

    def verdict(self, phase: int, verdict: Verdict, paid: float, *, opens_follow_up: bool) -> str:
        if verdict.passed:
            return self._say("passed_with_follow_up" if opens_follow_up else f"passed_{phase}", reward=paid)
        name = "timed_out" if verdict.timed_out else "wrong" if verdict.sql_error is None else "did_not_run"
        message = self._say(name, error=as_psycopg2_raised(verdict.sql_error or ""))
        return self._say("failed", phase=phase, message=message)

    def submitted(self, phase: int, verdict: Verdict, paid: float, follow_up: str | None) -> str:
        message = self.verdict(phase, verdict, paid, opens_follow_up=follow_up is not None)
        lines = [message.replace(ERROR_FLAG, "")]
        if paid:
            lines.append(self._say("reward", reward=paid))
        if follow_up is not None:
            lines.append(self._say("follow_up", request=follow_up))
        return "\n".join(lines)


def _execute_sql(context: ToolContext, sql: str) -> ToolResult:
    wording = context.wording
    if _without_comments(sql).lstrip().upper().startswith(("SELECT", "WITH", "EXPLAIN")):
        database = context.task_database
        result = officially_fetched(explore(database, sql), database.dialect)
        message = database.without_generated_names(wording.query_result(result))
        if result.error is None:
            return ToolResult(message)
    else:
        message = wording.not_a_query(pragmas=False)
    return ToolResult(wording.query_failure(message), succeeded=False, message=message)


def _without_comments(sql: str) -> str:
    """The ADK cuts line comments first, even inside a block comment. Its block comments do not nest."""
    text = "\n".join(line.partition("--")[0] for line in sql.split("\n"))
    kept, position = [], 0
    while (start := text.find("/*", position)) >= 0 and (end := text.find("*/", start + 2)) >= 0:
        kept.append(text[position:start])
        position = end + 2
    return "".join(kept) + text[position:]


def _get_all_column_meanings(context: ToolContext) -> ToolResult:
    meanings = {key.lower(): value for key, value in context.documentation.column_meanings().items()}
    return ToolResult(context.wording.documentation(meanings))


def _get_column_meaning(context: ToolContext, table_name: str, column_name: str) -> ToolResult:
    try:
        meaning = context.documentation.column_meaning(table_name, column_name)
    except KeyError:
        return ToolResult(context.wording.no_column_meaning())
    match meaning:
        case str(text):
            return ToolResult(text)
        case fields:
            # A JSON column has a meaning for each field. They go out as one line of JSON.
            return ToolResult(json.dumps(fields))


def _get_knowledge_definition(context: ToolContext, knowledge_name: str) -> ToolResult:
    """An empty name gets every entry, for the price of one."""
    documentation = context.documentation
    try:
        found = (
            documentation.knowledge_entry(knowledge_name)
            if knowledge_name
            else documentation.knowledge_entries()
        )
    except KeyError:
        return ToolResult(context.wording.no_knowledge())
    return ToolResult(context.wording.documentation(found))


_CODE: dict[str, Callable[..., ToolResult]] = {
    "execute_sql": _execute_sql,
    "get_all_column_meanings": _get_all_column_meanings,
    "get_column_meaning": _get_column_meaning,
    "get_knowledge_definition": _get_knowledge_definition,
}
