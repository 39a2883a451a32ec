"""Writes a report where the user asked, unless that would destroy a run."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_birdinteract.runs.log import EPISODES_FILE, MANIFEST_FILE, PRIVATE_FOLDER, RunLog
from pytest_birdinteract.support.files import write_output
from pytest_birdinteract.values.errors import UsageError

_RECORDS = (MANIFEST_FILE, EPISODES_FILE, f"{PRIVATE_FOLDER}/{EPISODES_FILE}")


def write_report(path: Path, text: str, logs: Iterable[RunLog]) -> None:
    for log in logs:
        if path.resolve() in [(log.path / name).resolve() for name in _RECORDS]:
            raise UsageError(
                f"{path} is part of the run {log.path}, and is not written over. Name another file."
            )
    write_output(path, text)
    # Standard output stays clean, because `path` may be /dev/stdout.
    print(f"Wrote {path}", file=sys.stderr)


def json_text(plain: Any) -> str:
    return json.dumps(plain, indent=2) + "\n"
