"""The format of the file that `birdi baseline` writes: a head, and then a line for each task."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from pytest_birdinteract.core.formats.versioned import Format

_Rewards = Annotated[list[Annotated[float, Meta(ge=0, le=1)]], Meta(min_length=1)]


class BaselineHead(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """`run` has the conditions of play in the format of `run.json`. `cost` is that of a try, in dollars."""

    run: dict[str, Any]
    cost: Annotated[float, Meta(ge=0)] | None = None
    format_version: int = 1


class BaselineTask(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A task, or a guard question with its `task` and `dimension`. The head's version covers it.

    `rewards` has one for each try, and in a sweep a list for each patience. `questions` is the mean of a try,
    and `asked` has the terms that any try asked about. `request` is for readers, and may be cut short.
    """

    id: str
    rewards: _Rewards | dict[int, _Rewards]
    questions: Annotated[float, Meta(ge=0)] = 0
    asked: list[str] = []
    request: str = ""
    database: str = ""
    request_hash: str | None = None
    wording_hash: str | None = None
    gold_hash: str | None = None
    task: str | None = None
    dimension: Literal["amb", "loc", "una"] | None = None


BASELINE_HEAD = Format(BaselineHead)
