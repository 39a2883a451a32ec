"""Finds each task of a run in the baseline, where it may have another id, and sees what was edited."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from pytest_birdinteract.core.fingerprints import request_hash
from pytest_birdinteract.core.manifest import Item, TaskHashes
from pytest_birdinteract.reports.item_results import grouped, result_of
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.runs.store.log import RunLog

Subjects = Mapping[str, Item]
"""An item of each task or guard question, by its name."""

# What two tasks must share to be the same one, from the surest sign to the weakest.
_SIGNS: tuple[Callable[[Item], tuple[str | None, ...]], ...] = (
    lambda item: (item.instance_id, item.database, item.hashes.request, item.hashes.gold),
    lambda item: (item.database, item.hashes.request, item.hashes.gold),
    lambda item: (item.instance_id, item.hashes.request),
    lambda item: (item.database, item.hashes.request),
    lambda item: (item.hashes.request, item.hashes.gold),
    lambda item: (item.instance_id, item.hashes.gold),
)


def subjects_of(items: Iterable[Item]) -> dict[str, Item]:
    return {result_of(item, None).subject: item for item in items}


def subjects_in(log: RunLog) -> dict[str, Item]:
    """Those of all its shards. A run from before tasks had hashes has its requests in its records."""
    subjects = subjects_of((*log.manifest.planned, *log.manifest.other_shards))
    clear = summary_of(log).ruleset.clear_request
    for item in log.manifest.planned:
        record = log.records.get(item.id)
        if not item.hashes.request and not clear and record and record.phases:
            hashes = TaskHashes(request_hash(record.phases[0].request))
            subjects[item.instance_id] = replace(item, hashes=hashes)
    return subjects


def names_in_run(before: Subjects, after: Subjects, *, by_request: bool) -> dict[str, str]:
    """For each of the baseline's names, that of the same task in the run.

    `by_request` is for a YAML set, whose default ids are positions. A task that the run lacks keeps its name,
    unless another task has taken it.
    """
    same = _matched(before, after) if by_request else {name: name for name in before if name in after}
    return {name: same.get(name, f"{name} of the baseline" if name in after else name) for name in before}


def edits(old: Item, new: Item) -> list[str]:
    """Which of `request` and `gold` are known to differ."""
    was, now = old.hashes, new.hashes
    found = {
        "request": _differ(was.request, now.request) or _differ(was.wording, now.wording),
        "gold": _differ(was.gold, now.gold),
    }
    return [part for part, edited in found.items() if edited]


def _matched(before: Subjects, after: Subjects) -> dict[str, str]:
    same: dict[str, str] = {}
    old, new = dict(before), dict(after)

    def pair(was: str, now: str) -> None:
        same[was] = now
        del old[was], new[now]

    for sign in _SIGNS:
        waiting = {key: deque(group) for key, group in grouped(old.values(), sign).items() if None not in key}
        for name, item in list(new.items()):
            if queue := waiting.get(sign(item)):
                pair(queue.popleft().instance_id, name)
    shifted = any(was != now for was, now in same.items())
    for name in [name for name in old if name in new]:
        # A default id says nothing once the ids have shifted, or when all of its task has changed.
        if not (_has_default_id(new[name]) and (shifted or len(edits(old[name], new[name])) == 2)):
            pair(name, name)
    # A task that was both reworded and moved is known by a gold that no other has.
    left, right = (grouped(side.values(), lambda item: item.hashes.gold) for side in (old, new))
    for gold, group in left.items():
        if gold and len(group) == len(right.get(gold, ())) == 1:
            pair(group[0].instance_id, right[gold][0].instance_id)
    return same


def _has_default_id(item: Item) -> bool:
    return bool(re.fullmatch(rf"{re.escape(item.database)}_\d+", item.instance_id))


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
