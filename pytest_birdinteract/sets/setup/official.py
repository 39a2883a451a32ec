"""Keeps a copy of the official repository, from which the official protocols read their words."""

import http.client
import io
import os
import shutil
import tarfile
import tempfile
import urllib.request
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.protocols.words.official_copy import (
    PINNED_COMMIT,
    file_hash,
    pinned_hashes,
    stored_copy,
    stored_copy_folder,
)
from pytest_birdinteract.protocols.words.official_prompts import checkout_root

_REPOSITORY = "https://github.com/bird-bench/BIRD-Interact"
_ARCHIVE = f"{_REPOSITORY}/archive/451fe2c3518ee1cf908d8139e2913483bd519381.tar.gz"
_SECONDS_TO_ANSWER = 20
_LARGEST_ARCHIVE = 200 << 20
_LARGEST_FILE = 4 << 20
_LICENCE = "LICENSE"
_ANOTHER_WAY = (
    f"To get it another way: git clone {_REPOSITORY}, check out {PINNED_COMMIT}, and run "
    "`birdi setup official --from DIR`."
)


def has_official_copy() -> bool:
    """Whether a stored copy is there, whole and unchanged."""
    root = stored_copy()
    return root is not None and not _unlike_the_commit(_read_folder(root))


def install_official_copy(folder: Path | None, progress: Callable[[str], None]) -> str:
    """Store `folder`, or a download, and return a summary. On `UsageError` the earlier copy stays."""
    if folder:
        root = checkout_root(folder) if folder.is_dir() else None
        if root is None:
            raise UsageError(f"{folder} is not a checkout of the official repository. {_ANOTHER_WAY}")
        source, files = str(root), _read_folder(root)
    else:
        url = os.environ.get("BIRDI_OFFICIAL_URL") or _ARCHIVE
        source = hide_passwords(url)
        progress(f"Downloading {source}")
        files = _download(url)
    if unlike := _unlike_the_commit(files):
        advice = (
            f"Run `git checkout {PINNED_COMMIT}` there, and undo any edits. To play with an edited copy, "
            "name it with --birdi-prompts=DIR; such a run is not comparable."
            if folder
            else _ANOTHER_WAY
        )
        raise UsageError(
            f"{source} is not the official repository at {PINNED_COMMIT}. Missing or changed: "
            f"{some_of(unlike, 3)}. {advice}"
        )
    _store(files)
    return f"{counted(len(pinned_hashes()), 'file')} of commit {PINNED_COMMIT}, checked by hash"


def _unlike_the_commit(files: Mapping[str, bytes]) -> list[str]:
    pinned = pinned_hashes()
    return [name for name in pinned if name not in files or file_hash(files[name]) != pinned[name]]


def _read_folder(root: Path) -> dict[str, bytes]:
    files = {}
    for name in (*pinned_hashes(), _LICENCE):
        with suppress(OSError):
            files[name] = (root / name).read_bytes()
    return files


def _download(url: str) -> dict[str, bytes]:
    """Only the files that are known by name are read, so no path in the archive is ever written to."""
    wanted, files = {*pinned_hashes(), _LICENCE}, {}
    try:
        with urllib.request.urlopen(url, timeout=_SECONDS_TO_ANSWER) as response:
            packed = response.read(_LARGEST_ARCHIVE)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            for member in archive:
                name = member.name.partition("/")[2]
                is_wanted = name in wanted and member.isfile() and member.size < _LARGEST_FILE
                if is_wanted and (stream := archive.extractfile(member)):
                    files[name] = stream.read()
    except (OSError, ValueError, EOFError, http.client.HTTPException, tarfile.TarError, zlib.error) as error:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise UsageError(hide_passwords(f"Cannot download {url}: {reason}. ") + _ANOTHER_WAY) from None
    return files


def _store(files: Mapping[str, bytes]) -> None:
    folder = stored_copy_folder()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / ".lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "copy")
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Check BIRDI_HOME.") from None
