"""The plan of a run that grows as it is played: a line for each change, so that no change rewrites the rest.

While such a run goes on, or if it was killed, its `run.json` says `growing` and plans nothing.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pytest_birdinteract.core.manifest import Item, Manifest

PLAN_FILE = "plan.jsonl"


@dataclass(frozen=True)
class PlanChange:
    """A line of `plan.jsonl`. `removed` is the id of an item that moved to another player's folder.

    `player` says whose episodes the folder holds, where a server knows that.
    """

    added: Item | None = None
    removed: str | None = None
    player: str | None = None


def with_plan(manifest: Manifest, changes: Iterable[PlanChange]) -> Manifest:
    """The whole manifest, as a run that was planned from the start would store it."""
    items: dict[str, Item] = {}
    served = False
    for change in changes:
        if change.added:
            items[change.added.id] = change.added
        if change.removed:
            items.pop(change.removed, None)
        served = served or change.player is not None
    plays: Counter[str] = Counter()
    planned = []
    for item in items.values():
        # Number the repeats again, since some may have moved to another folder.
        planned.append(replace(item, repeat=plays[item.instance_id]))
        plays[item.instance_id] += 1
    uneven = len(set(plays.values())) > 1
    # A server's client may restart a task. Its run still counts as one of the whole set.
    whole_set = len(plays) == manifest.set_size and (not uneven or served)
    weighted = ["some tasks were played more often than others, and weigh more"] * (whole_set and uneven)
    return replace(
        manifest,
        settings=replace(manifest.settings, repeats=max(plays.values(), default=1)),
        planned=tuple(planned),
        subset=() if whole_set else manifest.subset,
        warnings=(*manifest.warnings, *weighted),
        growing=False,
    )
