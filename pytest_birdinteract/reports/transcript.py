"""Puts an episode's steps and verdicts in reading order, for failure text and the HTML report."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_birdinteract.core.recheck_findings import RecheckFinding
from pytest_birdinteract.core.records import Attempt, EpisodeRecord, PhaseRecord, Step
from pytest_birdinteract.reports.item_results import ItemResult

FINDING_LABELS = {
    "upheld": "upheld",
    "accepted_but_differs": "accepted but differs",
    "accepted_but_edge_differs": "differs only at an edge",
    "rejected_but_agrees": "rejected but agrees",
    "not_checked": "not checked",
}


@dataclass(frozen=True)
class Turn:
    """A step, what was passed to its tool, and for a graded submission the verdict."""

    step: Step
    given: str
    attempt: Attempt | None = None


def turns_of(record: EpisodeRecord, phase: int) -> Iterator[Turn]:
    attempts = deque(record.phases[phase - 1].attempts)
    for step in record.steps:
        if step.phase == phase:
            is_graded = attempts and step.tool == attempts[0].tool and not step.refused
            attempt = attempts.popleft() if is_graded else None
            yield Turn(step, attempt.text if attempt else _arguments_text(step), attempt)
    for attempt in attempts:
        yield Turn(Step(phase, attempt.tool), attempt.text, attempt)


def phase_result(result: ItemResult, phase: PhaseRecord) -> str:
    """What became of a phase that opened. It names a reward only if the episode was paid that."""
    if not result.scored_phases:
        return "passed, but an ERROR earns nothing" if phase.passed else "not finished"
    return f"passed, reward {phase.reward:.3g}" if phase.passed else "not passed"


def finding_text(found: RecheckFinding) -> str:
    return f"{FINDING_LABELS[found.finding]} ({found.kind}). {found.sentence}"


def _arguments_text(step: Step) -> str:
    values = [value if isinstance(value, str) else json.dumps(value) for value in step.args.values()]
    return values[0] if len(values) == 1 else ", ".join(map("{}={}".format, step.args, values))
