"""What changed in one task: its score, why, its SQL, and the questions that are no longer asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from textwrap import dedent

from pytest_birdinteract.core.records import Attempt, PhaseRecord, Step
from pytest_birdinteract.episode.tools import ASK
from pytest_birdinteract.reports.comparison.baseline_file import is_from_file
from pytest_birdinteract.reports.figures.scores import Measure
from pytest_birdinteract.reports.figures.statistics import exact_mean
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.text import one_line


@dataclass(frozen=True)
class Move:
    """A task's mean reward, or a question's pass rate, in both runs.

    `unscored` marks an error or a gap in the run, and `flaky` a change that its own repeats may explain.
    `before` and `after` are the tries that lie furthest apart, in the direction of the change.
    """

    name: str
    baseline: float
    candidate: float
    unscored: bool
    flaky: bool
    before: ItemResult
    after: ItemResult
    edited: Sequence[str] = ()

    @property
    def mark(self) -> str | None:
        return "not scored" if self.unscored else "flaky" if self.flaky else None

    @property
    def is_loss(self) -> bool:
        return self.candidate < self.baseline

    @property
    def better_and_worse(self) -> tuple[ItemResult, ItemResult]:
        return (self.before, self.after) if self.is_loss else (self.after, self.before)


def means_of(before: Sequence[ItemResult], after: Sequence[ItemResult], measure: Measure) -> list[Fraction]:
    return [exact_mean(list(map(measure, side))) for side in (before, after)]


def move_of(name: str, before: Sequence[ItemResult], after: Sequence[ItemResult], measure: Measure) -> Move:
    old, new = means_of(before, after, measure)
    fell = new < old
    better, worse = (before, after) if fell else (after, before)
    best, worst = max(better, key=measure), min(worse, key=measure)
    unscored = not all(result.scored for result in (*before, *after))
    flaky = not unscored and min(map(measure, better)) <= max(map(measure, worse))
    return Move(name, float(old), float(new), unscored, flaky, *((best, worst) if fell else (worst, best)))


@dataclass(frozen=True)
class Loss:
    """Why one try of a task earned less than another. The SQL is that of `phase`, or None if there is none.

    It is made from shared records, so it holds no more gold than they do.
    """

    cause: str
    phase: int | None
    sql_before: str | None
    sql_after: str | None
    no_longer_asked: Sequence[str]


def loss_of(better: ItemResult, worse: ItemResult) -> Loss:
    old, new = better.scored_phases, worse.scored_phases
    if is_from_file(worse):
        return Loss("a baseline file does not keep it.", None, None, None, ())
    if not (old or (is_from_file(better) and new)) or not worse.played_out:
        return Loss(worse.conclusion, None, None, None, ())
    failed = [n for n in range(1, len(old) + 1) if better.passed_phase(n) and not worse.passed_phase(n)]
    slower = [
        n
        for n, (was, now) in enumerate(zip(old, new, strict=False), start=1)
        if now.passed and now.reward < was.reward and len(now.attempts) > len(was.attempts)
    ]
    if is_from_file(better) and worse.passed:
        slower = [n for n, now in enumerate(new, start=1) if len(now.attempts) > 1]
    phase = (failed or slower or [worse.last_phase])[0]
    attempts = _attempts(new, phase)
    if slower and not failed:
        # The submission that cost the reward is the one that was rejected.
        shown, why = attempts[0], one_line(attempts[0].verdict.explanation, 400)
        cause = f"phase {phase} passed only at submission {len(attempts)}. The first was rejected: {why}"
        attempts = (shown,)
    else:
        cause = "every phase passed, under rules that pay less" if worse.passed else worse.conclusion
    return Loss(
        cause,
        phase,
        _last_sql(_attempts(old, phase)),
        _last_sql(attempts),
        _no_longer_asked(better, worse, phase),
    )


def _attempts(phases: Sequence[PhaseRecord], number: int) -> Sequence[Attempt]:
    return phases[number - 1].attempts if number <= len(phases) else ()


def _last_sql(attempts: Sequence[Attempt]) -> str | None:
    if attempts and attempts[-1].tool != "submit_sql":
        return f"-- {attempts[-1].tool}: {one_line(attempts[-1].text, 400)}"
    return "\n".join(dedent(sql).strip() for sql in attempts[-1].sql) if attempts else None


def _no_longer_asked(before: ItemResult, after: ItemResult, phase: int) -> list[str]:
    """The questions up to the lost phase that only `before` asked, in those words or about those terms."""
    now = _questions(after)
    words = {_words(step) for step in now}
    terms = {term.casefold() for step in now for term in step.terms}
    gone = {
        _words(step): step
        for step in _questions(before)
        if step.phase <= phase
        and _words(step) not in words
        and not (step.terms and terms.issuperset(term.casefold() for term in step.terms))
    }
    return list(map(_question, gone.values()))


def _questions(result: ItemResult) -> list[Step]:
    steps = result.record.steps if result.record else ()
    return [step for step in steps if step.tool == ASK.name and not step.refused]


def _question(step: Step) -> str:
    return " ".join(map(str, step.args.values()))


def _words(step: Step) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", _question(step).casefold()))
