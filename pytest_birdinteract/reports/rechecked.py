"""What the reports say of a run's recheck, or of the lack of one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.recheck_findings import FindingName
from pytest_birdinteract.reports.figures.scores import METRICS, Metric, estimate
from pytest_birdinteract.reports.item_results import ItemResult, is_sweep, results_at, results_of
from pytest_birdinteract.reports.tables import Note, Table, with_interval
from pytest_birdinteract.runs.store.log import RunLog

SURVIVING = Metric("Reward after recheck", lambda result: result.surviving_reward)
DISPUTES = ("accepted_but_differs", "rejected_but_agrees")
"""The findings that put a verdict in doubt."""


def recheck_note(log: RunLog) -> Note:
    results = results_of(log)
    if log.recheck is None:
        is_in_the_verdicts = log.manifest.settings.grading == "robust"
        if is_in_the_verdicts or not any(phase.attempts for each in results for phase in each.scored_phases):
            return Note("Recheck", "")
        problem = f"out of date, because {log.recheck_problem}" if log.recheck_problem else "not done"
        return Note("Recheck", f"{problem}. `birdi recheck` says which passes were luck.")
    counts = _counts(results)
    accepted = counted(counts["accepted_but_differs"], "accepted answer differs", "accepted answers differ")
    rejected = counted(counts["rejected_but_agrees"], "rejected one agrees", "rejected ones agree")
    unchecked = f"; {counts['not_checked']:,} could not be checked" * bool(counts["not_checked"])
    edges = counts["accepted_but_edge_differs"]
    at_an_edge = f"; {counted(edges, 'more differs', 'more differ')} only at an edge" * bool(edges)
    total = counted(sum(counts.values()), "submission")
    scope = "over the whole sweep, " * is_sweep(log.manifest)
    text = f"{scope}of {total}, {accepted} from the gold, and {rejected} with it{at_an_edge}{unchecked}."
    return Note("Recheck", text)


def recheck_json(log: RunLog) -> dict[str, Any] | None:
    """The counts are over every episode, and the rewards at the headline patience."""
    if log.recheck is None:
        return None
    results, headline = results_of(log), results_at(log)
    recorded, surviving = (estimate(headline, metric.measure) for metric in (METRICS["reward"], SURVIVING))
    differing = (f.kind for result in results for f in result.findings if f.finding == "accepted_but_differs")
    return {
        "reward": recorded and recorded.value,
        "surviving_reward": surviving and surviving.value,
        **_counts(results),
        "differences": dict(Counter(differing).most_common()),
    }


def score_table(log: RunLog) -> Table:
    headline = results_at(log)
    rows = [[m.label, with_interval(estimate(headline, m.measure))] for m in (METRICS["reward"], SURVIVING)]
    return Table(["Score [95% interval]", f"{log.manifest.settings.grading} grading"], rows)


def _counts(results: Sequence[ItemResult]) -> dict[str, int]:
    found = Counter(finding.finding for result in results for finding in result.findings)
    return {name: found[name] for name in get_args(FindingName)}
