"""What a run's records say besides the score: why episodes stopped, and what went wrong around them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_birdinteract.reports.costs import total_usage
from pytest_birdinteract.reports.outcomes import Outcome
from pytest_birdinteract.values.records import EpisodeRecord


@dataclass(frozen=True)
class Findings:
    """Its fields are keys of the summary in `report.json`."""

    stop_reasons: Mapping[str, int]
    failure_causes: Mapping[str, int]
    error_causes: Mapping[str, int]
    context_overflows: int
    cut_off_replies: int
    phases_without_prediction: int
    broken_phases: int
    simulator_replies: int
    flagged_replies: int
    rejected_but_other_accepts: int
    accepted_but_other_rejects: int
    episodes_with_warnings: int


def findings_of(outcomes: Sequence[Outcome]) -> Findings:
    records = [outcome.record for outcome in outcomes if outcome.record]
    stops = Counter(record.stop_reason for record in records)
    verdicts = [a.verdict for outcome in outcomes for phase in outcome.scored_phases for a in phase.attempts]
    disputed = [verdict.passed for verdict in verdicts if verdict.disagreement]
    replies = [flagged for record in records for flagged in reply_flags(record)]
    return Findings(
        stop_reasons=dict(stops.most_common()),
        failure_causes=_causes(outcomes, "failed"),
        error_causes=_causes(outcomes, "error"),
        context_overflows=stops["context_overflow"],
        cut_off_replies=total_usage(outcomes).cut_off_replies,
        phases_without_prediction=stops["no_prediction"],
        broken_phases=sum(bool(o.rejection and o.rejection.task_at_fault) for o in outcomes),
        simulator_replies=len(replies),
        flagged_replies=sum(replies),
        rejected_but_other_accepts=disputed.count(False),
        accepted_but_other_rejects=disputed.count(True),
        episodes_with_warnings=sum(bool(record.warnings) for record in records),
    )


def reply_flags(record: EpisodeRecord) -> list[bool]:
    """For each reply of the simulator, whether the leak check flagged it."""
    if record.guard:
        return [bool(record.guard.leaks)]
    return [bool(step.leaks) for step in record.steps if step.tool == "ask_user" and not step.refused]


def _causes(outcomes: Sequence[Outcome], status: str) -> dict[str, int]:
    return dict(Counter(o.cause for o in outcomes if o.cause and o.status == status).most_common())
