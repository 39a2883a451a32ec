"""Tells what a slow command is doing, apart from its result."""

import sys


def show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
