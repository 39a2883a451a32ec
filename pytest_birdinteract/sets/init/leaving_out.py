"""Leaves the tasks that have a problem out of a new set, so that the rest of a published one can be run."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.files import write_output
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.validate import Validation
from pytest_birdinteract.sets.init.making import NewSet
from pytest_birdinteract.sets.init.questions import NewTask
from pytest_birdinteract.sets.init.task_file import with_tasks_left_out
from pytest_birdinteract.sets.problems import Place

_POSITION = re.compile(r"(?<=^tasks\[)\d+")


def with_their_rows(found: Validation, made: NewSet) -> Validation:
    """Each finding about a task also says where its question was read."""
    questions = _by_file(made)

    def told(finding: Finding) -> Finding:
        if not (at := _task_of(finding, questions)):
            return finding
        place = questions[at[0]][at[1]].place
        row = ", ".join(filter(None, [str(place.path), place.field]))
        return replace(finding, text=f"{finding.text} (From {row}.)")

    return replace(found, warnings=[*map(told, found.warnings)], problems=[*map(told, found.problems)])


def leave_out_faulty_tasks(found: Validation, made: NewSet) -> tuple[Validation, list[str]]:
    """Turn them into comments. Returns what is still found, and a line for each task.

    When most tasks have a problem, the questions and the databases do not fit, so all of them stay.
    """
    questions = _by_file(made)
    reasons: dict[Path, dict[int, str]] = defaultdict(dict)
    for problem in found.problems:
        if at := _task_of(problem, questions):
            reasons[at[0]].setdefault(at[1], problem.text)
    lines = [
        f"{questions[file][n].task['id']}: {text}" for file in reasons for n, text in reasons[file].items()
    ]
    total = sum(map(len, questions.values()))
    if not lines or 2 * len(lines) > total:
        return found, []
    for file, own in reasons.items():
        write_output(file, with_tasks_left_out(file.read_text(encoding="utf-8"), own))

    def still(findings: Sequence[Finding]) -> list[Finding]:
        kept = []
        for finding in findings:
            if not (finding.place and (at := _task_of(finding, questions))):
                kept.append(finding)
            elif at[1] not in reasons[at[0]]:
                position = at[1] - sum(other < at[1] for other in reasons[at[0]])
                field = _POSITION.sub(str(position), finding.place.field)
                kept.append(replace(finding, place=Place(at[0], finding.place.line, field)))
        return kept

    return Validation(f"Tasks: {total - len(lines)}", still(found.warnings), still(found.problems)), lines


def _by_file(made: NewSet) -> dict[Path, Sequence[NewTask]]:
    return {file.absolute(): questions for file, questions in made.questions.items()}


def _task_of(finding: Finding, questions: Mapping[Path, Sequence[NewTask]]) -> tuple[Path, int] | None:
    """The file and the position of the task that a finding is about, if it was made from a question."""
    place = finding.place
    position = _POSITION.search(place.field) if place else None
    return (place.path, int(position[0])) if place and position and questions.get(place.path) else None
