"""What the subcommands share: the SET argument, their `Settings`, and progress lines."""

import argparse
import sys
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.secrets import MASK
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.runs.options.reading import parse_settings
from pytest_birdinteract.runs.options.table import OPTIONS, options_of
from pytest_birdinteract.runs.store.log import RunLog
from pytest_birdinteract.sets.loading import load_task_set


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    (option,) = (option for option in OPTIONS if option.name == "set")
    parser.add_argument("set", metavar="SET", help=option.help)


def settings_from(args: argparse.Namespace, **overrides: Any) -> Settings:
    return parse_settings(vars(args) | overrides, prefix="--")


def recorded_settings(args: argparse.Namespace, log: RunLog, command: str, *own: str) -> Settings:
    """The run's, but for the options that were given. `own` names those that the command itself declares."""
    recorded = log.manifest.settings
    given = settings_from(args, set=args.set or recorded.set)
    names = (*own, *(option.key for option in options_of(command)))
    settings = replace(recorded, **{name: getattr(given, name) for name in names if getattr(args, name)})
    if not args.db and MASK in (recorded.db or ""):
        raise UsageError(
            f"The run used the server {recorded.db}, and kept no password. Give its URL with --db."
        )
    return settings


def load_recorded_set(settings: Settings) -> TaskSet:
    try:
        return load_task_set(settings.set, settings.gold)
    except UsageError as error:
        raise UsageError(
            f"{error}\nIf the run's set or gold has moved, name it with --set or --gold."
        ) from None


def show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
