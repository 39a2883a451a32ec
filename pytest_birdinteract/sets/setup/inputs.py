"""Turns what the user gave `birdi setup` into a set-up record that is not yet in use."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.releases import GUARD, Release
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.sets.files import child, entries
from pytest_birdinteract.sets.guard.rows import question_files
from pytest_birdinteract.sets.official import DUMP_FOLDERS, TASK_FILE_STEMS, find_task_file
from pytest_birdinteract.sets.problems import Place, refusal
from pytest_birdinteract.sets.set_up import SetUp, store_folder
from pytest_birdinteract.sets.setup.staging import Staging

_DATABASE_FILE_ENDINGS = (".txt", ".json", ".jsonl", ".sqlite", ".sqlite-wal", ".sqlite-journal")


@dataclass(frozen=True)
class Inputs:
    """What the user gave `birdi setup`. Each is None where the earlier set-up's should stay."""

    folder: Path | None = None
    gold: Path | None = None
    dumps: Path | None = None
    db_url: str | None = field(default=None, repr=False)


def stage(
    release: Release, inputs: Inputs, earlier: SetUp | None, staging: Staging, progress: Callable[[str], None]
) -> SetUp:
    kept = earlier or SetUp(data="", source="")
    # These come first, so that a mistyped path is noticed before a long download.
    gold = staging.add_gold(inputs.gold) if inputs.gold else kept.gold
    dumps = _stage_dumps(inputs.dumps, staging, progress) or kept.dumps
    # --dumps without --db means the private server, in place of one that was named earlier.
    db_url = inputs.db_url or (None if inputs.dumps else kept.db_url)
    if kept.data and not inputs.folder and (store_folder(release.name) / kept.data).is_dir():
        return replace(kept, gold=gold, dumps=dumps, db_url=db_url)
    if inputs.folder:
        progress(f"Copying {inputs.folder}")
    else:
        progress(f"Downloading {release.repo}")
    folder = inputs.folder or download(release, staging.download_cache)
    if release is GUARD:
        root, files = _guard_files(folder)
    else:
        root, files = _task_files(folder)
    if release.dumps_url and not inputs.dumps:
        dumps = _stage_dumps(_dumps_in(root, release), staging, progress) or dumps
    source = str(inputs.folder or f"{release.repo}@{folder.name}")
    return SetUp(staging.add_files("data", root, files), source, gold, dumps, db_url)


def _stage_dumps(source: Path | None, staging: Staging, progress: Callable[[str], None]) -> str | None:
    if source is None:
        return None
    progress(f"Copying the dumps from {source}")
    return staging.add_dumps(source)


def _dumps_in(folder: Path, release: Release) -> Path | None:
    preferred = sorted(DUMP_FOLDERS, key=lambda name: name.endswith("_full") != (release.name == "full"))
    return child(folder, *(name + ending for name in preferred for ending in ("", ".zip")))


def _task_files(folder: Path) -> tuple[Path, list[Path]]:
    if not (task_file := find_task_file(folder)):
        names = " or ".join(f"{stem}.jsonl" for stem in TASK_FILE_STEMS)
        raise refusal(Place(folder), f"there is no {names} here. Pass the folder that has it as --from DIR.")
    files = [
        path
        for home in entries(folder)
        for path in entries(home)
        if path.name.lower().startswith(home.name.lower())
        and path.name.lower().endswith(_DATABASE_FILE_ENDINGS)
    ]
    return folder, [task_file, *files]


def _guard_files(folder: Path) -> tuple[Path, list[Path]]:
    if not folder.is_dir() or not (files := question_files(folder)):
        raise refusal(
            Place(folder), "there is no data_labeled.jsonl here. Pass the folder that has it as --from DIR."
        )
    return files[0].parent, files


def download(release: Release, cache: Path) -> Path:
    """Returns the folder of the files. What an earlier attempt left in `cache` is not fetched again."""
    from huggingface_hub import HfApi

    hub = HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    try:
        # With no connection, `snapshot_download` may pass off a half-filled cache as the release.
        expected = hub.list_repo_files(release.repo, repo_type="dataset", revision=release.revision)
        folder = Path(
            hub.snapshot_download(
                release.repo, repo_type="dataset", revision=release.revision, cache_dir=cache
            )
        )
    except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
        reason = hide_passwords(" ".join(str(error).split())) or type(error).__name__
        raise _failure(release, reason) from None
    if missing := [name for name in expected if not (folder / name).exists()]:
        raise _failure(release, f"{missing[0]} did not arrive")
    return folder


def _failure(release: Release, reason: str) -> UsageError:
    revision = f" at revision {release.revision}" if release.revision else ""
    return UsageError(
        f"Cannot download the Hugging Face dataset {release.repo}{revision}: {reason.rstrip('.')}.\n"
        "Run the command again to go on where it stopped, or get the files another way and pass --from DIR."
    )
