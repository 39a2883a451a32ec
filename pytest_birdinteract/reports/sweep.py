"""A patience sweep's single-turn baseline."""

from pytest_birdinteract.reports.caveats import incomplete_notice
from pytest_birdinteract.reports.outcomes import is_sweep, outcomes_of, progress_of
from pytest_birdinteract.runs.differences import differences
from pytest_birdinteract.runs.log import RunLog
from pytest_birdinteract.values.errors import UsageError

_MUST_MATCH = ("data", "grading", "clock", "model")


def is_single_turn(log: RunLog) -> bool:
    return log.manifest.kind == "tasks" and log.manifest.settings.mode == "single"


def check_baseline(sweep: RunLog, baseline: RunLog) -> None:
    if not is_sweep(sweep.manifest):
        raise UsageError(
            f"--baseline adds a line to a patience sweep, and {sweep.path} is none. "
            "To set two runs side by side, use `birdi compare`."
        )
    if not is_single_turn(baseline):
        raise UsageError(f"{baseline.path} is no baseline. Name a run made with --birdi-mode=single.")


def baseline_problems(sweep: RunLog, baseline: RunLog) -> list[str]:
    """Why the line may mislead."""
    problems = [
        str(each) for each in differences(baseline.manifest, sweep.manifest) if each.name in _MUST_MATCH
    ]
    ours, theirs = ({item.instance_id for item in log.manifest.planned} for log in (sweep, baseline))
    if ours != theirs:
        problems.append("it covers other tasks than the sweep")
    if notice := incomplete_notice(progress_of(outcomes_of(baseline))):
        problems.append(f"it is incomplete, with {notice}")
    return problems
