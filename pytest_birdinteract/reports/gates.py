"""Decides `--birdi-fail-under` and `--birdi-guard-gate`."""

from pytest_birdinteract.reports.caveats import incomplete_notice
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.values.settings import Settings


def gate_failures(log: RunLog, settings: Settings) -> list[str]:
    """Why the gates of `settings` are not met, in sentences. Empty when they are, or when there is none."""
    if settings.fail_under is None and not settings.guard_gate:
        return []
    summary = summary_of(log)
    notice = incomplete_notice(summary.completion)
    failures = [f"The run is incomplete: {notice}."] if notice else []
    if not summary.headline:
        return [*failures, "The run has no items to score."]
    return [*failures, *summary.missed_gates(settings)]
