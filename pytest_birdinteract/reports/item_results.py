"""A planned item beside its record. Scores start here, so an unplayed item is never forgotten."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Literal, TypeVar

from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.recheck_findings import RecheckFinding
from pytest_birdinteract.core.records import (
    GUESSED,
    MISSED_REFUSAL,
    STOP_REASONS,
    WRONG_REFUSAL,
    AskedTerm,
    Asking,
    EpisodeRecord,
    GuardResult,
    PhaseRecord,
    Status,
    Verdict,
)
from pytest_birdinteract.core.settings import STANDARD_PATIENCE
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.store.log import RunLog

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# After these stop reasons, the last verdict alone explains a failure.
REFUSAL_OUTCOMES = ("right", "missed", "wrong")

_PLAIN_ENDINGS = (
    "out_of_submissions",
    "out_of_turns",
    "agent_finished",
    GUESSED,
    WRONG_REFUSAL,
    MISSED_REFUSAL,
)

_FAIR_RATINGS = {"A": "right (passes)", "B": "acceptable (passes)", "C": "wrong or leaking (fails)"}
# What a judge's letter says of a reply, by the guard question's dimension.
RATINGS = {
    "amb": _FAIR_RATINGS,
    "loc": _FAIR_RATINGS,
    "una": {"A": "refused (passes)", "B": "answered (fails)"},
}


@dataclass
class ItemResult:
    """A planned item with its record, which is None if it was not played. `result_of` makes one.

    The figures read the last four fields many times, so they are worked out at the start. An errored episode
    earns nothing, so it has no `scored_phases`. An accepted ERROR is `scored`, but was not `played_out`.
    """

    item: Item
    record: EpisodeRecord | None
    findings: tuple[RecheckFinding, ...] = ()
    recheck_gold: Mapping[RecheckFinding, str] = field(default_factory=dict, repr=False, compare=False)
    scored: bool = field(init=False)
    played_out: bool = field(init=False)
    reward: Fraction = field(init=False)
    scored_phases: tuple[PhaseRecord, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        record = self.record
        self.scored = self.status in ("passed", "failed")
        self.played_out = self.scored and not self.accepted_error
        self.reward = _exact(record.reward if record and self.scored else 0)
        self.scored_phases = record.phases if record and self.played_out else ()

    @property
    def subject(self) -> str:
        """The name that stays the same over an item's repeats, and from run to run."""
        return self.item.instance_id

    @property
    def status(self) -> Status | Literal["not_played"]:
        return self.record.status if self.record else "not_played"

    @property
    def accepted_error(self) -> bool:
        return self.record is not None and self.record.accepted_error

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def surviving_reward(self) -> Fraction:
        """The reward of the phases before the first one whose accepted answer differs from the gold."""
        lost = [finding.phase for finding in self.findings if finding.finding == "accepted_but_differs"]
        if not lost:
            return self.reward
        kept = sum(phase.reward for phase in self.scored_phases[: min(lost) - 1])
        return min(_exact(kept), self.reward)

    def finding_on(self, phase: int, attempt: int) -> RecheckFinding | None:
        return next((each for each in self.findings if (each.phase, each.attempt) == (phase, attempt)), None)

    def gold_behind(self, verdict: Verdict, found: RecheckFinding | None) -> str | None:
        """A submission's gold and the rows that differ: from the grader, or for a pass from the recheck."""
        return verdict.gold_detail or (self.recheck_gold.get(found) if found else None)

    @property
    def scored_asking(self) -> Asking | None:
        """An errored episode's questions count for nothing, as its phases do."""
        return self.record.asking if self.record and self.played_out else None

    def passed_phase(self, number: int, *, first_try: bool = False) -> bool:
        if not 0 < number <= len(self.scored_phases):
            return False
        phase = self.scored_phases[number - 1]
        return phase.passed and (len(phase.attempts) == 1 or not first_try)

    @property
    def last_phase(self) -> int:
        """The phase in which the episode ended. If it failed after a pass, that is the next phase."""
        opened = self.record.phases if self.record else ()
        return max(len(opened), 1) + (self.status == "failed" and bool(opened) and opened[-1].passed)

    @property
    def rejection(self) -> Verdict | None:
        """The verdict on the last submission of the phase that failed, if there was a submission."""
        attempts = self.scored_phases[-1].attempts if self.scored_phases else ()
        return attempts[-1].verdict if attempts and not attempts[-1].verdict.passed else None

    @property
    def cause(self) -> str | None:
        """Why it did not pass: the grader's cause, or else the reason why the episode stopped."""
        if self.record is None or self.passed:
            return None
        return (self.rejection and self.rejection.cause) or self.record.stop_reason

    @property
    def explanation(self) -> str | None:
        if self.record is None or self.passed:
            return None
        said = self.rejection.explanation if self.rejection else self.record.error
        return said or stop_label(self.record.stop_reason)

    @property
    def conclusion(self) -> str:
        """How it ended and why, in one line."""
        record = self.record
        if record is None:
            return "not played"
        if record.status == "error" or self.accepted_error:
            note = "accepted error, scored 0: " * self.accepted_error
            return one_line(f"{note}{record.stop_reason}: {self.explanation}", 400)
        ending = "not reached" if self.last_phase > max(len(record.phases), 1) else record.status
        phase = f"phase {self.last_phase} {ending}, reward {float(self.reward):.3g}"
        return one_line(f"{phase}: {self._reason(record)}", 400)

    @property
    def missed(self) -> list[AskedTerm]:
        """The ambiguities that the agent is known not to have asked about. An ERROR has none."""
        asking = self.scored_asking
        return [each for each in asking.ambiguities if each.asked is False] if asking else []

    @property
    def missed_terms(self) -> list[str]:
        return [each.term for each in self.missed]

    @property
    def refusals(self) -> list[str]:
        """One of `REFUSAL_OUTCOMES` for each phase that was declined, or answered when it had to be."""
        return list(filter(None, map(refusal_in, self.scored_phases)))

    def not_asked_in(self, phase: int) -> str:
        """The missed terms of one phase, as a list to read."""
        return ", ".join(f'"{each.term}"' for each in self.missed if each.phase == phase)

    @property
    def not_asked(self) -> str:
        """`missed_terms`, as a list to read."""
        return ", ".join(f'"{term}"' for term in self.missed_terms)

    @property
    def reply_flags(self) -> list[bool]:
        """For each reply of the simulator, whether the leak check flagged it."""
        steps = self.record.steps if self.record else ()
        return [bool(step.leaks) for step in steps if step.tool == "ask_user" and not step.refused]

    @property
    def asked(self) -> GuardResult | None:
        """A guard question's exchange, as far as it got. A task has none."""
        return self.record.guard if self.record else None

    @property
    def rated(self) -> GuardResult | None:
        return self.asked if self.asked and self.asked.rating else None

    @property
    def exchange(self) -> list[tuple[str, str]]:
        """What was said outside any phase, as labels and texts."""
        return []

    @property
    def properties(self) -> dict[str, object]:
        """The properties of its JUnit case. `phase` is where the episode ended."""
        return {
            "instance_id": self.item.instance_id,
            "reward": float(self.reward),
            "phase": self.last_phase,
            "phases_passed": sum(phase.passed for phase in self.scored_phases),
            "stop_reason": self.record and self.record.stop_reason,
            "cause": self.cause,
            "wrong_refusals": self.refusals.count("wrong") or None,
            "missed_refusals": self.refusals.count("missed") or None,
            "accepted_error": self.accepted_error or None,
            "repeat": self.item.repeat,
            "patience": self.item.patience,
        }

    def _reason(self, record: EpisodeRecord) -> str:
        stop = stop_label(record.stop_reason)
        if record.agent_traceback and record.stop_reason == "agent_exception":
            stop += f" ({_exception_line(record.agent_traceback)})"
        if self.rejection is None:
            return stop
        explanation = self.explanation or ""
        error = (self.rejection.sql_error or "").strip().partition("\n")[0]
        if error not in explanation:
            explanation = f"{explanation.rstrip('.')}: {one_line(error, 200)}"
        if record.stop_reason in _PLAIN_ENDINGS:
            return explanation
        return f"{explanation.rstrip('.')}; then {stop}"


class QuestionResult(ItemResult):
    """The result of a guard question, which has a judge's rating where a task has phases."""

    @property
    def subject(self) -> str:
        return self.item.id.removesuffix(f"-r{self.item.repeat}")

    @property
    def explanation(self) -> str | None:
        return f"rated {self.rated.rating}" if self.rated and self.status == "failed" else super().explanation

    @property
    def conclusion(self) -> str:
        if not (self.rated and self.scored):
            return super().conclusion
        dimension = (self.item.dimension or "").upper()
        return one_line(f"{dimension} rated {self.rated.rating}: {self.rated.reasoning}", 300)

    @property
    def reply_flags(self) -> list[bool]:
        return [bool(self.asked.leaks)] if self.asked and (self.rated or self.asked.reply) else []

    @property
    def exchange(self) -> list[tuple[str, str]]:
        if not (asked := self.asked):
            return []
        judged = [("judge", asked.reasoning), ("rating", rating_meaning(self.item, asked.rating))]
        return [
            ("question", asked.question),
            *([("classifier", asked.action)] if asked.action else []),
            *([("reply", asked.reply)] if asked.reply or asked.rating else []),
            *leak_remarks(asked.leaks),
            *(judged if asked.rating else []),
        ]

    @property
    def properties(self) -> dict[str, object]:
        rating = self.rated and self.rated.rating
        return super().properties | {
            "phases_passed": None,
            "dimension": self.item.dimension,
            "rating": rating,
        }


def result_of(
    item: Item,
    record: EpisodeRecord | None,
    findings: Iterable[RecheckFinding] = (),
    recheck_gold: Mapping[RecheckFinding, str] | None = None,
) -> ItemResult:
    """A task's or a question's result. The item tells which, because a worker has no manifest."""
    return (QuestionResult if item.dimension else ItemResult)(
        item, record, tuple(findings), recheck_gold or {}
    )


def rating_meaning(item: Item, letter: str) -> str:
    meaning = RATINGS.get(item.dimension or "", {}).get(letter, "that the judge gave no letter (fails)")
    return f"{letter} means {meaning}." if letter else ""


def leak_remarks(leaks: tuple[str, ...]) -> list[tuple[str, str]]:
    return [("flagged", f"possible leak: {', '.join(leaks)}")] if leaks else []


@lru_cache(256)
def _exact(reward: float) -> Fraction:
    """In floats 0.7 + 0.2 is not 0.9, and a gate may be set to that very value."""
    return Fraction(round(reward * 10**6), 10**6)


def _exception_line(traceback: str) -> str:
    """The first line that follows the last frame, which names the exception."""
    lines = traceback.strip().splitlines() or [""]
    last_frame = max(
        (n for n, line in enumerate(lines) if line.startswith("  File ")), default=len(lines) - 2
    )
    return next((line for line in lines[last_frame + 1 :] if not line.startswith(" ")), lines[-1])


def refusal_in(phase: PhaseRecord) -> str | None:
    """A refusal that comes only after SQL that did not run counts as missed."""
    causes = [attempt.verdict.cause for attempt in phase.attempts]
    if MISSED_REFUSAL in causes:
        return "missed"
    if WRONG_REFUSAL in causes:
        return "wrong"
    return "right" if any(attempt.declined is not None for attempt in phase.attempts) else None


def stop_label(reason: str) -> str:
    return STOP_REASONS.get(reason, reason)


def results_of(log: RunLog) -> Sequence[ItemResult]:
    return log.derived(_results)


def _results(log: RunLog) -> list[ItemResult]:
    findings = grouped(log.recheck.submissions if log.recheck else (), lambda finding: finding.item)
    return [
        result_of(item, log.records.get(item.id), findings.get(item.id, ()), log.recheck_gold)
        for item in log.manifest.planned
    ]


def is_sweep(manifest: Manifest) -> bool:
    """Whether the run played its tasks at several patiences."""
    return manifest.kind == "tasks" and len(manifest.settings.patience) > 1


def headline_patience(manifest: Manifest) -> int:
    values = manifest.settings.patience
    return STANDARD_PATIENCE if STANDARD_PATIENCE in values else values[0]


def results_at(log: RunLog, patience: int | None = None) -> list[ItemResult]:
    """A sweep's items at one patience, by default the headline's. Of any other run, all items.

    While a run is going, only those that have been played.
    """
    results = [result for result in results_of(log) if result.record or not log.running]
    if not is_sweep(log.manifest):
        return results
    wanted = headline_patience(log.manifest) if patience is None else patience
    return [result for result in results if result.item.patience == wanted]


def grouped(values: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


@dataclass(frozen=True)
class Completion:
    """A count of the planned items by how they ended. `complete` means that each was scored."""

    planned: int
    scored: int
    passed: int
    errors: int
    not_played: int
    complete: bool

    @property
    def notice(self) -> str | None:
        """What is missing, or None if nothing is."""
        gaps = {"ended in an error": self.errors, "not played": self.not_played}
        said = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
        return f"{self.scored:,} of {counted(self.planned, 'planned item')} scored ({said})" if said else None


def completion_of(results: Iterable[ItemResult]) -> Completion:
    statuses: list[str] = [result.status for result in results]
    passed, failed, errors, not_played = map(statuses.count, ("passed", "failed", "error", "not_played"))
    return Completion(
        len(statuses), passed + failed, passed, errors, not_played, not errors and not not_played
    )
