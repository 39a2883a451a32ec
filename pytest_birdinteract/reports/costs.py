"""Where tokens, dollars and coins went."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from pytest_birdinteract.reports.outcomes import Outcome
from pytest_birdinteract.values.manifest import Provenance
from pytest_birdinteract.values.records import Usage
from pytest_birdinteract.values.settings import Role

_AGENTS_ON_OUR_ACCOUNT = ("tools", "text", "oracle", "predictions", "none")


def usage_by_role(outcomes: Iterable[Outcome]) -> dict[Role, Usage]:
    """Errored episodes count too: they were paid for."""
    totals = dict.fromkeys(get_args(Role), Usage())
    for outcome in outcomes:
        for role, usage in outcome.record.usage.items() if outcome.record else ():
            totals[role] += usage
    return {role: usage for role, usage in totals.items() if usage != Usage()}


def total_usage(outcomes: Iterable[Outcome]) -> Usage:
    return sum(usage_by_role(outcomes).values(), Usage())


def agent_pays_elsewhere(outcomes: Iterable[Outcome], provenance: Provenance) -> bool:
    """An outside agent that made no model call through the run may have made any number by itself."""
    return provenance.agent not in _AGENTS_ON_OUR_ACCOUNT and "agent" not in usage_by_role(outcomes)


def cost_of(outcomes: Sequence[Outcome], provenance: Provenance) -> float | None:
    usage = total_usage(outcomes)
    return None if not usage.calls and agent_pays_elsewhere(outcomes, provenance) else usage.cost_usd


def cost_per_item(outcomes: Sequence[Outcome], provenance: Provenance) -> float | None:
    """Over the items that were played, so that an unfinished run does not look cheap."""
    cost, played = cost_of(outcomes, provenance), sum(outcome.record is not None for outcome in outcomes)
    return cost / played if cost is not None and played else None


def budget_by_tool(outcomes: Iterable[Outcome]) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)
    for outcome in outcomes:
        for step in outcome.record.steps if outcome.record else ():
            spent[step.tool] += step.cost
    return {tool: round(cost, 6) for tool, cost in sorted(spent.items(), key=lambda pair: -pair[1]) if cost}
