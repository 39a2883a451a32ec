"""Stores a run's recheck, and reads it back unless the run has changed since."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.files import decoded, write_output
from pytest_birdinteract.core.formats.versioned import Format, NewerFormat
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.recheck_findings import Recheck, RecheckFinding
from pytest_birdinteract.core.records import EpisodeRecord

RECHECK_FILE = "recheck.json"
RECHECK = Format(Recheck)
_GOLD_FILE = "recheck-gold.json"


@dataclass(frozen=True)
class _RecheckGold:
    """The private half of a recheck: a text for each of its submissions, which may be empty."""

    episodes: str
    seed: int
    details: tuple[str, ...]


_RECHECK_GOLD = Format(_RecheckGold)


def hash_of_episodes(manifest: Manifest, records: Mapping[str, EpisodeRecord]) -> str:
    """A hash of the shared submissions and verdicts. `seconds` tells apart two plays of one item."""
    episodes = [
        [
            item_id,
            record.status,
            record.seconds,
            [[(a.sql, a.verdict.passed) for a in p.attempts] for p in record.phases],
        ]
        for item_id, record in sorted(records.items())
    ]
    return hashlib.sha256(json.dumps([manifest.id, episodes]).encode()).hexdigest()


def shared_finding(finding: RecheckFinding, manifest: Manifest) -> RecheckFinding:
    """Where the gold is hidden, SQL that is the gold's gets the same words as other SQL that agrees."""
    if manifest.gold_is_hidden and finding.kind in ("agrees", "same_as_gold"):
        return replace(finding, kind="agrees", sentence="The SQL agrees with the gold.")
    return finding


def _shared(recheck: Recheck, manifest: Manifest) -> Recheck:
    return replace(recheck, submissions=tuple(shared_finding(each, manifest) for each in recheck.submissions))


def write_recheck(folder: Path, manifest: Manifest, recheck: Recheck) -> None:
    write_output(folder / RECHECK_FILE, RECHECK.write(_shared(recheck, manifest), indent=1) + "\n")


def write_recheck_gold(private: Path, recheck: Recheck, gold: Mapping[RecheckFinding, str]) -> None:
    """A copy of a run that was made for sharing has no private folder, and gets none."""
    if private.is_dir():
        details = tuple(gold.get(each, "") for each in recheck.submissions)
        write_output(
            private / _GOLD_FILE, _RECHECK_GOLD.write(_RecheckGold(recheck.episodes, recheck.seed, details))
        )


def read_recheck_gold(private: Path, recheck: Recheck) -> dict[RecheckFinding, str]:
    """Empty if the file is missing, or belongs to another recheck."""
    try:
        stored = _RECHECK_GOLD.read((private / _GOLD_FILE).read_bytes(), _RecheckGold)
    except (OSError, ValueError, NewerFormat):
        return {}
    if (stored.episodes, stored.seed) != (recheck.episodes, recheck.seed):
        return {}
    return dict(zip(recheck.submissions, stored.details, strict=False))


def read_recheck(
    folder: Path, manifest: Manifest, records: Mapping[str, EpisodeRecord]
) -> tuple[Recheck | None, str | None]:
    """The recheck, or else why the stored one is not used. A run opens whatever state this file is in."""
    try:
        recheck = RECHECK.read(decoded((folder / RECHECK_FILE).read_bytes()), Recheck)
    except FileNotFoundError:
        return None, None
    except NewerFormat:
        return None, f"{RECHECK_FILE} is from a newer release"
    except (OSError, ValueError):
        return None, f"{RECHECK_FILE} cannot be read"
    if recheck.episodes != hash_of_episodes(manifest, records):
        return None, "the run has changed since it was rechecked"
    # Release 0.2 stored every kind.
    return _shared(recheck, manifest), None
