"""`birdi recheck`: says which of a run's passes were luck, and which of its failures were right."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.recheck_findings import Recheck
from pytest_birdinteract.entry.cli.arguments import load_recorded_set, recorded_settings
from pytest_birdinteract.reports.concluding import write_report
from pytest_birdinteract.reports.formats.terminal import table_lines
from pytest_birdinteract.reports.notes import alerts_of
from pytest_birdinteract.reports.output import json_text, write_chosen_file
from pytest_birdinteract.reports.rechecked import recheck_json, score_table
from pytest_birdinteract.review.rechecking import Rechecked, recheck
from pytest_birdinteract.review.recorded_runs import require_submissions
from pytest_birdinteract.runs.store.destination import require_expendable, require_writable
from pytest_birdinteract.runs.store.log import PRIVATE_FOLDER, REPORT_FILE, RunLog, read_run
from pytest_birdinteract.runs.store.recheck_file import (
    RECHECK_FILE,
    hash_of_episodes,
    write_recheck,
    write_recheck_gold,
)
from pytest_birdinteract.runs.store.writer import read_with_lock_state

_FORMAT_VERSION = 1
_WORTH_READING = ("accepted_but_differs", "accepted_but_edge_differs", "rejected_but_agrees", "not_checked")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="the folder of a run")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    parser.add_argument("--show-gold", action="store_true", help="show the rows on which the two differ")
    parser.add_argument(
        "--seed", metavar="N", type=int, default=0, help="for the altered copies (default: 0)"
    )
    parser.epilog = "The set, the gold and the database options default to those of the run."


def run(args: argparse.Namespace) -> int:
    shared = read_run(args.run)
    log = read_with_lock_state(args.run, with_gold=True)
    require_submissions(log)
    seed, args.seed = args.seed, None
    settings = recorded_settings(args, log, "recheck")
    _check_outputs(args)
    if args.json:
        require_expendable(args.json, settings)
    found = recheck(log, load_recorded_set(settings), settings, seed=seed, examples=args.show_gold)
    episodes = hash_of_episodes(shared.manifest, shared.records)
    stored = Recheck(episodes, seed, tuple(found.findings))
    write_recheck(args.run, log.manifest, stored)
    write_recheck_gold(args.run / PRIVATE_FOLDER, stored, found.gold)
    rechecked = read_run(args.run)
    if rechecked.recheck is None:
        raise UsageError(f"{args.run} changed while it was rechecked. Let it finish, and recheck it again.")
    write_report(rechecked)
    print("\n".join(_lines(replace(rechecked, running=log.locked), found)), flush=True)
    if args.json:
        write_chosen_file(args.json, json_text(_as_json(rechecked, found)), logs=())
    return 0


def _check_outputs(args: argparse.Namespace) -> None:
    own = [args.run / RECHECK_FILE, args.run / REPORT_FILE]
    for file in own:
        try:
            require_writable(file)
        except UsageError:
            raise UsageError(
                f"The findings are stored with the run, and {file} cannot be written. Recheck a copy of it."
            ) from None
    if not args.json:
        return
    require_writable(args.json)
    if args.json.resolve() in [file.resolve() for file in own]:
        raise UsageError(f"{args.json} is the run's own file, and is written anyway. Name another file.")
    if args.show_gold and args.json.resolve().parent == args.run.resolve():
        raise UsageError(f"{args.json} would put gold into the run, which people share. Name another place.")


def _as_json(log: RunLog, found: Rechecked) -> dict[str, Any]:
    submissions = [
        to_plain(each) | ({"example": found.examples[each]} if each in found.examples else {})
        for each in found.findings
    ]
    return {
        "format_version": _FORMAT_VERSION,
        "run": log.manifest.id,
        "summary": recheck_json(log),
        "submissions": submissions,
    }


def _lines(log: RunLog, found: Rechecked) -> Iterator[str]:
    for name in _WORTH_READING:
        for each in (each for each in found.findings if each.finding == name):
            yield f"{each.item}, phase {each.phase}, attempt {each.attempt}: {name} ({each.kind})"
            yield indent("\n".join(filter(None, (each.sentence, found.examples.get(each)))), "  ")
    if any(each.finding in _WORTH_READING for each in found.findings):
        yield ""
    yield f"Rechecked the {counted(len(found.findings), 'submission')} of run {log.manifest.id}."
    for finding, count in Counter(each.finding for each in found.findings).most_common():
        yield f"{count:6} {finding}"
    yield ""
    yield from table_lines(score_table(log))
    yield "The recorded score stands. A difference can also mean that the gold is wrong."
    yield from (f"{alert.label}: {alert.text}" for alert in alerts_of(log))
