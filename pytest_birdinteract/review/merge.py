"""Joins the shards of one experiment into a run of their own."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TypeVar

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.phrases import natural_order, some_of
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.runs.provenance import joint_provenance
from pytest_birdinteract.runs.store.differences import differences, minor_differences
from pytest_birdinteract.runs.store.log import RunLog, read_run, whole_records
from pytest_birdinteract.runs.store.writer import JOURNAL_FOLDER, PlannedWriter, new_run_id

T = TypeVar("T")


def merge_runs(paths: Sequence[Path], out: Path, label: str | None = None) -> RunLog:
    """Join the shards of a run. The items of a missing shard stay in the plan, unplayed."""
    logs = [read_run(path) for path in paths]
    scored = [(log, _scored(log)) for log in logs]
    for (first, ours), (second, theirs) in combinations(scored, 2):
        _require_mergeable(first, second, ours & theirs)
    manifest = _merged_manifest([log.manifest for log in logs], label)
    with closing(PlannedWriter.create(out, manifest)) as writer:
        try:
            records = _copy_episodes(logs, writer)
        except OSError as error:
            raise UsageError(f"Cannot write to {out}: {error.strerror}. Delete it and try again.") from None
    return RunLog(
        out, manifest, {item.id: records[item.id] for item in manifest.planned if item.id in records}
    )


def _require_mergeable(first: RunLog, second: RunLog, scored_twice: set[str]) -> None:
    if changed := differences(first.manifest, second.manifest):
        raise UsageError(
            f"{first.path} and {second.path} cannot be merged, because they differ:\n"
            + "".join(f"  {difference}\n" for difference in changed)
            + "Merge shards of one command. To set different runs side by side, use birdi compare."
        )
    if twice := sorted(scored_twice):
        raise UsageError(
            f"{first.path} and {second.path} both scored {some_of(twice)}, and choosing between them would "
            "change the score. Give each shard once. To play tasks several times, use --birdi-repeats."
        )


def _scored(log: RunLog) -> set[str]:
    return {item_id for item_id, record in log.records.items() if record.status != "error"}


def _merged_manifest(manifests: Sequence[Manifest], label: str | None) -> Manifest:
    first = manifests[0]
    items = _unique(item for each in manifests for item in (*each.planned, *each.other_shards))
    settings = first.settings
    whole_set = len(items) == first.set_size * settings.repeats * len(settings.patience)
    reasons = _unique(reason for each in manifests for reason in each.subset if reason != "shard")
    minor = (f"merged from runs with a different {d}" for m in manifests for d in minor_differences(first, m))
    provenance = replace(
        joint_provenance(manifests),
        hashes={name: digest for each in manifests for name, digest in each.provenance.hashes.items()},
        grading_revision=min(each.provenance.grading_revision for each in manifests),
        model_notes=_unique(note for each in manifests for note in each.provenance.model_notes),
    )
    return replace(
        first,
        id=new_run_id(),
        settings=replace(settings, shard=None, run_dir=None, label=label or settings.label),
        provenance=provenance,
        planned=tuple(sorted(items, key=lambda item: natural_order(item.id))),
        subset=() if whole_set else reasons,
        other_shards=(),
        warnings=_unique([*(warning for each in manifests for warning in each.warnings), *minor]),
    )


def _copy_episodes(logs: Sequence[RunLog], writer: PlannedWriter) -> dict[str, EpisodeRecord]:
    """Returns the record that counts, of each item."""
    scored: set[str] = set()
    latest: dict[str, EpisodeRecord] = {}
    for log in logs:
        with_gold = whole_records(log.path, log.records)
        # The last record of an item counts, and an error must not hide another run's score.
        new = {item_id: record for item_id, record in log.records.items() if item_id not in scored}
        writer.append_all([(record, with_gold[item_id]) for item_id, record in new.items()])
        latest |= new
        scored |= _scored(log)
        if (log.path / JOURNAL_FOLDER).is_dir():
            shutil.copytree(log.path / JOURNAL_FOLDER, writer.path / JOURNAL_FOLDER, dirs_exist_ok=True)
    return latest


def _unique(values: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))
