"""The user and database services of other processes, as the built-in agent reaches them."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, partial
from http.client import HTTPException
from typing import Any

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.entry.services.messages import Service
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.simulator.question import Question, User
from pytest_birdinteract.episode.tools import EXECUTE, SUBMIT, Tool, ToolContext, ToolResult
from pytest_birdinteract.episode.wording import read_failure

LOOK_UPS = {
    "get_schema": ("/schema", "schema"),
    "get_all_column_meanings": ("/all_column_meanings", "column_meanings"),
    "get_column_meaning": ("/column_meaning", "meaning"),
    "get_all_external_knowledge_names": ("/knowledge_names", "names"),
    "get_knowledge_definition": ("/knowledge", "knowledge"),
    "get_all_knowledge_definitions": ("/knowledge", "knowledge"),
}
"""A documentation tool's route, and the field of the reply that holds its text."""


@dataclass(frozen=True)
class RemoteServices:
    """The addresses of the user and database services. Without one, this process plays that part."""

    user_url: str | None
    database_url: str | None
    timeout: float
    token: str | None = field(repr=False)

    def grades_here(self, services: Collection[Service]) -> bool:
        return "database" in services or ("agent" in services and not self.database_url)

    def user(self, episode_id: str | None) -> User | None:
        return partial(self._ask, episode_id) if self.user_url else None

    def adapt(self, ruleset: Ruleset, task_id: str, episode_id: str | None) -> Ruleset:
        """The rules with tools that call the remote database. The budget and the turns are kept here."""
        if not self.database_url:
            return ruleset
        post = partial(self._post, self.database_url, task_id=task_id, episode_id=episode_id)
        return replace(ruleset, tools=tuple(_remote(tool, post) for tool in ruleset.tools))

    def _ask(self, episode_id: str | None, question: Question) -> str:
        post = partial(self._post, self.user_url, task_id=question.task.instance_id, episode_id=episode_id)
        if question.phase == 2:
            post("/phase_transition")
        return str(post("/ask", question=question.text)["answer"])

    def _post(self, base: str | None, route: str, *, episode_id: str | None, **body: Any) -> Any:
        if episode_id:
            body["episode_id"] = episode_id
        url = f"{base}{route}"
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        try:
            with _without_proxy().open(request, timeout=self.timeout) as response:
                return json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise HarnessError(f"The call of {hide_passwords(url)} failed: {error}") from None


@cache
def _without_proxy() -> urllib.request.OpenerDirector:
    """Since Python 3.12, making one reads every certificate."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _remote(tool: Tool, post: Callable[..., Any]) -> Tool:
    def execute(context: ToolContext, sql: str) -> ToolResult:
        reply = post("/execute", sql=sql)
        if reply["success"]:
            return ToolResult(str(reply["result"]))
        return ToolResult(context.wording.query_failure(str(reply["error"])), succeeded=False)

    def grade(sql: tuple[str, ...]) -> Verdict:
        reply = post("/submit", sql=sql[0] if len(sql) == 1 else sql)
        return Verdict(passed=True) if reply["passed"] else read_failure(reply["message"])

    def look_up(context: ToolContext, **arguments: str) -> ToolResult:
        route, name = LOOK_UPS[tool.name]
        return ToolResult(context.wording.documentation(post(route, **arguments)[name]))

    code: dict[str, Callable[..., ToolResult]] = {
        EXECUTE.name: execute,
        SUBMIT.name: lambda context, sql: context.submit(sql, grade),
    }
    return replace(tool, run=look_up if tool.name in LOOK_UPS else code.get(tool.name, tool.run))
