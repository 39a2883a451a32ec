"""The summary's tables, as cells of text that the terminal, Markdown and HTML each lay out."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_birdinteract.reports import guard_scores
from pytest_birdinteract.reports.facts import cost_of, cost_per_item, total_usage, usage_by_role
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.scores import METRICS, breakdown, estimate, scores_of, subject_of
from pytest_birdinteract.reports.statistics import Estimate
from pytest_birdinteract.reports.text import dollars
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.values.records import Usage


@dataclass(frozen=True)
class Table:
    """The first cell of the header names the table, and the first cell of a row names the row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def with_interval(found: Estimate | None, sign: str = "") -> str:
    return f"{found.value:{sign}.2f} [{found.low:{sign}.1f}, {found.high:{sign}.1f}]" if found else "-"


def score_tables(log: RunLog, baseline: RunLog | None = None) -> list[Table]:
    if log.manifest.kind == "guard":
        return _guard_tables(results_of(log))
    return [_paper_table(log), *([_sweep_table(log, baseline)] if is_sweep(log.manifest) else [])]


def usage_tables(log: RunLog) -> list[Table]:
    """One table, or none for a run without model calls."""
    results = results_of(log)
    rows = [_usage_row(role, usage) for role, usage in usage_by_role(results).items()]
    if len(rows) > 1:
        rows.append(_usage_row("total", total_usage(results)))
    header = ("Model use", "calls", "from cache", "tokens in", "of those cached", "tokens out", "cost")
    return [Table(header, rows)] if rows else []


def _usage_row(name: str, usage: Usage) -> list[str]:
    counts = (
        usage.calls,
        usage.cached_calls,
        usage.input_tokens,
        usage.cached_input_tokens,
        usage.output_tokens,
    )
    return [name, *(f"{count:,}" for count in counts), dollars(usage.cost_usd)]


def shown_metrics(results: Sequence[ItemResult]) -> list[str]:
    """Phase 2 is left out where no task has one."""
    follow_ups = any(result.item.phase_count > 1 for result in results)
    return [name for name in METRICS if follow_ups or not name.startswith("phase2")]


def _paper_table(log: RunLog) -> Table:
    results, manifest = results_at(log), log.manifest
    groups = {"Overall": results, **breakdown(results, "category")}
    scores = [scores_of(group) for group in groups.values()]
    rows = [
        [METRICS[name].label, *(with_interval(column[name]) for column in scores)]
        for name in shown_metrics(results)
    ]
    if total_usage(results).calls:
        rows.append(
            ["Cost a task", *(dollars(cost_per_item(g, manifest.provenance)) for g in groups.values())]
        )
    corner = f"Patience {headline_patience(manifest)}" if is_sweep(manifest) else "Score"
    return Table([f"{corner} [95% interval]", *(f"{name} ({len(g):,})" for name, g in groups.items())], rows)


def _sweep_table(log: RunLog, baseline: RunLog | None) -> Table:
    points = [(str(p), log, results_at(log, p)) for p in sorted(log.manifest.settings.patience)]
    if baseline:
        points.append(("single-turn", baseline, results_at(baseline)))
    names = [name for name in shown_metrics(results_of(log)) if not name.endswith("first_try")]
    rows = [
        [
            label,
            *(with_interval(estimate(group, METRICS[name].measure)) for name in names),
            dollars(cost_of(group, run.manifest.provenance)),
        ]
        for label, run, group in points
    ]
    return Table(["Patience", *(METRICS[name].label.split(",")[0] for name in names), "cost"], rows)


def _guard_tables(results: Sequence[ItemResult]) -> list[Table]:
    scores = guard_scores.guard_scores_of(results)
    rows = []
    for name, group in guard_scores.by_dimension(results).items():
        met = "met" if guard_scores.meets_threshold(name, group) else "NOT met"
        threshold = f"{guard_scores.DIMENSIONS[name].threshold}, {met if group else 'not asked'}"
        questions = len({subject_of(result.item) for result in group})
        rows.append([name.upper(), f"{questions:,}", with_interval(scores[name]), threshold])
    styles = [
        [style, *map(with_interval, guard_scores.guard_scores_of(group).values())]
        for style, group in guard_scores.by_style(results).items()
    ]
    tables = [
        Table(("Dimension", "questions", "passed, % [95% interval]", "threshold"), rows),
        Table(("Style", *map(str.upper, scores)), styles),
    ]
    if confusion := guard_scores.confusion_of(results):
        counts = [[name.upper(), *map(str, row.values())] for name, row in confusion.items()]
        tables.append(Table(("Classifier's choice", *guard_scores.ACTIONS), counts))
    return tables
