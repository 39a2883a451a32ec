"""Every paid call of a run, so that a resumed episode replays its replies and no cost is forgotten."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import append_line
from pytest_birdinteract.core.fingerprints import journal_name
from pytest_birdinteract.core.formats.calls import JOURNAL_ENTRY
from pytest_birdinteract.core.formats.versioned import NewerFormat
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.models.results import CallResult


@dataclass(frozen=True)
class JournalEntry:
    """A line of a journal. Those of one `key` are replayed in order. One with no key is only counted."""

    item_id: str
    role: Role
    key: str | None
    outcome: CallResult


class Journal:
    """The record of a run's model calls: a file for each item, and the sums of them all.

    With no folder it only adds up. It has no lock, so callers must take turns.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.by_item: dict[str, dict[Role, Usage]] = {}
        self.total: dict[Role, Usage] = {}
        self.notes: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        for path in sorted(folder.glob("*.jsonl")) if folder else ():
            for entry in filter(None, _read(path)):
                self._count(entry)

    def add(self, entry: JournalEntry) -> None:
        """Raises `OSError`."""
        self._count(entry)
        if path := self._path(entry.item_id):
            path.parent.mkdir(parents=True, exist_ok=True)
            append_line(path, JOURNAL_ENTRY.write(entry))

    def results(self, item_id: str) -> dict[str, deque[CallResult]]:
        """The results to replay for an item, by their key."""
        found: dict[str, deque[CallResult]] = defaultdict(deque)
        path = item_id in self.by_item and self._path(item_id)
        for entry in _read(path) if path else ():
            if entry is None:
                # After a gap, replies would go to the wrong calls.
                break
            if entry.key is not None:
                found[entry.key].append(entry.outcome)
        return dict(found)

    def _path(self, item_id: str) -> Path | None:
        return self._folder and self._folder / f"{journal_name(item_id)}.jsonl"

    def _count(self, entry: JournalEntry) -> None:
        for sums in (self.by_item.setdefault(entry.item_id, {}), self.total):
            sums[entry.role] = sums.get(entry.role, Usage()) + entry.outcome.usage
        self.notes |= dict.fromkeys(entry.outcome.notes)
        self.warnings |= dict.fromkeys(entry.outcome.warnings)


def _read(path: Path) -> Iterator[JournalEntry | None]:
    """None stands for a damaged line. A last line that was never finished is left out."""
    try:
        lines = path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return
    except OSError as error:
        raise UsageError(f"Cannot read the model replies in {path}: {error.strerror}.") from None
    for line in lines:
        try:
            yield JOURNAL_ENTRY.read(line, JournalEntry)
        except NewerFormat:
            raise UsageError(
                f"{path} was written by a newer pytest-birdinteract. Upgrade to resume this run."
            ) from None
        except ValueError:
            yield None
