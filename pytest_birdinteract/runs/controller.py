"""What a player needs from the process that owns the run. Under xdist these calls cross a channel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pytest_birdinteract.databases.interface import Access
from pytest_birdinteract.episode.rules import Clarification
from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.values.chat import ModelReply, ModelRequest
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Database, GuardQuestion, Task


@dataclass(frozen=True)
class Catalogue:
    """What can be collected. `settings` has no keys. `resumed` is the plan of the run being resumed."""

    name: str
    is_guard: bool
    items: tuple[Item, ...]
    settings: Settings
    show_gold: bool
    resumed: tuple[str, ...] | None = None
    finished: tuple[str, ...] = ()


@dataclass(frozen=True)
class Briefing:
    """What every episode of a started run needs. A guard run has no databases."""

    prompts: Prompts
    access: Access | None


@dataclass(frozen=True)
class Assignment:
    """One item to play. `finished` is its record, if an earlier try of the run scored it."""

    item: Item
    task: Task
    finished: EpisodeRecord | None = None
    question: GuardQuestion | None = None
    predictions: tuple[tuple[str, ...], ...] = ()
    grafted: tuple[Clarification, ...] | None = None


class Controller(Protocol):
    def select(self, selection: Selection) -> None:
        """Say what was collected."""

    def brief(self) -> Briefing: ...

    def assign(self, item_id: str) -> Assignment:
        """Raises `FatalError` once the run starts no more episodes."""

    def documentation(self, database: str) -> Database: ...

    def sqlite_bytes(self, database: str, offset: int) -> bytes:
        """The next part of a SQLite file, for a worker on another machine. Empty at the end."""

    def complete(self, item_id: str, request: ModelRequest, on_wait: Callable[[float], None]) -> ModelReply:
        """`on_wait` is told the seconds that must not count towards the episode's deadline."""

    def finish(self, record: EpisodeRecord) -> EpisodeRecord:
        """Store the record, and return it as failure text may show it."""
