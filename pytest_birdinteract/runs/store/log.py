"""Reads a run folder. Every report is computed from what this returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from pytest_birdinteract.core.errors import START_A_NEW_RUN, FatalError, UsageError
from pytest_birdinteract.core.formats.episode import EPISODE
from pytest_birdinteract.core.formats.run import PLAN_CHANGE, RUN
from pytest_birdinteract.core.formats.versioned import Format, NewerFormat
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.recheck_findings import Recheck, RecheckFinding
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.runs.store.plan_changes import PLAN_FILE, PlanChange, with_plan
from pytest_birdinteract.runs.store.recheck_file import read_recheck, read_recheck_gold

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
    `recheck` is set if a stored recheck matches these records. If it does not, `recheck_problem` says why.
    `running` says that a process is still playing it, so that scores cover only what has been played.
    `locked` says the same for messages alone, where the scores must cover the whole plan.
    `recheck_gold` has the gold and the differing rows of a finding, and is read only with the gold.
    """

    path: Path
    manifest: Manifest
    records: Mapping[str, EpisodeRecord]
    recheck: Recheck | None = None
    recheck_problem: str | None = None
    running: bool = False
    recheck_gold: Mapping[RecheckFinding, str] = field(default_factory=dict, repr=False)
    locked: bool = field(default=False, kw_only=True)
    _derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def derived(self, work_out: Callable[["RunLog"], T]) -> T:
        """What `work_out` makes of this log. It is kept, so that all reports of a log share the work."""
        if work_out not in self._derived:
            self._derived[work_out] = work_out(self)
        return cast(T, self._derived[work_out])

    @property
    def as_ended(self) -> "RunLog":
        """With scores that cover the whole plan, even if it is `running`."""
        return replace(self, running=False) if self.running else self

    @property
    def why_unfinished(self) -> str:
        return "still running" if self.locked else "incomplete"

    @property
    def how_to_finish(self) -> str:
        return "Wait for it to finish" if self.locked else "Finish it with --birdi-resume"

    @property
    def needs_a_new_run(self) -> bool:
        """Whether it stopped for a fault that a resumed run would meet again."""
        return any(
            record.stop_reason == FatalError.stop_reason and START_A_NEW_RUN in (record.error or "")
            for record in self.records.values()
        )


def read_run(path: Path, *, with_gold: bool = False) -> RunLog:
    """Open a run, finished or not. `with_gold` restores what `private/` holds, where that is present."""
    manifest = read_manifest(path)
    latest = {record.item_id: record for record in _read_lines(path / EPISODES_FILE, EPISODE, EpisodeRecord)}
    latest = {item.id: latest[item.id] for item in manifest.planned if item.id in latest}
    recheck, problem = read_recheck(path, manifest, latest)
    if with_gold:
        latest = whole_records(path, latest)
    gold = read_recheck_gold(path / PRIVATE_FOLDER, recheck) if recheck and with_gold else {}
    return RunLog(path, manifest, latest, recheck, problem, recheck_gold=gold)


def whole_records(path: Path, records: Mapping[str, EpisodeRecord]) -> dict[str, EpisodeRecord]:
    """A run's shared records, each with what `private/` holds of it."""
    found = dict(records)
    for whole in _read_lines(path / PRIVATE_FOLDER / EPISODES_FILE, EPISODE, EpisodeRecord):
        shared = found.get(whole.item_id)
        # A killed run can leave a private record whose shared half was never written.
        if shared and (shared.seconds, shared.status) == (whole.seconds, whole.status):
            found[whole.item_id] = whole
    return found


def read_manifest(path: Path) -> Manifest:
    """A run's manifest with its whole plan, also while the run grows."""
    manifest = _read_manifest_file(path)
    if not manifest.growing:
        return manifest
    changes = list(_read_lines(path / PLAN_FILE, PLAN_CHANGE, PlanChange))
    if changes:
        return with_plan(manifest, changes)
    # The run may have ended in this very moment, and moved its plan into the manifest.
    manifest = _read_manifest_file(path)
    if manifest.growing:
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
        return RUN.read(_read_bytes(file), Manifest)
    except NewerFormat as error:
        raise UsageError(f"{path} has run {error}. Upgrade pytest-birdinteract.") from None
    except ValueError as error:
        raise UsageError(f"{file} is damaged: {error}. Restore it from a copy of the run.") from None


def _read_lines(file: Path, stored_as: Format, kind: type[T]) -> Iterator[T]:
    if not file.exists():
        return
    # What follows the last line break is a line that a killed run did not finish writing.
    *lines, _unfinished = _read_bytes(file).split(b"\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            yield stored_as.read(line, kind)
        except NewerFormat as error:
            raise UsageError(f"{file}, line {number}, has {error}. Upgrade pytest-birdinteract.") from None
        except ValueError as error:
            resuming = ", or delete that line and resume the run to play its episode again"
            advice = f"Restore the file from a copy{resuming if kind is EpisodeRecord else ''}."
            raise UsageError(f"{file}, line {number}, is damaged: {error}. {advice}") from None


def _read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from None
