"""Takes the gold out of a record, so that what is left can be shared.

Where the gold is hidden, a whole gold is taken out of every text, whoever wrote it. Once the simulator has
given away SQL, the agent can repeat it in any form, so all that is said from then on is taken out.

Where it is not, only the simulator's quotes of the gold, and golds that were not submitted, are taken out.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from pytest_birdinteract.core.codec import from_plain, to_plain
from pytest_birdinteract.core.errors import AgentOutage
from pytest_birdinteract.core.records import (
    Attempt,
    Chat,
    EpisodeRecord,
    GuardResult,
    PhaseRecord,
    Step,
    start_of_rows,
)
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.episode.tools import DECLINE, DOCUMENTATION_TOOLS, EXECUTE, SUBMIT
from pytest_birdinteract.grading.causes import gold_detail
from pytest_birdinteract.runs.store.log import WITHHELD
from pytest_birdinteract.runs.store.masking import Secret, masked, runs_in

QUOTES_GOLD = "gold_fragment"
GIVES_AWAY_SQL = frozenset({QUOTES_GOLD, "sql"})
"""The findings of the leak check after which nothing more is shared, where the gold is hidden."""

_COMMENT = re.compile(r"('[^']*+')|--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LOOK_UPS = frozenset(tool.name for tool in DOCUMENTATION_TOOLS)
_SUBMIT_ROWS = "submit_rows"
_ANSWERS = (SUBMIT.name, _SUBMIT_ROWS, DECLINE.name)


def withhold_gold(record: EpisodeRecord, task: Task, *, oracle: bool, hidden: bool) -> EpisodeRecord:
    """The record as it may be shared. All that the `oracle` submits is gold."""
    if oracle:
        record = _without_submissions(record)
    masks = Masks(record, task, hidden=hidden)
    chat = record.chat
    return replace(
        record,
        phases=tuple(_shared_phases(record, masks)),
        steps=tuple(_shared_steps(record, masks)),
        guard=record.guard and _shared_rating(record.guard, masks),
        error=record.error and masks.error(record.error),
        agent_traceback=record.agent_traceback and masks.words(record.agent_traceback),
        warnings=tuple(map(masks.text, record.warnings)),
        asking=_masked_in(record.asking, masks),
        chat=chat and _shared_chat(chat, masks),
        heard=(),
        gold_detail=None,
    )


def with_missed_gold(record: EpisodeRecord, task: Task) -> EpisodeRecord:
    """Adds the gold of the phase that failed, if no verdict holds it, as when nothing was submitted."""
    number = sum(phase.passed for phase in record.phases)
    if record.status != "failed" or not record.phases or number >= len(task.phases):
        return record
    verdicts = (attempt.verdict for phase in record.phases[number:] for attempt in phase.attempts)
    if not (gold := task.phases[number].gold) or any(verdict.gold_detail for verdict in verdicts):
        return record
    return replace(record, gold_detail=gold_detail(gold))


class Masks:
    """What must be hidden in the texts of one episode. Each method hides it in one kind of text.

    `told_at` is the place of the step that gave away hidden SQL, or -1 if a grafted dialogue did.
    """

    def __init__(self, record: EpisodeRecord, task: Task, *, hidden: bool) -> None:
        self.hidden = hidden
        self.leak_kinds = GIVES_AWAY_SQL if hidden else frozenset({QUOTES_GOLD})
        self._record = record
        self._texts: dict[str, str] = {}
        sqls = (sql for phase in task.phases for gold in phase.golds for sql in gold)
        self._golds = [secret for sql in sqls for secret in _forms_of(sql)]
        leaked = {n: step for n, step in enumerate(record.steps) if self.leak_kinds.intersection(step.leaks)}
        self._replies = [*record.heard, *(step.plain for step in leaked.values())]
        self.told_at = None if not hidden else -1 if record.heard else min(leaked, default=None)

    def gold(self, text: str) -> str:
        """For the simulator's own words. It hides every whole gold."""
        return masked(text, self._golds)

    def text(self, text: str) -> str:
        """For any text that is not withheld as a whole."""
        if not self._secrets:
            return text
        # The transcript, the attempts and the chat repeat each other.
        if text not in self._texts:
            self._texts[text] = masked(text, self._secrets)
        return self._texts[text]

    def within(self, plain: Any) -> Any:
        """`text`, for each string of a JSON-like value."""
        return _masked(plain, self.text) if self._secrets else plain

    def words(self, text: str) -> str:
        """For what the agent may have written at any time, such as a traceback or its output."""
        return self.text(text) if self.told_at is None else text and WITHHELD

    def error(self, text: str) -> str:
        """For the cause of an ERROR, which may quote part of a prompt."""
        if self._record.stop_reason == AgentOutage.stop_reason:
            text = self.words(text)
        later = self._record.steps[self.told_at + 1 :] if self.told_at is not None else ()
        said = [*self._replies, *(str(value) for step in later for value in step.args.values())]
        return masked(text, [*self._golds, *self._secrets], runs_in([*self._golds, *map(Secret, said)]))

    @cached_property
    def _secrets(self) -> list[Secret]:
        if self.hidden:
            return self._golds
        replies = [Secret(reply) for reply in dict.fromkeys(self._replies)]
        attempts = (attempt for phase in self._record.phases for attempt in phase.attempts)
        submitted = [Secret(sql) for attempt in attempts for sql in attempt.sql]
        return replies + [
            gold
            for gold in self._golds
            if any(gold.spaced in reply.spaced for reply in replies)
            or not any(gold.spaced in sql.spaced for sql in submitted)
        ]


@lru_cache(1024)
def _forms_of(gold: str) -> tuple[Secret, ...]:
    """A gold with its comments and without. One of a word or two could be in any text."""
    forms = dict.fromkeys([gold, _COMMENT.sub(lambda found: found[1] or " ", gold)])
    return tuple(Secret(form) for form in forms if len(form.split()) > 2)


def _shared_steps(record: EpisodeRecord, masks: Masks) -> Iterator[Step]:
    attempts = (attempt for phase in record.phases for attempt in phase.attempts)
    right_rows = {start_of_rows(each.rows) for each in attempts if each.rows and _are_gold_rows(each, masks)}
    for place, step in enumerate(record.steps):
        # A program's output is one step, whenever it was printed.
        is_later = masks.told_at is not None and (place > masks.told_at or step.kind == "output")
        if is_later or (step.tool == _SUBMIT_ROWS and step.args.get("rows") in right_rows):
            arguments = {name if name.isidentifier() else WITHHELD: WITHHELD for name in step.args}
        else:
            arguments = masks.within(step.args)
        if step.tool in _LOOK_UPS:
            # The documentation is public, so a mark in it would point at the gold.
            result = step.result
        elif is_later or masks.leak_kinds.intersection(step.leaks):
            result = step.result and WITHHELD
        elif arguments != step.args and step.tool == EXECUTE.name:
            result = WITHHELD
        elif arguments != step.args and step.tool == SUBMIT.name:
            result = _without_error(step.result, record.phases)
        elif step.tool in (EXECUTE.name, SUBMIT.name) and not masks.hidden:
            result = step.result
        else:
            result = masks.text(step.result)
        terms = tuple(map(masks.gold, step.terms))
        is_same = (arguments, result, terms) == (step.args, step.result, step.terms)
        yield step if is_same else replace(step, args=arguments, result=result, terms=terms)


def _shared_phases(record: EpisodeRecord, masks: Masks) -> Iterator[PhaseRecord]:
    earlier = record.steps[: masks.told_at + 1] if masks.told_at is not None else ()
    answered = Counter(step.phase for step in earlier if step.tool in _ANSWERS and not step.refused)
    for number, phase in enumerate(record.phases, start=1):
        own = len(phase.attempts) if masks.told_at is None else answered[number]
        attempts = [_shared_attempt(attempt, masks) for attempt in phase.attempts[:own]]
        yield replace(phase, attempts=(*attempts, *map(_without_answer, phase.attempts[own:])))


def _shared_attempt(attempt: Attempt, masks: Masks) -> Attempt:
    if _are_gold_rows(attempt, masks) or any(masks.text(sql) != sql for sql in attempt.sql):
        return _without_answer(attempt)
    verdict = attempt.verdict
    error = verdict.sql_error and masks.text(verdict.sql_error)
    return replace(
        attempt,
        declined=attempt.declined and masks.text(attempt.declined),
        rows=attempt.rows and masks.text(attempt.rows),
        verdict=replace(verdict, gold_detail=None, sql_error=error),
    )


def _are_gold_rows(attempt: Attempt, masks: Masks) -> bool:
    return masks.hidden and bool(attempt.rows) and attempt.verdict.passed


def _shared_chat(chat: Chat, masks: Masks) -> Chat:
    if masks.told_at is not None:
        return replace(chat, messages=[{"role": "user", "content": WITHHELD}])
    return replace(chat, messages=masks.within(to_plain(chat.messages)))


def _shared_rating(rating: GuardResult, masks: Masks) -> GuardResult:
    if masks.leak_kinds.intersection(rating.leaks):
        # The judge's reasoning tends to quote what it objects to.
        return replace(rating, reply=WITHHELD, reasoning=WITHHELD)
    return replace(rating, reply=masks.gold(rating.reply), reasoning=masks.gold(rating.reasoning))


def _without_submissions(record: EpisodeRecord) -> EpisodeRecord:
    phases = (replace(phase, attempts=tuple(map(_without_sql, phase.attempts))) for phase in record.phases)
    steps = (
        replace(step, args={"sql": WITHHELD}, result=_without_error(step.result, record.phases))
        if step.tool == SUBMIT.name
        else step
        for step in record.steps
    )
    return replace(record, phases=tuple(phases), steps=tuple(steps))


def _without_answer(attempt: Attempt) -> Attempt:
    attempt = replace(attempt, declined=attempt.declined and WITHHELD, rows=attempt.rows and WITHHELD)
    return _without_sql(attempt)


def _without_sql(attempt: Attempt) -> Attempt:
    """A database's error quotes the SQL, so it goes too."""
    verdict = replace(attempt.verdict, gold_detail=None)
    if verdict.sql_error:
        explanation = verdict.explanation.replace(_first_line(verdict.sql_error), WITHHELD)
        verdict = replace(verdict, sql_error=WITHHELD, explanation=explanation)
    return replace(attempt, sql=attempt.sql and (WITHHELD,), verdict=verdict)


def _without_error(result: str, phases: Sequence[PhaseRecord]) -> str:
    """What a withheld submission was answered, unless that has a database's error."""
    errors = (attempt.verdict.sql_error for phase in phases for attempt in phase.attempts)
    has_error = result.startswith("[exec_err_flg]") or any(_first_line(e) in result for e in errors if e)
    return WITHHELD if has_error else result


def _first_line(error: str) -> str:
    return error.strip().partition("\n")[0]


def _masked_in(value: Any, masks: Masks) -> Any:
    return value and from_plain(masks.within(to_plain(value)), type(value))


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        # A key that is no identifier may hold the agent's words.
        return {
            key if str(key).isidentifier() else _masked(key, mask): _masked(inner, mask)
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_masked(inner, mask) for inner in value)
    return value
