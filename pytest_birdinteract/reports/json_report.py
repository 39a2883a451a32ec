"""`report.json`, the score of record. `report.schema.json` beside this file describes it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.reports import guard_scores
from pytest_birdinteract.reports.caveats import model_name, not_comparable
from pytest_birdinteract.reports.facts import cost_of, cost_per_item, facts_of, reply_flags, usage_by_role
from pytest_birdinteract.reports.item_results import (
    ItemResult,
    completion_of,
    headline_patience,
    is_sweep,
    results_at,
    results_of,
)
from pytest_birdinteract.reports.scores import BREAKDOWNS, breakdown, repeats_of, scores_of, subject_of
from pytest_birdinteract.reports.statistics import Estimate
from pytest_birdinteract.reports.text import escape_controls_in
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.codec import to_plain
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.records import EpisodeRecord, PhaseRecord

REPORT_FORMAT_VERSION = 1

Json = dict[str, Any]


def build_report(log: RunLog) -> Json:
    """Plain data for `json.dumps`. It holds no gold, even when `log` does."""
    report = {
        "format_version": REPORT_FORMAT_VERSION,
        "run": _run(log),
        "summary": _summary(log),
        "tasks": [_task(result, result.record, log.manifest) for result in results_of(log) if result.record],
    }
    return dict(escape_controls_in(to_plain(report)))


def _run(log: RunLog) -> Json:
    manifest = log.manifest
    return {
        "id": manifest.id,
        "created": manifest.created,
        "kind": manifest.kind,
        "set": manifest.set_name,
        "official_set": manifest.official_set,
        "dialect": manifest.dialect,
        "mode": manifest.settings.mode,
        "model": model_name(manifest, "agent"),
        "user_model": model_name(manifest, "user"),
        "judge_model": model_name(manifest, "judge"),
        "grading": manifest.settings.grading,
        "patience": manifest.settings.patience,
        "repeats": manifest.settings.repeats,
        "clock": manifest.settings.clock,
        **to_plain(manifest.provenance),
        "budget_enforced": manifest.budget_enforced,
        "regraded_from": manifest.regraded_from,
        "not_comparable": not_comparable(log),
        "warnings": manifest.warnings,
        "settings": manifest.settings,
    }


def _summary(log: RunLog) -> Json:
    manifest, results = log.manifest, results_of(log)
    return {
        "set_size": manifest.set_size,
        "subset": bool(manifest.subset),
        "subset_by": manifest.subset,
        **to_plain(completion_of(results)),
        **(_guard_summary(results) if manifest.kind == "guard" else _task_summary(log)),
        "repeats": _repeats(results_at(log)),
        **_cost(results, manifest),
        "usage": usage_by_role(results),
        **to_plain(facts_of(results)),
    }


def _task_summary(log: RunLog) -> Json:
    manifest, headline = log.manifest, results_at(log)
    summary = {**_figures(scores_of(headline)), "patience": headline_patience(manifest)}
    for facet in BREAKDOWNS:
        groups = breakdown(headline, facet)
        summary[f"by_{facet}"] = {name: _group(group, manifest) for name, group in groups.items()}
    if is_sweep(manifest):
        points = {patience: results_at(log, patience) for patience in manifest.settings.patience}
        summary["by_patience"] = [
            {"patience": patience, **_group(group, manifest), "repeats": _repeats(group)}
            for patience, group in points.items()
        ]
    return summary


def _guard_summary(results: Sequence[ItemResult]) -> Json:
    dimensions = guard_scores.by_dimension(results)
    return {
        **_figures(guard_scores.guard_scores_of(results)),
        "thresholds": {name: dimension.threshold for name, dimension in guard_scores.DIMENSIONS.items()},
        "thresholds_met": {
            name: guard_scores.meets_threshold(name, group) if group else None
            for name, group in dimensions.items()
        },
        "by_style": {
            style: {"planned": len(group), **_figures(guard_scores.guard_scores_of(group))}
            for style, group in guard_scores.by_style(results).items()
        },
        "confusion": guard_scores.confusion_of(results),
    }


def _group(results: Sequence[ItemResult], manifest: Manifest) -> Json:
    return {**to_plain(completion_of(results)), **_figures(scores_of(results)), **_cost(results, manifest)}


def _figures(estimates: Mapping[str, Estimate | None]) -> Json:
    values = {name: found and found.value for name, found in estimates.items()}
    return values | {
        "intervals": {name: found and [found.low, found.high] for name, found in estimates.items()}
    }


def _cost(results: Sequence[ItemResult], manifest: Manifest) -> Json:
    return {
        "cost_usd": cost_of(results, manifest.provenance),
        "cost_per_task_usd": cost_per_item(results, manifest.provenance),
    }


def _repeats(results: Sequence[ItemResult]) -> Json | None:
    repeats = repeats_of(results, subject_of)
    if repeats is None:
        return None
    return {
        "pass_at_k": {str(k): value for k, value in repeats.pass_at_k.items()},
        "pass_all_k": {str(k): value for k, value in repeats.pass_all_k.items()},
        "flips": repeats.flips,
    }


def _task(result: ItemResult, record: EpisodeRecord, manifest: Manifest) -> Json:
    item = result.item
    task = {
        "id": item.id,
        "instance_id": item.instance_id,
        "database": item.database,
        "category": item.category,
        "repeat": item.repeat,
        "patience": headline_patience(manifest) if item.patience is None else item.patience,
        "status": record.status,
        "reward": float(result.reward),
        "stop_reason": record.stop_reason,
        "error": record.error,
        "cause": result.cause,
        "explanation": result.explanation,
        "phases": [_phase(phase) for phase in record.phases],
        "budget": {"total": record.budget.total, "left": max(record.budget.left, 0)},
        "cost_usd": cost_of([result], manifest.provenance),
        "usage": record.usage,
        "flagged_replies": sum(reply_flags(record)),
        "warnings": record.warnings,
        "seconds": record.seconds,
    }
    if manifest.kind == "guard":
        task |= {"dimension": item.dimension, "style": item.style, "question_id": item.question_id}
        task |= {
            "rating": record.guard and record.guard.rating,
            "action": record.guard and record.guard.action,
        }
    return task


def _phase(phase: PhaseRecord) -> Json:
    last = phase.attempts[-1].verdict if phase.attempts else None
    return {
        "passed": phase.passed,
        "attempts": len(phase.attempts),
        "reward": phase.reward,
        "category": phase.category,
        "cause": last and last.cause,
        "explanation": (last and last.explanation) or None,
        "task_at_fault": bool(last and last.task_at_fault),
        "disagreement": last and last.disagreement,
    }
