"""The checks that stop a run before it has cost anything."""

from collections.abc import Sequence

from pytest_birdinteract.checks.gold import require_gold
from pytest_birdinteract.guard.loading import require_answerable
from pytest_birdinteract.runs.plan import Plan
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.support.phrases import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task


def selected_tasks(suite: Plan, selection: Selection) -> list[Task]:
    names = dict.fromkeys(suite.items[item_id].instance_id for item_id in selection.planned)
    return [suite.tasks[name] for name in names]


def check_tasks(settings: Settings, suite: Plan, selection: Selection) -> list[str]:
    """Raises `UsageError`, or returns warnings."""
    tasks = selected_tasks(suite, selection)
    if settings.mode == "single" and (
        vague := [task.instance_id for task in tasks if not task.clear_request]
    ):
        raise UsageError(
            f"Mode single needs each task's clear request, and there is none for {some_of(vague)}. "
            "Add them, or leave those tasks out."
        )
    if suite.graft:
        suite.graft.require(suite.items[item_id] for item_id in selection.planned)
    if suite.is_guard:
        questions = [suite.questions[item_id] for item_id in selection.planned]
        gold_warnings = require_answerable(suite.task_set, questions, settings)
    else:
        gold_warnings = require_gold(suite.task_set, tasks)
    loading_warnings = (*suite.task_set.warnings, *suite.prompts.warnings)
    return [*loading_warnings, *gold_warnings, *_fixture_warnings(settings, selection.overridden)]


def _fixture_warnings(settings: Settings, overridden: Sequence[str]) -> list[str]:
    named_agent = settings.agent != "tools" or settings.predictions or settings.agent_cmd
    return [
        f"a conftest overrides the fixture {name}"
        + (", which decides who plays whatever the options say" if name == "birdi_agent" else "")
        for name in overridden
        if name != "birdi_user" and (name != "birdi_agent" or named_agent)
    ]
