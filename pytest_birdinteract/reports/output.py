"""Writes a report where the user asked, unless that would destroy a run."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

import msgspec

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import write_output
from pytest_birdinteract.runs.store.destination import require_expendable
from pytest_birdinteract.runs.store.log import REPORT_FILE, RunLog


def chosen_files(args: Namespace, options: Iterable[str]) -> dict[str, Path]:
    """The file of each option that was given. Raises `UsageError` if one would overwrite another."""
    files: dict[str, Path] = {name: getattr(args, name) for name in options if getattr(args, name)}
    for (first, path), (second, other) in combinations(files.items(), 2):
        if path.resolve() == other.resolve():
            raise UsageError(f"--{first} and --{second} both name {path}. Give each its own file.")
    return files


def write_chosen_file(
    path: Path, text: str, logs: Iterable[RunLog], *, score_of: RunLog | None = None
) -> None:
    """`score_of` is the run whose `report.json` this text is, and may therefore replace."""
    require_expendable(path)
    for log in logs:
        if log is not score_of and path.resolve() == (log.path / REPORT_FILE).resolve():
            raise UsageError(
                f"{path} is part of the run {log.path}, and is not written over. Name another file."
            )
    write_output(path, text)
    # Standard output stays clean, because `path` may be /dev/stdout.
    print(f"Wrote {path}", file=sys.stderr)


def json_text(plain: Any) -> str:
    """As `json.dumps` indents it, which takes several times as long."""
    try:
        return msgspec.json.format(json.dumps(plain), indent=2) + "\n"
    except msgspec.DecodeError:
        # NaN or half of a surrogate pair, which an agent can put in its SQL or calls.
        return json.dumps(plain, indent=2) + "\n"
