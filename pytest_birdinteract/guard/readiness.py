"""Decides whether the selected questions can be answered, before any model is called."""

from collections.abc import Sequence

from pytest_birdinteract.datasets.readiness import gold_advice, require_fitting_gold
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import GuardQuestion, TaskSet


def require_answerable(task_set: TaskSet, selected: Sequence[GuardQuestion], settings: Settings) -> list[str]:
    """Raises `UsageError` unless each question has its saved response, or its gold. Returns warnings."""
    if settings.guard_responses:
        if missing := [question.id for question in selected if not question.saved_response]:
            raise UsageError(
                f"{settings.guard_responses} has no response to {len(missing)} of the {len(selected)} "
                f"selected questions: {some_of(missing)}. Add them, or leave these out with -m or -k."
            )
        return []
    by_id = {task.instance_id: task for task in task_set.tasks}
    tasks = [question.own_task or by_id[question.instance_id] for question in selected]
    # Questions are about the first request, so a follow-up needs no gold.
    if lacking := dict.fromkeys(task.instance_id for task in tasks if not task.phases[0].gold):
        raise UsageError(
            f"The simulator needs the gold, and there is none for {some_of(lacking)}.\n"
            + gold_advice(task_set)
        )
    return require_fitting_gold(task_set, tasks)
