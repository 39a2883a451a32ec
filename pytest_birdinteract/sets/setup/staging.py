"""Copies a set-up's inputs into the store, beside whatever is in use there."""

import hashlib
import os
import shutil
import stat
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from filelock import FileLock, Timeout

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import write_atomically
from pytest_birdinteract.sets.files import MEGABYTE, entries, files_under, is_clutter, read_text
from pytest_birdinteract.sets.problems import BadInput, Place, Problems, quoted, refusal
from pytest_birdinteract.sets.set_up import read_set_up, store_folder

_KINDS = ("data", "gold", "dumps", "draft")

_GIGABYTE = 1024 * MEGABYTE
_MAX_BYTES = 20 * _GIGABYTE
_MAX_ENTRIES = 20_000
# SQL text packs about tenfold. Small files are exempt, because they can do no harm.
_MAX_RATIO = 200
_HARMLESS_BYTES = 64 * MEGABYTE


class Staging:
    """The copies that a set-up makes in a set's folder, before they are put in use.

    Each copy is named for its content, so a repeated set-up leaves alone the files that a run is using.
    """

    def __init__(self, folder: Path) -> None:
        self.download_cache = folder / "download"
        self.problems = Problems()
        self._folder = folder
        self._draft = folder / "draft-files"
        self._origins: dict[Path, Path] = {}

    def add_files(self, kind: str, root: Path, files: Iterable[Path]) -> str:
        with self._drafting():
            for path in files:
                copy = self._draft / path.relative_to(root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        return self._keep(kind, root)

    def add_dumps(self, source: Path) -> str:
        if source.is_dir():
            # The folder's own name counts when it is one database's.
            root = source.parent if source.name.lower().endswith("_template") else source
            return self.add_files("dumps", root, files_under(source, ".sql"))
        if not source.exists():
            raise refusal(Place(source), "there is no such zip file or folder. Check the path.")
        with self._drafting():
            unpack_sql(source, self._draft)
        return self._keep("dumps", source)

    def add_gold(self, source: Path) -> str:
        text = read_text(source, problems=self.problems)
        path = self._folder / f"gold-{hashlib.sha256(text.encode()).hexdigest()[:16]}.jsonl"
        write_atomically(path, text, private=True)
        self._origins[path] = source
        return path.name

    def with_own_paths(self, message: str) -> str:
        """The message with the user's paths in place of the copies', which are about to go."""
        for copy, origin in self._origins.items():
            message = message.replace(str(copy), str(origin))
        return message

    @contextmanager
    def _drafting(self) -> Iterator[None]:
        _remove(self._draft)
        self._draft.mkdir(mode=0o700)
        yield
        for path in self._draft.rglob("*"):
            # A task file may have its gold merged in.
            path.chmod(0o700 if path.is_dir() else 0o600)

    def _keep(self, kind: str, origin: Path) -> str:
        digest = _digest(self._draft)
        path = self._folder / f"{kind}-{digest}"
        if not path.is_dir() or _digest(path) != digest:
            _remove(path)
            self._draft.rename(path)
        self._origins[path] = origin
        return path.name


@contextmanager
def staging_for(name: str, progress: Callable[[str], None]) -> Iterator[Staging]:
    """Lock a set's folder for a set-up. Afterwards, remove the copies that its record does not name."""
    folder = store_folder(name)
    staging = Staging(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        with _locked(folder, progress):
            read_set_up(name)  # Raises if the record is unreadable, before anything can be removed.
            try:
                yield staging
                _remove(staging.download_cache)
            finally:
                _remove_unused(name)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise UsageError(
            f"Cannot set up {name} in {folder}: {where}{error.strerror or error}. "
            "Check the permissions and the free space, or point BIRDI_HOME at another folder."
        ) from None
    except UsageError as error:
        raise UsageError(staging.with_own_paths(str(error))) from None


@contextmanager
def _locked(folder: Path, progress: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(folder / ".lock", mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress("Waiting for another set-up of this set to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _remove_unused(name: str) -> None:
    set_up = read_set_up(name)
    used = (set_up.data, set_up.gold, set_up.dumps) if set_up else ()
    for path in entries(store_folder(name)):
        if path.name.partition("-")[0] in _KINDS and path.name not in used:
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as stream:
            digest.update(
                os.fsencode(path.relative_to(folder)) + hashlib.file_digest(stream, "sha256").digest()
            )
    return digest.hexdigest()[:16]


def unpack_sql(archive: Path, target: Path) -> None:
    """Unpack a zip's SQL files. Nothing is written unless every entry is safe."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for parts, entry in _sql_entries(opened, archive).items():
                # The detour through bytes keeps accents under a locale that cannot spell them.
                path = target.joinpath(*(os.fsdecode(part.encode()) for part in parts))
                path.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at an entry's stated size, so the sizes that were checked hold.
                with opened.open(entry) as packed, path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (OSError, BadInput):
        raise
    except RuntimeError:
        message = "this zip is encrypted or packed in an unknown way. Unpack it, and pass the folder."
        raise refusal(Place(archive), message) from None
    except Exception as error:  # Each way of packing has errors of its own.
        message = f"this is not a whole zip file ({error}). Download it again, in a browser."
        raise refusal(Place(archive), message) from None


def _sql_entries(opened: zipfile.ZipFile, archive: Path) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    entries = opened.infolist()
    size = sum(entry.file_size for entry in entries)
    allowed = min(_MAX_BYTES, max(_HARMLESS_BYTES, archive.stat().st_size * _MAX_RATIO))
    if len(entries) > _MAX_ENTRIES or size > allowed:
        raise refusal(
            Place(archive),
            f"it unpacks to {size // MEGABYTE:,} MB in {len(entries):,} entries. The limits are "
            f"{_MAX_BYTES // _GIGABYTE} GB, {_MAX_RATIO} times its own size, and {_MAX_ENTRIES:,} entries. "
            "If you trust it, unpack it and pass the folder.",
        )
    wanted: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for entry in entries:
        # Windows' rules see both kinds of slash, and drive letters.
        path = PureWindowsPath(entry.filename)
        if path.anchor or ".." in path.parts or stat.S_ISLNK(entry.external_attr >> 16):
            message = f"the entry {quoted(entry.filename)} escapes its folder, or is a link. Use another zip."
            raise refusal(Place(archive), message)
        if entry.is_dir() or path.suffix.lower() != ".sql" or any(map(is_clutter, path.parts)):
            continue
        if wanted.setdefault(path.parts, entry) is not entry:
            raise refusal(Place(archive), f"it holds {quoted(entry.filename)} twice. Use another zip.")
    return wanted
