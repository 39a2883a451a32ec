"""`birdi show`: one stored episode, as text."""

import argparse
from difflib import get_close_matches
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.entry.cli.reading import read_for_a_reader
from pytest_birdinteract.reports.failure import EpisodeText
from pytest_birdinteract.reports.item_results import ItemResult, headline_patience, results_of
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.store.log import RunLog

_MOST_NAMES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder, finished or not")
    parser.add_argument(
        "task", metavar="TASK", help="the id of a task, or of one episode, such as alien_1-r2"
    )
    parser.add_argument("--show-gold", action="store_true", help="show gold SQL and all that is withheld")


def run(args: argparse.Namespace) -> int:
    log = read_for_a_reader(args, with_gold=args.show_gold)
    shown, *others = _episodes(log, args.task)
    if shown.record is None:
        problem = "has not been played yet. The run is still going" if log.running else "was never played"
        raise UsageError(f"{args.task} is planned in {log.path}, but {problem}.")
    text = EpisodeText(shown, shown.record, show_gold=args.show_gold, whole=True)
    print(f"{one_line(shown.item.id)} ({one_line(shown.item.database)}): {text}")
    if others:
        names = some_of((f"{each.item.id} ({each.status.replace('_', ' ')})" for each in others), _MOST_NAMES)
        print(f"\nName one of this task's other episodes to see it: {one_line(names)}.")
    return 0


def _episodes(log: RunLog, name: str) -> list[ItemResult]:
    """The episode of that id, or the task's. The first is one that was played, at the headline patience."""
    results, patience = results_of(log), headline_patience(log.manifest)
    found = [each for each in results if each.item.id == name]
    found = found or [each for each in results if name in (each.item.instance_id, each.subject)]
    if not found:
        tasks = list(dict.fromkeys(each.item.instance_id for each in results))
        close = get_close_matches(name, dict.fromkeys([*tasks, *(each.item.id for each in results)]))
        hint = f"Did you mean {some_of(close)}?" if close else f"It has {some_of(tasks) or 'none'}."
        raise UsageError(f"{log.path} has no task {name}. {hint}")
    return sorted(found, key=lambda each: (each.record is None, each.item.patience != patience))
