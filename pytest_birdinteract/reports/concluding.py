"""Ends a run that had no plan."""

from pytest_birdinteract.reports.json_report import build_report
from pytest_birdinteract.reports.output import json_text
from pytest_birdinteract.runs.on_demand import OnDemandRun
from pytest_birdinteract.store.log import REPORT_FILE, RunLog, read_run
from pytest_birdinteract.support.files import write_output


def conclude(run: OnDemandRun) -> list[RunLog]:
    """Write each folder's report, and close the run whether or not that works."""
    try:
        logs = [read_run(ledger.path) for ledger in run.ledgers.values()]
        for log in logs:
            write_output(log.path / REPORT_FILE, json_text(build_report(log)))
        return logs
    finally:
        run.close()
