"""Measures of a whole `birdi` command, and of a floor, each with the start of its Python."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import time_command

NEW = "new"
"""The name for a command's output folder, which is removed before each round."""


def birdi(folder: Path, arguments: str) -> Callable[[], float]:
    def measure() -> float:
        shutil.rmtree(folder / NEW, ignore_errors=True)
        return time_command([Path(sys.executable).with_name("birdi"), *arguments.split()], folder)

    return measure


def floor(folder: Path, arguments: str) -> Callable[[], float]:
    """`arguments` start with a function of `_floors.py`, whose docstring says what it does."""
    command = [sys.executable, "-P", Path(__file__).with_name("_floors.py"), *arguments.split()]
    return lambda: time_command(command, folder)
