"""`birdi validate SET`: reports every problem in a set's files."""

import argparse

from pytest_birdinteract.cli.arguments import settings_from, show_progress
from pytest_birdinteract.commands.validate import validate
from pytest_birdinteract.datasets.own.schema import SCHEMA_FILE
from pytest_birdinteract.datasets.problems import Problems
from pytest_birdinteract.guard.loading import is_guard_set, load_guard_set


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("set", metavar="PATH", nargs="?", help="a set's folder, task file or name")
    target.add_argument("--schema", action="store_true", help="print the JSON Schema of YAML task files")


def run(args: argparse.Namespace) -> int:
    if args.schema:
        print(SCHEMA_FILE.read_text(encoding="utf-8"), end="")
        return 0
    settings, problems = settings_from(args), Problems()
    with problems.collecting():
        if is_guard_set(settings.set):
            checked = f"Questions: {len(load_guard_set(settings).questions)}"
        else:
            checked = f"Tasks: {len(validate(settings, problems, show_progress).tasks)}"
    for warning in problems.warnings:
        print(f"warning: {warning}")
    if errors := problems.in_order():
        print(*errors, f"Problems: {len(errors)}.", sep="\n")
        return 1
    print(f"No problems. {checked}.")
    return 0
