"""Stores a run's recheck, and reads it back only while it is still about that run."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from pytest_birdinteract.core.codec import from_plain, to_json
from pytest_birdinteract.core.files import decoded, write_output
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.recheck_findings import RECHECK_FORMAT_VERSION, Recheck
from pytest_birdinteract.core.records import EpisodeRecord

RECHECK_FILE = "recheck.json"


def hash_of_episodes(manifest: Manifest, records: Mapping[str, EpisodeRecord]) -> str:
    """Of the shared records' submissions and verdicts. `seconds` tells apart two plays of one item."""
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


def write_recheck(folder: Path, recheck: Recheck) -> None:
    write_output(folder / RECHECK_FILE, to_json(recheck, indent=1) + "\n")


def read_recheck(
    folder: Path, manifest: Manifest, records: Mapping[str, EpisodeRecord]
) -> tuple[Recheck | None, str | None]:
    """The recheck, or else why the stored one is not used. A run opens whatever state this file is in."""
    try:
        plain = json.loads(decoded((folder / RECHECK_FILE).read_bytes()))
        if plain["format_version"] > RECHECK_FORMAT_VERSION:
            return None, f"{RECHECK_FILE} is from a newer release"
        recheck = from_plain(plain, Recheck)
    except FileNotFoundError:
        return None, None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None, f"{RECHECK_FILE} cannot be read"
    if recheck.episodes != hash_of_episodes(manifest, records):
        return None, "the run has changed since it was rechecked"
    return recheck, None
