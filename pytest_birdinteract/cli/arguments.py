"""What the subcommands share: the SET argument, their `Settings`, and progress lines."""

import argparse
import sys
from typing import Any

from pytest_birdinteract.options.reading import parse_settings
from pytest_birdinteract.options.table import OPTIONS
from pytest_birdinteract.values.settings import Settings


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    (option,) = (option for option in OPTIONS if option.name == "set")
    parser.add_argument("set", metavar="SET", help=option.help)


def settings_from(args: argparse.Namespace, **overrides: Any) -> Settings:
    return parse_settings(vars(args) | overrides, prefix="--")


def show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
