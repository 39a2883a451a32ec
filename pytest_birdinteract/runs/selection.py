"""Which items a run plays: the sample and the shard. Both give the same result on any machine."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from pytest_birdinteract.core.manifest import Item


@dataclass(frozen=True)
class Selection:
    """The ids of the items that were chosen.

    `subset` names what left some out, and `overridden` the fixtures that a conftest replaces.
    `fixture_code` is a hash of the code behind those.
    """

    planned: tuple[str, ...]
    other_shards: tuple[str, ...] = ()
    subset: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()
    fixture_code: str = ""


def sample(items: Sequence[Item], size: int, seed: int) -> list[Item]:
    """`size` tasks with all their repeats, taken from each database in turn."""
    groups: dict[Hashable, list[Hashable]] = {}
    for unit, item in {_unit(item): item for item in items}.items():
        groups.setdefault((item.database, item.dimension), []).append(unit)

    def shuffled(value: Hashable) -> bytes:
        return hashlib.sha256(ascii((seed, value)).encode()).digest()

    rounds = zip_longest(*(sorted(groups[name], key=shuffled) for name in sorted(groups, key=shuffled)))
    chosen = set([unit for unit in chain.from_iterable(rounds) if unit is not None][:size])
    return [item for item in items if _unit(item) in chosen]


def shard(items: Sequence[Item], index: int, count: int) -> list[Item]:
    """Every `count`-th task, so that each shard gets a like share of each database."""
    chosen = set(list(dict.fromkeys(map(_unit, items)))[index - 1 :: count])
    return [item for item in items if _unit(item) in chosen]


def _unit(item: Item) -> Hashable:
    """The task or question of which the item is one play."""
    return item.instance_id, item.dimension, item.question_id, item.style
