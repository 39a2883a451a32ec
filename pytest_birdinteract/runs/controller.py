"""What a worker needs from the process that owns the run. Under xdist these calls cross a channel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.manifest import Item, KindName
from pytest_birdinteract.core.records import Clarification, EpisodeRecord
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, GuardQuestion, SavedAnswer, Task
from pytest_birdinteract.engines.interface import Access
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.runs.selection import Selection


@dataclass(frozen=True)
class Listing:
    """The items that pytest can collect, with what it needs to choose among them.

    `settings` has no keys. `resumed` is the plan of the run being resumed, and `finished` what it scored.
    """

    name: str
    kind: KindName
    items: tuple[Item, ...]
    settings: Settings
    show_gold: bool
    resumed: tuple[str, ...] | None = None
    finished: tuple[str, ...] = ()


@dataclass(frozen=True)
class SharedInputs:
    """The inputs that all items of a started run share. `access` is None if they run no SQL.

    `has_refusals`, `has_clock` and `most_ambiguities` are about the whole set, whichever tasks are selected.
    """

    prompts: Prompts
    access: Access | None
    has_refusals: bool = False
    has_clock: bool = False
    most_ambiguities: int = 0


@dataclass(frozen=True)
class Assignment:
    """One item to play. `finished` is its record, if an earlier try of the run scored it.

    `heard` are the replies that the grafted run withheld.
    """

    item: Item
    kind: KindName
    task: Task
    finished: EpisodeRecord | None = None
    question: GuardQuestion | None = None
    predictions: tuple[SavedAnswer, ...] = ()
    grafted: tuple[Clarification, ...] | None = None
    heard: tuple[str, ...] = ()


class Controller(Protocol):
    """The owner of a run, as its workers see it: a `Run`, or a channel to one."""

    def select(self, selection: Selection) -> None:
        """Say what was collected."""

    def shared_inputs(self) -> SharedInputs: ...

    def assign(self, item_id: str) -> Assignment:
        """Raises `FatalError` once the run starts no more episodes."""

    def documentation(self, database: str) -> Database: ...

    def file_bytes(self, database: str, offset: int) -> bytes:
        """The next part of a database's file, for a worker on another machine. Empty at the end."""

    def complete(self, item_id: str, request: ModelRequest, on_wait: Callable[[float], None]) -> ModelReply:
        """`on_wait` is told the seconds that must not count towards the episode's deadline."""

    def finish(self, record: EpisodeRecord, *, interrupted: bool = False) -> EpisodeRecord:
        """Store the record, and return it as failure text may show it.

        The ERROR of a `FatalError` halts the run, unless the item was only `interrupted` by its caller.
        """
