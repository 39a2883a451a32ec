"""Ends a run: the one place that writes a run folder's report.json."""

from pathlib import Path

from pytest_birdinteract.core.files import write_output
from pytest_birdinteract.reports.formats.json_report import build_report
from pytest_birdinteract.reports.output import json_text
from pytest_birdinteract.runs.on_demand import OnDemandTasks
from pytest_birdinteract.runs.store.log import REPORT_FILE, RunLog, read_run


def write_report(log: RunLog, copy: Path | None = None) -> None:
    """Write report.json into the run's folder, and the same text to `copy`."""
    text = json_text(build_report(log))
    for file in filter(None, (log.path / REPORT_FILE, copy)):
        write_output(file, text)


def conclude(tasks: OnDemandTasks) -> list[RunLog]:
    """Write each folder's report, and close the run whether or not that works."""
    try:
        logs = [read_run(folder) for folder in tasks.run.writer.folders]
        for log in logs:
            write_report(log)
        return logs
    finally:
        tasks.close()
