"""`birdi validate SET`: reports every problem in a set's files."""

import argparse
import json

from pytest_birdinteract.entry.cli.arguments import settings_from, show_progress
from pytest_birdinteract.sets.checks.validate import validate
from pytest_birdinteract.sets.own.schema import tasks_schema


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("set", metavar="PATH", nargs="?", help="a set's folder, task file or name")
    target.add_argument("--schema", action="store_true", help="print the JSON Schema of YAML task files")


def run(args: argparse.Namespace) -> int:
    if args.schema:
        print(json.dumps(tasks_schema(), indent=2))
        return 0
    found = validate(settings_from(args), show_progress)
    for warning in found.warnings:
        print(f"warning: {warning}")
    if found.problems:
        print(*found.problems, f"Problems: {len(found.problems)}.", sep="\n")
        return 1
    print(f"No problems. {found.checked}.")
    return 0
