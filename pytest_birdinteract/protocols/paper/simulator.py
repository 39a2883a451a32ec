"""The simulated user of the paper's runners. Both stages always run, and any reply is used as it is."""

import json
from dataclasses import dataclass

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.question import Question, Reply
from pytest_birdinteract.episode.simulator.terms import read_action
from pytest_birdinteract.protocols.paper.calls import model_arguments, react_text
from pytest_birdinteract.protocols.replies import inside_tags, reply_text
from pytest_birdinteract.sql.clauses import CLAUSE_TOKENS, in_clauses

_CLAUSES = CLAUSE_TOKENS | {"STRAIGHT_JOIN"}


@dataclass(frozen=True)
class Simulator:
    """The `two-stage` user. In a-Interact its answer keeps the tags that its model wrote."""

    settings: Settings
    prompts: Prompts

    def __call__(self, question: Question) -> Reply:
        react = self.settings.mode == "a"
        values = {
            "clarification_Q": question.text,
            "SQL_Glot": _segments(question),
            "DB_schema": question.database.schema or "",
            **(_react_values(question) if react else _conversation_values(question)),
        }
        action = inside_tags(self._ask(question, self.prompts.say("classify", **values)))
        answer = self._ask(question, self.prompts.say("answer", **values, Action=action))
        return Reply(answer if react else inside_tags(answer), *read_action(action), may_be_empty=True)

    def _ask(self, question: Question, prompt: str) -> str:
        arguments = model_arguments(self.settings, "user")
        messages = [{"role": "user", "content": prompt}]
        reply = question.complete(ModelRequest("user", messages, in_sequence=True, arguments=arguments))
        return react_text(reply) if self.settings.mode == "a" else reply_text(reply)


def _labels(question: Question) -> dict[str, object]:
    absent: dict[str, object] = {"user_query_ambiguity": {}, "knowledge_ambiguity": []}
    return {name: question.task.labels.get(name, empty) for name, empty in absent.items()}


def _conversation_values(question: Question) -> dict[str, str]:
    labels = (f"{name}: \n{json.dumps(value, indent=4)}" for name, value in _labels(question).items())
    return {
        "amb_json": "\n\n".join(labels),
        "GT_SQL": "\n\n".join(question.task.phases[question.phase - 1].gold).strip(),
        "clear_query": question.task.clear_request or "",
    }


def _react_values(question: Question) -> dict[str, str]:
    first, phase = question.phase == 1, question.task.phases[question.phase - 1]
    return {
        "amb_json": json.dumps(_labels(question) if first else {}, indent=2),
        "GT_SQL": "\n".join(phase.gold),
        "clear_query": (first and question.task.clear_request) or phase.request,
    }


def _segments(question: Question) -> str:
    gold, dialect = question.task.phases[question.phase - 1].gold, question.database.dialect
    return "\n\n\n===\n".join(
        in_clauses(sql, dialect, split_unreadable=True, cut_at=_CLAUSES) for sql in gold
    ).strip()
