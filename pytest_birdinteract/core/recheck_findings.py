"""What `birdi recheck` finds. These classes are the stored format of `recheck.json`, and hold no gold."""

from dataclasses import dataclass
from typing import Literal

FindingName = Literal[
    "upheld", "accepted_but_differs", "accepted_but_edge_differs", "rejected_but_agrees", "not_checked"
]


@dataclass(frozen=True)
class RecheckFinding:
    """What the recheck makes of one submission. `phase` and `attempt` count from 1, and `repeat` from 0."""

    item: str
    instance_id: str
    repeat: int
    phase: int
    attempt: int
    finding: FindingName
    kind: str
    sentence: str


@dataclass(frozen=True)
class Recheck:
    """A run's findings. `episodes` is a hash of the submissions and verdicts that they are about."""

    episodes: str
    seed: int
    submissions: tuple[RecheckFinding, ...]
