"""Finds the folder that a run goes to, and checks early that its results can be written."""

import os
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.runs.store.log import EPISODES_FILE, MANIFEST_FILE, PRIVATE_FOLDER
from pytest_birdinteract.runs.store.plan_changes import PLAN_FILE
from pytest_birdinteract.runs.store.writer import is_unused

_DEFAULT_PARENT = "birdi-runs"
_RECORDS = (MANIFEST_FILE, PLAN_FILE, EPISODES_FILE)


def choose_folder(settings: Settings, set_name: str, run_id: str, prefix: str) -> Path:
    parent = Path.cwd() / _DEFAULT_PARENT
    if settings.resume:
        earlier = sorted(parent.glob(f"{set_name}-{'[0-9]' * 8}-*/{MANIFEST_FILE}"))
        folder = settings.run_dir or (earlier[-1].parent if earlier else None)
        if folder is None or not folder.is_dir():
            raise UsageError(
                f"There is no run to resume in {folder or parent}. Name its folder with {prefix}run-dir, or "
                f"leave out {prefix}resume to start a new run."
            )
        return folder
    folder = settings.run_dir or parent / f"{set_name}-{run_id}"
    if not is_unused(folder):
        continuing = (
            f"Add {prefix}resume to continue it, or name" if (folder / MANIFEST_FILE).exists() else "Name"
        )
        raise UsageError(
            f"{folder} already exists, and is never overwritten. {continuing} a new {prefix}run-dir."
        )
    return folder


def require_writable(file: Path) -> None:
    nearest = next(path for path in (file, *file.parents) if os.path.lexists(path))
    if nearest.is_dir() == (nearest == file) or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write {file}. Name a file in a folder that you can write to.")


def require_expendable(file: Path, settings: Settings | None = None) -> None:
    """Refuse an output file that would replace a run's records, or an input that `settings` name."""
    target = file.resolve()
    folder = target.parent.parent if target.parent.name == PRIVATE_FOLDER else target.parent
    is_to_hold_a_run = settings and settings.run_dir and settings.run_dir.resolve() == folder
    if target.name in _RECORDS and (is_to_hold_a_run or _holds_a_run(folder)):
        raise UsageError(f"{file} is part of the run {folder}, and is not written over. Name another file.")
    inputs = (settings.set, settings.gold, settings.predictions, settings.guard_responses) if settings else ()
    if target in [Path(path).resolve() for path in inputs if path]:
        raise UsageError(f"{file} is an input of this command, and is not written over. Name another file.")


def _holds_a_run(folder: Path) -> bool:
    manifest, *others = (os.path.lexists(folder / n) for n in (MANIFEST_FILE, EPISODES_FILE, PRIVATE_FOLDER))
    return manifest and any(others)
