"""`birdi play SET TASK`"""

import argparse
import io
import math
import sys
from contextlib import suppress
from dataclasses import replace

from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.entry.cli.arguments import add_set_argument, settings_from, show_progress
from pytest_birdinteract.entry.cli.console import Console
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.reports.failure import failure_text
from pytest_birdinteract.runs.item_run import ItemRun
from pytest_birdinteract.runs.on_demand import OnDemandTasks
from pytest_birdinteract.runs.run import Caller


def configure(parser: argparse.ArgumentParser) -> None:
    add_set_argument(parser)
    parser.add_argument("task", metavar="TASK", help="a task's id, such as roastery_1")
    parser.add_argument("--run-dir", metavar="DIR", help="keep the episode as a run (default: keep nothing)")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    tasks = OnDemandTasks(
        settings, Caller("--", agent="person"), [args.task], kept=bool(settings.run_dir), chooser="birdi play"
    )
    try:
        tasks.start(progress=show_progress)
        for warning in tasks.run.manifest.warnings:
            show_progress(f"Warning: {warning}")
        return _play(
            tasks.open(args.task, replace(tasks.run.settings, timeout=math.inf)),
            show_gold=tasks.run.show_gold,
        )
    finally:
        conclude(tasks)


def _play(item_run: ItemRun, *, show_gold: bool) -> int:
    try:
        # A fault of the harness has ended the episode, and its record tells the cause.
        with suppress(HarnessError):
            Console(item_run.episode).play()
    except BaseException:
        print()
        item_run.interrupt()
        raise
    finally:
        record = item_run.close()
    explanation = failure_text(item_run.item, record, show_gold=show_gold)
    if record.status == "passed":
        explanation = f"Solved, reward {record.reward:g}.\n" + explanation.partition("\n")[2]
    print(f"\n{'=' * 40}\n{explanation}")
    return 1 if record.status == "error" else 0
