"""Takes the gold out of a record, so that what is left can be shared."""

import re
from collections.abc import Callable
from dataclasses import replace

from pytest_birdinteract.episode.tools import ASK, SUBMIT
from pytest_birdinteract.store.log import WITHHELD
from pytest_birdinteract.values.records import Attempt, EpisodeRecord, GuardResult, Step
from pytest_birdinteract.values.task import Task

QUOTES_GOLD = "gold_fragment"


def withhold_gold(record: EpisodeRecord, task: Task, *, oracle: bool) -> EpisodeRecord:
    """An agent's own SQL stays, right or wrong. The oracle's is the gold."""
    mask = _gold_masker(task)
    phases = tuple(
        replace(phase, attempts=tuple(_shared_attempt(attempt, oracle=oracle) for attempt in phase.attempts))
        for phase in record.phases
    )
    guard = record.guard and _shared_rating(record.guard, mask)
    steps = tuple(_shared_step(step, mask, oracle=oracle) for step in record.steps)
    return replace(record, phases=phases, steps=steps, guard=guard, error=record.error and mask(record.error))


def _shared_attempt(attempt: Attempt, *, oracle: bool) -> Attempt:
    verdict = replace(attempt.verdict, gold_detail=None)
    if not oracle:
        return replace(attempt, verdict=verdict)
    if verdict.sql_error:
        explanation = verdict.explanation.replace(verdict.sql_error.strip().partition("\n")[0], WITHHELD)
        verdict = replace(verdict, sql_error=WITHHELD, explanation=explanation)
    return Attempt((WITHHELD,), verdict)


def _shared_step(step: Step, mask: Callable[[str], str], *, oracle: bool) -> Step:
    if oracle and step.tool == SUBMIT.name:
        # A database's error quotes the SQL.
        result = WITHHELD if step.result.startswith("[exec_err_flg]") else step.result
        return replace(step, args={"sql": WITHHELD}, result=result)
    if QUOTES_GOLD in step.leaks:
        return replace(step, result=WITHHELD)
    if step.tool in (ASK.name, "prompt"):
        return replace(step, result=mask(step.result))
    return step


def _shared_rating(rating: GuardResult, mask: Callable[[str], str]) -> GuardResult:
    if QUOTES_GOLD in rating.leaks:
        # The judge's reasoning tends to quote what it objects to.
        return replace(rating, reply=WITHHELD, reasoning=WITHHELD)
    return replace(rating, reply=mask(rating.reply), reasoning=mask(rating.reasoning))


def _gold_masker(task: Task) -> Callable[[str], str]:
    """A simulator knows the gold, and a careless one quotes it."""

    def mask(text: str) -> str:
        folded = " ".join(text.lower().split())
        for sql in (sql for phase in task.phases for sql in phase.gold):
            words = sql.strip().rstrip(";").split()
            if len(words) > 2 and " ".join(words).lower() in folded:
                text = re.sub(r"\s+".join(map(re.escape, words)), WITHHELD, text, flags=re.IGNORECASE)
        return text

    return mask
