"""What the reports say of a run, for each kind of run. No report needs to know which kind it has."""

from pytest_birdinteract.reports.summaries.base import Summary
from pytest_birdinteract.reports.summaries.guard import GuardSummary
from pytest_birdinteract.reports.summaries.tasks import TaskSummary
from pytest_birdinteract.runs.store.log import RunLog

_KINDS: dict[str, type[Summary]] = {"tasks": TaskSummary, "guard": GuardSummary}


def summary_of(log: RunLog) -> Summary:
    return log.derived(_KINDS[log.manifest.kind])
