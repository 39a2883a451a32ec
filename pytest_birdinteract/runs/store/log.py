"""Reads a run folder. Every report is computed from what this returns."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_birdinteract.core.codec import from_json, from_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.recheck_findings import Recheck
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.runs.store.plan_changes import (
    GROWING_FORMAT_VERSION,
    PLAN_FILE,
    PlanChange,
    with_plan,
)
from pytest_birdinteract.runs.store.recheck_file import read_recheck

T = TypeVar("T")

MANIFEST_FILE = "run.json"
EPISODES_FILE = "episodes.jsonl"
REPORT_FILE = "report.json"
AGAINST_FILE = "against.md"
PRIVATE_FOLDER = "private"

WITHHELD = "[withheld: it holds gold]"


@dataclass(frozen=True)
class RunLog:
    """A run as it was read from its folder.

    `records` has the latest record of each planned item that was played, in the plan's order.
    `recheck` is set only if it is about these very records. `recheck_problem` says why a stored one is not.
    """

    path: Path
    manifest: Manifest
    records: Mapping[str, EpisodeRecord]
    recheck: Recheck | None = None
    recheck_problem: str | None = None


def read_run(path: Path, *, with_gold: bool = False) -> RunLog:
    """Open a run, finished or not. `with_gold` restores what `private/` holds, where that is present."""
    manifest = read_manifest(path)
    latest = {record.item_id: record for record in _read_lines(path / EPISODES_FILE, EpisodeRecord)}
    latest = {item.id: latest[item.id] for item in manifest.planned if item.id in latest}
    recheck, problem = read_recheck(path, manifest, latest)
    if with_gold:
        for whole in _read_lines(path / PRIVATE_FOLDER / EPISODES_FILE, EpisodeRecord):
            shared = latest.get(whole.item_id)
            # A killed run can leave a private record whose shared half was never written.
            if shared and (shared.seconds, shared.status) == (whole.seconds, whole.status):
                latest[whole.item_id] = whole
    return RunLog(path, manifest, latest, recheck, problem)


def read_manifest(path: Path) -> Manifest:
    """A run's manifest with its whole plan, in whichever format the folder has."""
    manifest = _read_manifest_file(path)
    if manifest.format_version != GROWING_FORMAT_VERSION:
        return manifest
    changes = list(_read_lines(path / PLAN_FILE, PlanChange))
    if changes:
        return with_plan(manifest, changes)
    # The run may have ended in this very moment, and moved its plan into the manifest.
    manifest = _read_manifest_file(path)
    if manifest.format_version == GROWING_FORMAT_VERSION:
        raise UsageError(
            f"{path} plans no episode: its {PLAN_FILE} is missing or empty. Restore it from a copy."
        )
    return manifest


def _read_manifest_file(path: Path) -> Manifest:
    file = path / MANIFEST_FILE
    if not file.is_file():
        problem = f"it has no {MANIFEST_FILE}" if path.is_dir() else "there is no such folder"
        raise UsageError(f"{path} is not a run: {problem}. Name a run's folder, such as one in birdi-runs/.")
    try:
        plain = json.loads(_read_bytes(file))
        version = plain.get("format_version") if isinstance(plain, dict) else None
        if not isinstance(version, int):
            raise ValueError("it has no format_version")
        if version > GROWING_FORMAT_VERSION:
            raise UsageError(
                f"{path} has run format {version}, which is newer than this release reads "
                f"({GROWING_FORMAT_VERSION}). Upgrade pytest-birdinteract."
            )
        return from_plain(plain, Manifest)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is damaged: {error}. Restore it from a copy of the run.") from None


def _read_lines(file: Path, kind: type[T]) -> Iterator[T]:
    if not file.exists():
        return
    # What follows the last line break is a line that a killed run did not finish writing.
    *lines, _unfinished = _read_bytes(file).split(b"\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            yield from_json(line, kind)
        except (ValueError, RecursionError) as error:
            resuming = ", or delete that line and resume the run to play its episode again"
            advice = f"Restore the file from a copy{resuming if kind is EpisodeRecord else ''}."
            raise UsageError(f"{file}, line {number}, is damaged: {error}. {advice}") from None


def _read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from None
