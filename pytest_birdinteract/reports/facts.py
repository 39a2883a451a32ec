"""What a run's records say besides the score: the costs, why episodes stopped, and what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.values.manifest import Provenance
from pytest_birdinteract.values.records import EpisodeRecord, Usage
from pytest_birdinteract.values.settings import Role

_AGENTS_ON_OUR_ACCOUNT = ("tools", "text", "oracle", "predictions", "none")


def usage_by_role(outcomes: Iterable[ItemResult]) -> dict[Role, Usage]:
    """Errored episodes count too: they were paid for."""
    totals = dict.fromkeys(get_args(Role), Usage())
    for outcome in outcomes:
        for role, usage in outcome.record.usage.items() if outcome.record else ():
            totals[role] += usage
    return {role: usage for role, usage in totals.items() if usage != Usage()}


def total_usage(outcomes: Iterable[ItemResult]) -> Usage:
    return sum(usage_by_role(outcomes).values(), Usage())


def agent_pays_elsewhere(outcomes: Iterable[ItemResult], provenance: Provenance) -> bool:
    """An outside agent that made no model call through the run may have made any number by itself."""
    return provenance.agent not in _AGENTS_ON_OUR_ACCOUNT and "agent" not in usage_by_role(outcomes)


def cost_of(outcomes: Sequence[ItemResult], provenance: Provenance) -> float | None:
    usage = total_usage(outcomes)
    return None if not usage.calls and agent_pays_elsewhere(outcomes, provenance) else usage.cost_usd


def cost_per_item(outcomes: Sequence[ItemResult], provenance: Provenance) -> float | None:
    """Over the items that were played, so that an unfinished run does not look cheap."""
    cost, played = cost_of(outcomes, provenance), sum(outcome.record is not None for outcome in outcomes)
    return cost / played if cost is not None and played else None


def budget_by_tool(outcomes: Iterable[ItemResult]) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)
    for outcome in outcomes:
        for step in outcome.record.steps if outcome.record else ():
            spent[step.tool] += step.cost
    return {tool: round(cost, 6) for tool, cost in sorted(spent.items(), key=lambda pair: -pair[1]) if cost}


@dataclass(frozen=True)
class RunFacts:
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


def findings_of(outcomes: Sequence[ItemResult]) -> RunFacts:
    records = [outcome.record for outcome in outcomes if outcome.record]
    stops = Counter(record.stop_reason for record in records)
    verdicts = [a.verdict for outcome in outcomes for phase in outcome.scored_phases for a in phase.attempts]
    disputed = [verdict.passed for verdict in verdicts if verdict.disagreement]
    replies = [flagged for record in records for flagged in reply_flags(record)]
    return RunFacts(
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


def _causes(outcomes: Sequence[ItemResult], status: str) -> dict[str, int]:
    return dict(Counter(o.cause for o in outcomes if o.cause and o.status == status).most_common())
