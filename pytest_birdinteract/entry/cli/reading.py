"""Opens a run for the commands that show it."""

import argparse
import sys
from dataclasses import replace

from pytest_birdinteract.runs.store.log import PRIVATE_FOLDER, RunLog
from pytest_birdinteract.runs.store.writer import read_with_lock_state


def read_for_a_reader(args: argparse.Namespace, *, with_gold: bool) -> RunLog:
    """The run of `args`, which knows whether it is still going. Warns if it has lost the gold asked for."""
    log = read_with_lock_state(args.run, with_gold=with_gold)
    if with_gold and not (log.path / PRIVATE_FOLDER).is_dir():
        warning = f"{log.path} has no {PRIVATE_FOLDER}/, so no gold to show."
        print(f"birdi {args.command}: warning: {warning}", file=sys.stderr)
    return replace(log, running=log.locked)
