"""The guard pipeline's two simulated users, and the values of their prompts' placeholders."""

import json
import re
from dataclasses import dataclass

from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.question import ActionKind, Question, Reply
from pytest_birdinteract.protocols.guard.calls import answer_in, ask
from pytest_birdinteract.protocols.replies import inside_tags

_KEYWORD = re.compile(
    r"\b(WITH|SELECT|FROM|(?:(?:LEFT|RIGHT|INNER|OUTER|CROSS) )?JOIN|WHERE|(?:GROUP|ORDER) BY|HAVING"
    r"|LIMIT|OFFSET|UNION|INTERSECT|EXCEPT)\b",
    re.IGNORECASE,
)
_UNTAGGED = r"(?:(?!</?s>).)*+"
_HAS_AN_ACTION = rf"(?s)\A(?:{_UNTAGGED}<s>(?:\s|<s>)*+|(?!{_UNTAGGED}<s>)\s*+)(?!</s>)\S"
_KINDS: dict[str, ActionKind] = {
    "labeled": "labeled",
    "unlabeled": "unlabeled",
    "unanswerable": "unanswerable",
}


@dataclass(frozen=True)
class Simulators:
    """The `two-stage` and `baseline` users of the `guard` protocol."""

    prompts: Prompts

    def two_stage(self, question: Question) -> Reply:
        values = _values(question)
        prompt = self.prompts.render("guard_classify", **values)
        action = inside_tags(ask(question.complete, "user", prompt))
        if not action:
            # The pipeline stops at an empty action until this stage is run again, so ask again.
            action = inside_tags(ask(question.complete, "user", prompt, _HAS_AN_ACTION))
        said = ask(question.complete, "user", self.prompts.render("guard_answer", **values, Action=action))
        return Reply(answer_in(said), _kind_of(action), may_be_empty=True)

    def baseline(self, question: Question) -> Reply:
        said = ask(question.complete, "user", self.prompts.render("user_baseline", **_values(question)))
        return Reply(answer_in(said), may_be_empty=True)


def _kind_of(action: str) -> ActionKind | None:
    """The action's kind, for the report's confusion table. The pipeline itself never reads it."""
    chosen = action.rpartition("</think>")[2].lower().replace("labelled", "labeled")
    found = re.search(rf"\b({'|'.join(_KINDS)})(?=\s*\(|\W*\Z)", chosen)
    return _KINDS[found[1]] if found else None


def _values(question: Question) -> dict[str, str]:
    task, first = question.task, question.task.phases[0]
    labels = {"user_query_ambiguity": {}, "knowledge_ambiguity": [], **task.labels, **task.written_labels}
    return {
        "clarification_Q": question.text,
        "amb_json": "\n\n".join(f"{name}: \n{json.dumps(each, indent=4)}" for name, each in labels.items()),
        "SQL_Glot": "\n===\n".join(map(_clauses, first.gold)),
        "GT_SQL": "\n\n".join(first.gold).strip(),
        "clear_query": first.request,
        "DB_schema": question.database.schema or "",
        "db_name": question.database.name,
    }


def _clauses(sql: str) -> str:
    """The SQL cut at each keyword, even inside a string or a comment. Text before the first is lost."""
    whole, *pieces = _KEYWORD.split(" ".join(sql.split()))
    if not pieces:
        return f"SQL:\n{whole}"
    texts = (text.strip().removesuffix(",").strip() for text in pieces[1::2])
    return "\n\n".join(
        f"{keyword.upper()}:\n{text}" for keyword, text in zip(pieces[::2], texts, strict=True) if text
    )
