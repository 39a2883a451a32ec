"""What a run's records say besides the score: the costs, why episodes stopped, and what went wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from pytest_birdinteract.core.manifest import Provenance
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.reports.item_results import ItemResult

_AGENTS_ON_OUR_ACCOUNT = ("tools", "text", "oracle", "predictions", "none")
_ROLES: tuple[Role, ...] = get_args(Role)
_UNUSED = Usage()


def usage_by_role(results: Iterable[ItemResult]) -> dict[Role, Usage]:
    """Errored episodes count too: they were paid for."""
    totals: dict[Role, Usage] = {}
    for result in results:
        for role, usage in result.record.usage.items() if result.record else ():
            totals[role] = totals[role] + usage if role in totals else usage
    return {role: totals[role] for role in _ROLES if totals.get(role, _UNUSED) != _UNUSED}


def total_usage(results: Iterable[ItemResult]) -> Usage:
    return sum(usage_by_role(results).values(), _UNUSED)


def agent_pays_elsewhere(results: Iterable[ItemResult], provenance: Provenance) -> bool:
    """An outside agent that made no model call through the run may have made any number by itself."""
    return provenance.agent not in _AGENTS_ON_OUR_ACCOUNT and "agent" not in usage_by_role(results)


def cost_of(results: Sequence[ItemResult], provenance: Provenance) -> float | None:
    usage = total_usage(results)
    return None if not usage.calls and agent_pays_elsewhere(results, provenance) else usage.cost_usd


def cost_per_item(results: Sequence[ItemResult], provenance: Provenance) -> float | None:
    """Over the items that were played, so that an unfinished run does not look cheap."""
    cost, played = cost_of(results, provenance), sum(result.record is not None for result in results)
    return cost / played if cost is not None and played else None


def budget_by_tool(results: Iterable[ItemResult]) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)
    for result in results:
        for step in result.record.steps if result.record else ():
            spent[step.tool] += step.cost
    return {tool: round(cost, 6) for tool, cost in sorted(spent.items(), key=lambda pair: -pair[1]) if cost}


@dataclass(frozen=True)
class ActionCount:
    """A tool's calls, and their share of all calls in percent."""

    count: int
    share: float


def actions_of(results: Iterable[ItemResult]) -> dict[str, ActionCount]:
    """The calls that ran, by tool, with the most frequent first."""
    steps = (step for result in results if result.record for step in result.record.steps)
    calls = Counter(step.tool for step in steps if step.kind == "call" and not step.refused)
    return {tool: ActionCount(count, 100 * count / calls.total()) for tool, count in calls.most_common()}


@dataclass(frozen=True)
class RunFacts:
    """Counts of what happened in a run. The fields are keys of the summary in `report.json`."""

    stop_reasons: Mapping[str, int]
    failure_causes: Mapping[str, int]
    error_causes: Mapping[str, int]
    accepted_errors: int
    context_overflows: int
    cut_off_replies: int
    phases_without_prediction: int
    broken_phases: int
    simulator_replies: int
    flagged_replies: int
    rejected_but_other_accepts: int
    accepted_but_other_rejects: int
    episodes_with_warnings: int


def facts_of(results: Sequence[ItemResult]) -> RunFacts:
    records = [result.record for result in results if result.record]
    stops = Counter(record.stop_reason for record in records)
    verdicts = [a.verdict for result in results for phase in result.scored_phases for a in phase.attempts]
    # That an empty result equals the gold's does not make a rejected answer right.
    disputed = [
        v.passed for v in verdicts if v.disagreement and (v.passed or v.disagreement.rule != "empty_result")
    ]
    replies = [flagged for result in results for flagged in result.reply_flags]
    return RunFacts(
        stop_reasons=dict(stops.most_common()),
        failure_causes=_causes(results, "failed"),
        error_causes=_causes(results, "error"),
        accepted_errors=sum(record.accepted_error for record in records),
        context_overflows=stops["context_overflow"],
        cut_off_replies=total_usage(results).cut_off_replies,
        phases_without_prediction=stops["no_prediction"],
        broken_phases=sum(bool(r.rejection and r.rejection.task_at_fault) for r in results)
        + stops["no_gold"],
        simulator_replies=len(replies),
        flagged_replies=sum(replies),
        rejected_but_other_accepts=disputed.count(False),
        accepted_but_other_rejects=disputed.count(True),
        episodes_with_warnings=sum(bool(record.warnings) for record in records),
    )


def _causes(results: Sequence[ItemResult], status: str) -> dict[str, int]:
    return dict(Counter(r.cause for r in results if r.status == status and r.cause).most_common())
