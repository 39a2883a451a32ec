"""A planned item beside its record. Scores start here, so an unplayed item is never forgotten."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeVar

from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.values.manifest import Item, Manifest
from pytest_birdinteract.values.records import STOP_REASONS, EpisodeRecord, PhaseRecord, Status, Verdict
from pytest_birdinteract.values.settings import STANDARD_PATIENCE

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class ItemResult:
    item: Item
    record: EpisodeRecord | None

    @property
    def status(self) -> Status | Literal["not_played"]:
        return self.record.status if self.record else "not_played"

    @property
    def scored(self) -> bool:
        return self.status in ("passed", "failed")

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def reward(self) -> Fraction:
        """Exact, because 0.7 + 0.2 is not 0.9 in floats, and a gate may sit on that very value."""
        return (
            Fraction(round(self.record.reward * 10**6), 10**6) if self.record and self.scored else Fraction()
        )

    @property
    def scored_phases(self) -> tuple[PhaseRecord, ...]:
        """An errored episode earns nothing, so its phases count for nothing either."""
        return self.record.phases if self.record and self.scored else ()

    def passed_phase(self, number: int, *, first_try: bool = False) -> bool:
        phases = self.scored_phases[number - 1 : number]
        return any(phase.passed and (len(phase.attempts) == 1 or not first_try) for phase in phases)

    @property
    def last_phase(self) -> int:
        """The last one that opened, or the next if the episode failed with all of those passed."""
        opened = self.record.phases if self.record else ()
        return max(len(opened), 1) + (self.status == "failed" and bool(opened) and opened[-1].passed)

    @property
    def rejection(self) -> Verdict | None:
        """The verdict on the last submission of the phase that failed, if there was a submission."""
        verdicts = [attempt.verdict for phase in self.scored_phases[-1:] for attempt in phase.attempts[-1:]]
        return next((verdict for verdict in verdicts if not verdict.passed), None)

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
        if self.record.guard and self.scored:
            return f"rated {self.record.guard.rating}"
        said = self.rejection.explanation if self.rejection else self.record.error
        return said or stop_label(self.record.stop_reason)


def stop_label(reason: str) -> str:
    return STOP_REASONS.get(reason, reason)


def results_of(log: RunLog) -> list[ItemResult]:
    return [ItemResult(item, log.records.get(item.id)) for item in log.manifest.planned]


def is_sweep(manifest: Manifest) -> bool:
    return manifest.kind == "tasks" and len(manifest.settings.patience) > 1


def headline_patience(manifest: Manifest) -> int:
    values = manifest.settings.patience
    return STANDARD_PATIENCE if STANDARD_PATIENCE in values else values[0]


def results_at(log: RunLog, patience: int | None = None) -> list[ItemResult]:
    """A sweep's items at one patience, by default the headline's. Of any other run, all items."""
    if not is_sweep(log.manifest):
        return results_of(log)
    wanted = headline_patience(log.manifest) if patience is None else patience
    return [result for result in results_of(log) if result.item.patience == wanted]


def grouped(results: Iterable[ItemResult], key: Callable[[Item], Key]) -> dict[Key, list[ItemResult]]:
    groups: dict[Key, list[ItemResult]] = {}
    for result in results:
        groups.setdefault(key(result.item), []).append(result)
    return groups


@dataclass(frozen=True)
class Completion:
    planned: int
    scored: int
    passed: int
    errors: int
    not_played: int
    complete: bool


def completion_of(results: Iterable[ItemResult]) -> Completion:
    statuses: list[str] = [result.status for result in results]
    passed, failed, errors, not_played = map(statuses.count, ("passed", "failed", "error", "not_played"))
    return Completion(
        len(statuses), passed + failed, passed, errors, not_played, not errors and not not_played
    )
