"""Takes the gold out of a record, so that what is left can be shared.

It searches every text, because an agent repeats what it is told: in a message, a question, a traceback or a
program's output. Spacing, letter case, quotes and escapes make no difference.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pytest_birdinteract.core.codec import from_plain, to_plain
from pytest_birdinteract.core.records import Attempt, EpisodeRecord, GuardResult, Step
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.episode.tools import ASK, DOCUMENTATION_TOOLS, EXECUTE, SUBMIT
from pytest_birdinteract.runs.store.log import WITHHELD

QUOTES_GOLD = "gold_fragment"

# A line break as JSON or `repr` writes it is matched only so that its letter does not join the next word.
_TOKEN = re.compile(r"""\\+[nrt]|(?P<token>\w+|[^\w\s\\"'`;])""")
_ESCAPE = re.compile(r"(?i)(?<!\\)\\++u(?:(d[89ab][0-9a-f]{2})\\++u(d[c-f][0-9a-f]{2})|([0-9a-f]{4}))")
# A text that shares this many tokens in a row with a withheld reply is taken to repeat it.
_REPEATED_RUN = 6
_GOLD_RUN = 3
_LOOK_UPS = frozenset(tool.name for tool in DOCUMENTATION_TOOLS)
_SQL_TOOLS = (SUBMIT.name, EXECUTE.name)
# Fields that hold only our own names and numbers. Masking them would damage the record.
_NAMES = frozenset({"item_id", "status", "stop_reason", "usage", "budget"})

Tokens = tuple[str, ...]


def withhold_gold(record: EpisodeRecord, task: Task, *, oracle: bool) -> EpisodeRecord:
    """The record as it may be shared.

    SQL that the agent wrote itself stays, right or wrong. The oracle's is the gold.
    """
    if oracle:
        record = _without_submissions(record)
    masks = Masks(record, task)
    plain = to_plain(replace(record, steps=(), phases=(), guard=None, error=None, heard=()))
    rest = {name: value if name in _NAMES else _masked(value, masks.text) for name, value in plain.items()}
    return replace(
        from_plain(rest, EpisodeRecord),
        phases=tuple(
            replace(phase, attempts=tuple(_shared_attempt(attempt, masks) for attempt in phase.attempts))
            for phase in record.phases
        ),
        steps=tuple(_shared_steps(record.steps, masks)),
        guard=record.guard and _shared_rating(record.guard, masks),
        error=record.error and masks.error(record.error),
    )


class Masks:
    """What must be hidden in the texts of one episode. Each method hides it in one kind of text."""

    def __init__(self, record: EpisodeRecord, task: Task) -> None:
        self._record = record
        self._task = task
        sqls = (sql for phase in task.phases for gold in phase.golds for sql in gold)
        self._golds = [_tokens(sql) for sql in sqls if len(sql.split()) > 2]
        self.heard_before = bool(record.heard)
        self._replies = [*record.heard, *(step.plain for step in record.steps if QUOTES_GOLD in step.leaks)]

    def gold(self, text: str) -> str:
        """For the simulator's own words. It hides every whole gold, submitted or not."""
        return _without(text, self._golds)

    def unsubmitted_gold(self, text: str) -> str:
        """For what the agent wrote before any reply gave gold away."""
        return _without(text, self._not_submitted)

    def sql(self, text: str) -> str:
        """For SQL and its results. It hides a whole withheld reply or its gold, and leaves parts of one."""
        return _without(text, self._told) if self._replies else text

    def text(self, text: str) -> str:
        """For anything that the agent, a test or a program may have written."""
        return _without(text, [*self._not_submitted, *self._told], self._repetitions)

    def error(self, text: str) -> str:
        """For the cause of an ERROR, which may quote part of the simulator's prompt."""
        runs = {run for gold in self._golds for run in _runs(gold, _REPEATED_RUN)}
        return _without(text, [*self._golds, *self._told], runs | self._repetitions)

    @cached_property
    def _told(self) -> list[Tokens]:
        """The withheld replies, and the golds that one of them held whole."""
        replies = list(filter(None, map(_tokens, self._replies)))
        return [*replies, *(gold for gold in self._golds if any(_holds(reply, gold) for reply in replies))]

    @cached_property
    def _not_submitted(self) -> list[Tokens]:
        """The golds that the agent did not submit."""
        attempts = (attempt for phase in self._record.phases for attempt in phase.attempts)
        submitted = [_tokens(sql) for attempt in attempts for sql in attempt.sql]
        return [gold for gold in self._golds if not any(_holds(sql, gold) for sql in submitted)]

    @cached_property
    def _repetitions(self) -> set[Tokens]:
        """Runs of tokens from a withheld reply that are in no request. Those from gold may be shorter."""
        if not self._replies:
            return set()
        labels = [_tokens(label.sql_snippet) for label in self._task.ambiguities]
        of_gold = {run for gold in (*self._golds, *labels) for run in _code_runs(gold)}
        found: set[Tokens] = set()
        for reply in map(_tokens, self._replies):
            found |= {
                *_runs(reply, _REPEATED_RUN),
                *of_gold.intersection([*_runs(reply, 1), *_runs(reply, _GOLD_RUN)]),
            }
        requests = [_tokens(phase.request) for phase in self._record.phases]
        return {run for run in found if not any(_holds(request, run) for request in requests)}


def _shared_steps(steps: Sequence[Step], masks: Masks) -> Iterator[Step]:
    # The agent can repeat a withheld reply only after it has had one.
    told = masks.heard_before
    for step in steps:
        prose = masks.text if told else masks.unsubmitted_gold
        arguments = _masked(step.args, masks.sql if step.tool in _SQL_TOOLS else prose)
        if QUOTES_GOLD in step.leaks:
            result, told = WITHHELD, True
        elif step.tool in _LOOK_UPS:
            result = step.result
        elif step.tool in _SQL_TOOLS:
            # The database's error quotes the SQL.
            result = masks.sql(step.result) if arguments == step.args else masks.error(step.result)
        elif step.tool == ASK.name or step.kind == "prompt":
            result = masks.gold(prose(step.result))
        else:
            result = prose(step.result)
        yield replace(step, args=arguments, result=result, terms=tuple(map(masks.gold, step.terms)))


def _shared_attempt(attempt: Attempt, masks: Masks) -> Attempt:
    verdict = attempt.verdict
    attempt = replace(
        attempt,
        declined=attempt.declined and masks.text(attempt.declined),
        rows=attempt.rows and masks.sql(attempt.rows),
    )
    if any(masks.sql(sql) != sql for sql in attempt.sql):
        return _without_sql(attempt)
    error = verdict.sql_error and masks.sql(verdict.sql_error)
    explanation = masks.sql(verdict.explanation)
    return replace(
        attempt, verdict=replace(verdict, gold_detail=None, sql_error=error, explanation=explanation)
    )


def _shared_rating(rating: GuardResult, masks: Masks) -> GuardResult:
    if QUOTES_GOLD in rating.leaks:
        # The judge's reasoning tends to quote what it objects to.
        return replace(rating, reply=WITHHELD, reasoning=WITHHELD)
    return replace(rating, reply=masks.gold(rating.reply), reasoning=masks.gold(rating.reasoning))


def _without_submissions(record: EpisodeRecord) -> EpisodeRecord:
    phases = (replace(phase, attempts=tuple(map(_without_sql, phase.attempts))) for phase in record.phases)
    steps = (_step_without_sql(step) if step.tool == SUBMIT.name else step for step in record.steps)
    return replace(record, phases=tuple(phases), steps=tuple(steps))


def _without_sql(attempt: Attempt) -> Attempt:
    """A database's error quotes the SQL, so it goes too."""
    verdict = replace(attempt.verdict, gold_detail=None)
    if verdict.sql_error:
        explanation = verdict.explanation.replace(verdict.sql_error.strip().partition("\n")[0], WITHHELD)
        verdict = replace(verdict, sql_error=WITHHELD, explanation=explanation)
    return replace(attempt, sql=attempt.sql and (WITHHELD,), verdict=verdict)


def _step_without_sql(step: Step) -> Step:
    result = WITHHELD if step.result.startswith("[exec_err_flg]") else step.result
    return replace(step, args={"sql": WITHHELD}, result=result)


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


def _without(text: str, wholes: Iterable[Tokens], runs: Iterable[Tokens] = ()) -> str:
    """The text with a mark in place of each stretch that is one of these sequences of tokens."""
    unescaped = _unescaped(text)
    lowered = unescaped.lower()
    # Most texts lack some word of a gold, and are spared the work below.
    wanted = [*(whole for whole in wholes if whole and all(token in lowered for token in whole)), *runs]
    if not wanted:
        return text
    by_first: dict[str, list[Tokens]] = {}
    for sequence in wanted:
        by_first.setdefault(sequence[0], []).append(sequence)
    matches = [match for match in _TOKEN.finditer(unescaped) if match["token"]]
    tokens = tuple(match[0].lower() for match in matches)
    stretches: list[list[int]] = []
    for start, token in enumerate(tokens):
        lengths = [len(each) for each in by_first.get(token, ()) if tokens[start : start + len(each)] == each]
        if lengths and stretches and start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], start + max(lengths))
        elif lengths:
            stretches.append([start, start + max(lengths)])
    places = _places(text) if stretches and unescaped != text else range(len(text) + 1)
    for first, end in reversed(stretches):
        text = text[: places[matches[first].start()]] + WITHHELD + text[places[matches[end - 1].end()] :]
    return text


def _unescaped(text: str) -> str:
    """The text with each of JSON's numbered escapes as its one character."""

    def character(escape: re.Match[str]) -> str:
        return bytes.fromhex("".join(escape.groups(""))).decode("utf-16-be", "replace")

    return _ESCAPE.sub(character, text)


def _places(text: str) -> list[int]:
    """Where each character of `_unescaped(text)` starts in the text, and then the text's end."""
    inside = {place for escape in _ESCAPE.finditer(text) for place in range(escape.start() + 1, escape.end())}
    return [place for place in range(len(text) + 1) if place not in inside]


def _tokens(text: str) -> Tokens:
    return tuple(token.lower() for token in _TOKEN.findall(_unescaped(text)) if token)


def _runs(tokens: Tokens, length: int) -> Iterator[Tokens]:
    return (tokens[start : start + length] for start in range(len(tokens) - length + 1))


def _code_runs(tokens: Tokens) -> Iterator[Tokens]:
    """Short runs that prose would not hold by chance: an alias with `_`, or tokens around an operator."""
    yield from ((name,) for before, name in _runs(tokens, 2) if before == "as" and "_" in name)
    yield from (run for run in _runs(tokens, _GOLD_RUN) if not set(run).isdisjoint("(*/+<>=|"))


def _holds(tokens: Tokens, part: Tokens) -> bool:
    return part in _runs(tokens, len(part))
