"""`birdi doctor SET`: checks what a score depends on."""

import argparse
from collections import Counter

from pytest_birdinteract.entry.cli.arguments import add_set_argument, settings_from, show_progress
from pytest_birdinteract.sets.checks.doctor import examine


def configure(parser: argparse.ArgumentParser) -> None:
    add_set_argument(parser)


def run(args: argparse.Namespace) -> int:
    counts = Counter[str]()
    # The offline user needs no gold, and the question here is whether a real run could go ahead.
    for finding in examine(settings_from(args, user="two-stage"), show_progress):
        counts[finding.level] += 1
        heading = f"{finding.level:<9}{finding.topic:<11}"
        print(heading + finding.text.replace("\n", "\n" + " " * len(heading)), flush=True)
    print(f"Problems: {counts['problem']}. Warnings: {counts['warning']}.")
    return 1 if counts["problem"] else 0
