"""What the subcommands share: the plugin's options without their `birdi-` prefix, and progress lines."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

from pytest_birdinteract.support.parse_settings import parse_settings
from pytest_birdinteract.values.options import OPTIONS, Option
from pytest_birdinteract.values.settings import Settings

_POSTGRESQL_EXEC = Option("postgresql-exec", "PATH", "the pg_ctl of the PostgreSQL installation to use")
_BY_NAME = {option.name: option for option in (*OPTIONS, _POSTGRESQL_EXEC)}

DATABASE_OPTIONS = ("db", "postgresql-exec", "clock", "superuser", "sql-timeout")
MODEL_OPTIONS = ("model", "model-arg", "user-model", "user-model-arg", "price", "rpm", "retries", "cache")


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("set", metavar="SET", help=_BY_NAME["set"].help)


def add_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for option in map(_BY_NAME.__getitem__, names):
        if option.metavar is None:
            parser.add_argument(f"--{option.name}", action="store_true", help=option.help)
        else:
            action = "append" if option.repeatable else "store"
            parser.add_argument(f"--{option.name}", action=action, metavar=option.metavar, help=option.help)


def settings_from(args: argparse.Namespace, **overrides: Any) -> Settings:
    return parse_settings(vars(args) | overrides, prefix="--")


def show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
