"""Stores the files that the official protocols read: the official repository's, and google-adk's."""

import http.client
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.protocols.words import google_adk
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
_GOOGLE_ADK = f"google-adk=={google_adk.VERSION}"
_GOOGLE_ADK_LICENCE = f"google_adk-{google_adk.VERSION}.dist-info/licenses/LICENSE"
_OR_INSTALL = f"Only the adk protocol needs it. Installing {_GOOGLE_ADK} in this environment serves too."


def has_official_copy() -> bool:
    """Whether a stored copy is there, whole and unchanged."""
    root = stored_copy()
    return root is not None and not _unlike_the_commit(_read_files(root, pinned_hashes()))


def install_official_copy(folder: Path | None, progress: Callable[[str], None]) -> str:
    """Store `folder`, or a download, and return a summary. On `UsageError` the earlier copy stays."""
    if folder:
        root = checkout_root(folder) if folder.is_dir() else None
        if root is None:
            raise UsageError(f"{folder} is not a checkout of the official repository. {_ANOTHER_WAY}")
        source, files = str(root), _read_files(root, (*pinned_hashes(), _LICENCE))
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
    _store(files, stored_copy_folder())
    return f"{counted(len(pinned_hashes()), 'file')} of commit {PINNED_COMMIT}, checked by hash"


def install_google_adk(progress: Callable[[str], None]) -> None:
    """Store google-adk's files, from an installation or the user's package index. Raises `UsageError`."""
    found = google_adk.find_files()
    if found == google_adk.stored_folder():
        return
    with tempfile.TemporaryDirectory() as scratch:
        if found is None:
            progress(f"Fetching {_GOOGLE_ADK} from your package index, without installing it")
            found = Path(scratch)
            _unpack_google_adk(found)
        _store(_read_files(found, (*google_adk.HASHES, _GOOGLE_ADK_LICENCE)), google_adk.stored_folder())


def _unpack_google_adk(target: Path) -> None:
    """Only a wheel is taken, so none of the package's code runs."""
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--target={target}"]
    done = subprocess.run(
        [*_installer(), *options, _GOOGLE_ADK], stderr=subprocess.PIPE, text=True, errors="replace"
    )
    if done.returncode:
        reason = hide_passwords("\n".join(done.stderr.strip().splitlines()[-5:]))
        raise UsageError(f"Cannot fetch {_GOOGLE_ADK}. {_OR_INSTALL} The installer said:\n{reason}")
    if not google_adk.has_files(target):
        raise UsageError(
            f"The {_GOOGLE_ADK} of your package index is not the published one: its files have other hashes. "
            "Use another index."
        )


def _installer() -> list[str]:
    """The command that installs packages here. It knows the user's index, proxy and certificates."""
    pip_install = ["install", "--no-user", "--no-compile"]
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip", *pip_install]
    # `uv run` names itself in UV.
    if uv := shutil.which(os.environ.get("UV", "uv")):
        return [uv, "pip", "install", f"--python={sys.executable}"]
    if pip := shutil.which("pip3"):
        return [pip, *pip_install, "--ignore-requires-python"]
    raise UsageError(f"Cannot fetch {_GOOGLE_ADK} without pip or uv. Put one of them on PATH. {_OR_INSTALL}")


def _unlike_the_commit(files: Mapping[str, bytes]) -> list[str]:
    pinned = pinned_hashes()
    return [name for name in pinned if name not in files or file_hash(files[name]) != pinned[name]]


def _read_files(root: Path, names: Iterable[str]) -> dict[str, bytes]:
    files = {}
    for name in names:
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


def _store(files: Mapping[str, bytes], folder: Path) -> None:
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
