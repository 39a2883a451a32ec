"""`birdi audit`: submits each gold to its own task, and reports the phases that are at fault."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.entry.cli.arguments import add_set_argument, settings_from
from pytest_birdinteract.reports.output import json_text, write_chosen_file
from pytest_birdinteract.review.audit.auditing import Audit, PhaseFault, audit_set
from pytest_birdinteract.runs.store.destination import require_expendable
from pytest_birdinteract.sets.loading import load_task_set

_FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    add_set_argument(parser)
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    parser.add_argument("--show-gold", action="store_true", help="add gold SQL and errors to each finding")
    parser.add_argument("--quick", action="store_true", help="do not try wrong versions of each gold")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if args.json:
        require_expendable(args.json, settings)
    task_set = load_task_set(settings.set, settings.gold)
    audit = audit_set(task_set, settings, wrong_answers=not args.quick)
    for warning in audit.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print("\n".join(_lines(audit, task_set, args.show_gold)), flush=True)
    if args.json:
        write_chosen_file(args.json, json_text(_as_json(audit, task_set, settings)), logs=())
    return 0


def _detail(fault: PhaseFault, show_gold: bool | None) -> str:
    return f"{fault.detail}\n{fault.gold_detail}" if show_gold else fault.detail


def _as_json(audit: Audit, task_set: TaskSet, settings: Settings) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "set": task_set.name,
        "set_size": len(task_set.tasks),
        "clock": clock.isoformat() if (clock := settings.clock or task_set.clock) else None,
        "superuser": settings.superuser,
        "tasks": audit.tasks,
        "phases": audit.phases,
        "highest_reward": audit.highest_reward,
        "findings": [_fault_json(fault, settings) for fault in audit.faults],
        "weak_data": audit.weak_data and [_fault_json(fault, settings) for fault in audit.weak_data],
        "not_audited": [asdict(omission) for omission in audit.not_audited],
    }


def _fault_json(fault: PhaseFault, settings: Settings) -> dict[str, Any]:
    place = {"instance_id": fault.instance_id, "phase": fault.phase}
    return {**place, "kind": fault.kind, "detail": _detail(fault, settings.show_gold)}


def _lines(audit: Audit, task_set: TaskSet, show_gold: bool) -> Iterator[str]:
    listed = [*(audit.weak_data or ()), *audit.faults]
    for fault in listed:
        yield f"{fault.instance_id}, phase {fault.phase}: {fault.kind}"
        yield indent(_detail(fault, show_gold), "  ")
    if listed:
        yield ""
    faulty = len({(fault.instance_id, fault.phase) for fault in audit.faults})
    yield f"Audited {audit.tasks} of the {len(task_set.tasks)} tasks of {task_set.name}."
    yield f"Phases with a fault: {faulty} of {audit.phases}"
    for kind, count in Counter(fault.kind for fault in audit.faults).most_common():
        yield f"{count:6} {kind}"
    if audit.weak_data is not None:
        yield f"Phases whose data lets a wrong answer through: {len(audit.weak_data)} of {audit.phases}"
    for reason in dict.fromkeys(omission.reason for omission in audit.not_audited):
        names = (
            o.instance_id + " (follow-up)" * bool(o.phase) for o in audit.not_audited if o.reason == reason
        )
        yield f"Not audited, {reason}: {', '.join(names)}"
    scope = "" if audit.tasks == len(task_set.tasks) else ", over the audited tasks"
    yield f"Highest score that anybody can reach{scope}:"
    for grading, reward in audit.highest_reward.items():
        yield f"  {grading} grading: {reward:.2f}"
