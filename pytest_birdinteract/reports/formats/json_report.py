"""`report.json`, the score of record. `reports/report.schema.json` describes it."""

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.recheck_findings import RecheckFinding
from pytest_birdinteract.core.records import EpisodeRecord, PhaseRecord
from pytest_birdinteract.reports.caveats import model_name
from pytest_birdinteract.reports.figures.facts import cost_of, usage_by_role
from pytest_birdinteract.reports.item_results import ItemResult, headline_patience, refusal_in
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.summaries.base import Json, Summary, cost_json, repeats_json
from pytest_birdinteract.reports.text import escape_controls_in
from pytest_birdinteract.runs.store.log import RunLog

REPORT_FORMAT_VERSION = 1


def build_report(log: RunLog) -> Json:
    """Plain data for `json.dumps`. It holds no gold, even when `log` does.

    An unplayed item counts as 0 even while the run is going, so that no program takes a part for the whole.
    """
    summary = summary_of(log.as_ended)
    report = {
        "format_version": REPORT_FORMAT_VERSION,
        "run": _run(summary),
        "summary": {**summary_json(summary), **({"so_far": _so_far(summary_of(log))} if log.running else {})},
        "tasks": [_task(result, result.record, summary) for result in summary.results if result.record],
    }
    return dict(escape_controls_in(to_plain(report)))


def _run(summary: Summary) -> Json:
    manifest = summary.manifest
    return {
        "id": manifest.id,
        "label": manifest.settings.label,
        "created": manifest.created,
        "kind": manifest.kind,
        "set": manifest.set_name,
        "official_set": manifest.official_set,
        "dialect": manifest.dialect,
        "mode": manifest.settings.mode,
        "protocol": manifest.settings.protocol,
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
        "not_comparable": summary.not_comparable(),
        "comparability": summary.comparability(),
        "warnings": manifest.warnings,
        "settings": manifest.settings,
    }


def summary_json(summary: Summary) -> Json:
    """The report's `summary`."""
    manifest, results = summary.manifest, summary.results
    return {
        "set_size": manifest.set_size,
        "subset": bool(manifest.subset),
        "subset_by": manifest.subset,
        **to_plain(summary.completion),
        **summary.json_scores(),
        "repeats": repeats_json(summary.headline),
        **cost_json(results, manifest),
        "usage": usage_by_role(results),
        **to_plain(summary.facts),
    }


def _so_far(summary: Summary) -> Json:
    scores = summary.json_scores()
    return {"played": len(summary.headline), **{key: scores[key] for key in summary.score_keys}}


def _task(result: ItemResult, record: EpisodeRecord, summary: Summary) -> Json:
    item, manifest = result.item, summary.manifest
    return {
        "id": item.id,
        "instance_id": item.instance_id,
        "database": item.database,
        "category": item.category,
        "repeat": item.repeat,
        "patience": headline_patience(manifest) if item.patience is None else item.patience,
        "status": record.status,
        "used_database_url": record.used_database_url,
        "reward": float(result.reward),
        "stop_reason": record.stop_reason,
        "error": record.error,
        "accepted_error": record.accepted_error,
        "cause": result.cause,
        "explanation": result.explanation,
        "phases": [
            _phase(phase, result.finding_on(number, len(phase.attempts)), paid=result.played_out)
            for number, phase in enumerate(record.phases, start=1)
        ],
        "budget": {"total": record.budget.total, "left": max(record.budget.left, 0)},
        "cost_usd": cost_of([result], manifest.provenance),
        "usage": record.usage,
        "flagged_replies": sum(result.reply_flags),
        "warnings": record.warnings,
        "seconds": record.seconds,
        **summary.json_fields(result),
    }


def _phase(phase: PhaseRecord, found: RecheckFinding | None, *, paid: bool) -> Json:
    last = phase.attempts[-1].verdict if phase.attempts else None
    return {
        "passed": phase.passed,
        "attempts": len(phase.attempts),
        "reward": phase.reward if paid else 0.0,
        "category": phase.category,
        "refusal": refusal_in(phase),
        "cause": last and last.cause,
        "explanation": (last and last.explanation) or None,
        "task_at_fault": bool(last and last.task_at_fault),
        "disagreement": last and last.disagreement,
        "recheck": found and {"finding": found.finding, "kind": found.kind, "sentence": found.sentence},
    }
