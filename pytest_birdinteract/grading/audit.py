"""What the audit of one phase finds. Each kind of answer fills it in."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.causes import how_it_stopped, section

AUDITED_TOGETHER: tuple[Grading, ...] = ("official", "corrected")
"""These two share most runs of SQL. Strict grading is audited alone."""

DOING_NOTHING = ("SELECT 1 WHERE 1 = 0",)


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a phase.

    Scripts read `kind`, so its values never change. `detail` holds no gold. `gold_detail` may, and is shown
    only on request.
    """

    kind: str
    detail: str
    gold_detail: str = field(default="", repr=False)


@dataclass
class PhaseAudit:
    """What the audit of one phase has found so far.

    `answer` is SQL that leaves the state which the follow-up expects, or None if there is none.
    """

    faults: list[Fault] = field(default_factory=list)
    passable_under: set[Grading] = field(default_factory=set)
    answer: Sequence[str] | None = None

    def add(self, kind: str, detail: str, gold_detail: str | None = None) -> None:
        """A kind is reported once, though both gradings may run into it."""
        if all(fault.kind != kind for fault in self.faults):
            self.faults.append(Fault(kind, detail, gold_detail or ""))

    def add_failure_to_run(self, written: SqlResult) -> None:
        kind = "gold_needs_superuser" if written.needs_superuser else "gold_does_not_run"
        self.add(
            kind, f"As written, the gold {how_it_stopped(written)}.", section("Its error", written.error)
        )
