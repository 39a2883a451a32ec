"""The user and database services of other processes, as the built-in agent reaches them."""

import json
import urllib.error
import urllib.request
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPException
from typing import Any

from pytest_birdinteract.adk.messages import Service
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.results import ToolResult, read_failure
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, Tool
from pytest_birdinteract.simulator.question import Question, User
from pytest_birdinteract.support.secrets import hide_passwords
from pytest_birdinteract.values.errors import HarnessError
from pytest_birdinteract.values.records import Verdict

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
    """Where no URL is given, the agent's process plays that part itself."""

    user_url: str | None
    database_url: str | None
    timeout: float
    token: str | None = field(repr=False)

    def grades_here(self, services: Collection[Service]) -> bool:
        return "database" in services or ("agent" in services and not self.database_url)

    def user(self) -> User | None:
        return self._ask if self.user_url else None

    def episode_maker(self) -> Callable[..., Episode]:
        return (
            partial(_RelayedEpisode, partial(self._post, self.database_url)) if self.database_url else Episode
        )

    def _ask(self, question: Question) -> str:
        post = partial(self._post, self.user_url, task_id=question.task.instance_id)
        if question.phase == 2:
            post("/phase_transition")
        return str(post("/ask", question=question.text)["answer"])

    def _post(self, base: str | None, route: str, **body: Any) -> Any:
        url = f"{base}{route}"
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(request, timeout=self.timeout) as response:
                return json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise HarnessError(f"The call of {hide_passwords(url)} failed: {error}") from None


class _RelayedEpisode(Episode):
    """The budget and the turns are kept here, and the other process answers and grades."""

    def __init__(self, post: Callable[..., Any], *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._post = partial(post, task_id=self.task.instance_id)

    def _run(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        if tool in (ASK, SUBMIT):
            return super()._run(tool, arguments)
        if tool is EXECUTE:
            reply = self._post("/execute", **arguments)
            return ToolResult(str(reply["result" if reply["success"] else "error"]), bool(reply["success"]))
        route, name = LOOK_UPS[tool.name]
        found = self._post(route, **arguments)[name]
        return ToolResult(found if isinstance(found, str) else json.dumps(found, ensure_ascii=False))

    def _grade(self, sql: tuple[str, ...]) -> Verdict:
        reply = self._post("/submit", sql=sql[0] if len(sql) == 1 else sql)
        return Verdict(passed=True) if reply["passed"] else read_failure(reply["message"])
