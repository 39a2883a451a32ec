"""The built-in simulated users, and the values of their prompts' placeholders."""

import json
from dataclasses import dataclass

from pytest_birdinteract.core.labels import labels_of
from pytest_birdinteract.core.task import Ambiguity
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.leaks import LEAK_KINDS, find_leaks
from pytest_birdinteract.episode.simulator.meaning import asks_meaning, is_echo
from pytest_birdinteract.episode.simulator.offline import answer_to, asked_about
from pytest_birdinteract.episode.simulator.parsing import ask_for_answer, classify
from pytest_birdinteract.episode.simulator.question import Question, Reply, User
from pytest_birdinteract.episode.simulator.terms import read_action
from pytest_birdinteract.sql.clauses import in_clauses

_STRICT_DRAFTS = 3


def built_in_user(name: str, prompts: Prompts) -> User:
    users = _Users(prompts)
    by_name: dict[str, User] = {
        "two-stage": users.two_stage,
        "strict": users.strict,
        "baseline": users.baseline,
        "offline": users.offline,
    }
    return by_name[name]


@dataclass(frozen=True)
class _Users:
    """The built-in users, a method each."""

    prompts: Prompts

    def two_stage(self, question: Question, *, strict: bool = False) -> Reply:
        values = placeholder_values(question)
        action = classify(question.complete, self.prompts.render("user_classify", **values))
        if action.kind == "unanswerable":
            return Reply(self._refusal, action.kind)
        prompt = self.prompts.render("user_answer", **values, Action=action.text)
        text = self._clean_answer(question, prompt) if strict else ask_for_answer(question.complete, prompt)
        return Reply(text, action.kind, read_action(action.text)[1])

    def strict(self, question: Question) -> Reply:
        return self.two_stage(question, strict=True)

    def baseline(self, question: Question) -> Reply:
        prompt = self.prompts.render("user_baseline", **placeholder_values(question))
        return Reply(ask_for_answer(question.complete, prompt))

    def offline(self, question: Question) -> Reply:
        labels, in_doubt = _accepted(question, asked_about(question))
        if not labels:
            return Reply(self._refusal, "unanswerable", in_doubt=in_doubt)
        answers = dict.fromkeys(filter(None, (answer_to(label, question.database) for label in labels)))
        # A term with no answer was still asked about.
        terms = tuple(label.term for label in labels)
        return Reply("\n".join(answers) or self._refusal, "labeled", terms, in_doubt=in_doubt)

    def _clean_answer(self, question: Question, first_prompt: str) -> str:
        prompt = first_prompt
        for _ in range(_STRICT_DRAFTS):
            draft = ask_for_answer(question.complete, prompt)
            leaks = find_leaks(draft, question)
            if not leaks:
                return draft
            # At temperature 0, and from a cache, the same prompt would bring the same draft.
            found = " and ".join(LEAK_KINDS[kind] for kind in leaks)
            prompt = self.prompts.render("user_retry", leaks=found, draft=draft, prompt=first_prompt)
        return self._refusal

    @property
    def _refusal(self) -> str:
        return self.prompts.render("user_refusal")


def _accepted(question: Question, labels: list[Ambiguity]) -> tuple[list[Ambiguity], bool]:
    """The labels that the question earns an answer to, and whether leaving one out may be unfair.

    An echo of the request earns none, and a `must_ask` label needs a question about its meaning.
    """
    phase = question.task.phases[question.phase - 1]
    if labels and not question.echo_is_answered and is_echo(question.text, phase):
        return [], False
    if question.any_mention_counts or not any(label.must_ask for label in phase.ambiguities):
        return labels, False
    echo = is_echo(question.text, phase)
    kept = [
        label
        for label in labels
        if not label.must_ask or (not echo and asks_meaning(question.text, label, phase, question.database))
    ]
    return kept, not echo and (not kept or kept != labels)


def placeholder_values(question: Question, *, split_unreadable: bool = False) -> dict[str, str]:
    """The values for a simulator's prompt, in the formats of the official simulator.

    With `split_unreadable`, gold that sqlglot cannot tokenize is cut at its semicolons, as in the ADK.
    """
    task, database = question.task, question.database
    gold = task.phases[question.phase - 1].gold
    return {
        "clarification_Q": question.text,
        "amb_json": _labels(question),
        "SQL_Glot": "\n===\n".join(
            in_clauses(sql, database.dialect, split_unreadable=split_unreadable) for sql in gold
        ),
        "GT_SQL": "\n".join(gold),
        "clear_query": _requests(question),
        "DB_schema": database.schema or "",
        "db_name": database.name,
    }


def _requests(question: Question) -> str:
    """What the user has asked for so far. Of a plain follow-up, the official simulator is told nothing."""
    task = question.task
    later = task.phases[1 : question.phase] if task.is_conversation else ()
    first = task.clear_request or task.phases[0].request
    return "\n".join([first, *(f"Follow-up {n}: {phase.request}" for n, phase in enumerate(later, start=1))])


def _labels(question: Question) -> str:
    ambiguities = question.task.phases[question.phase - 1].ambiguities
    if question.phase > 1 and not ambiguities:
        return "{}"
    labels = question.task.labels if question.phase == 1 else labels_of(ambiguities)
    absent: dict[str, object] = {"user_query_ambiguity": {}, "knowledge_ambiguity": []}
    return "\n\n".join(
        f"{name}: \n{json.dumps(labels.get(name, empty), indent=4)}" for name, empty in absent.items()
    )
