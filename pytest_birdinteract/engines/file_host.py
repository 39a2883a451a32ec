"""What the engines share whose databases are files: hosting them, and copying one that is in use."""

import errno
import hashlib
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import LFS_FAULT, hash_dumps
from pytest_birdinteract.engines.host_request import HostRequest, emptiness
from pytest_birdinteract.engines.interface import HostedTable
from pytest_birdinteract.engines.scratch import Scratch

_HEADER_BYTES = 100
_TRIES = 5


class Unusable(Exception):
    """The error for one database that cannot be used."""


class FileHost(ABC):
    """A `Host` of checked, self-contained files that nobody writes to. Its methods may raise `errors`."""

    title: str
    suffix: str
    errors: tuple[type[Exception], ...]
    facts: dict[str, str]

    def __init__(self, request: HostRequest) -> None:
        self.hashes: dict[str, str] = {}
        self.warnings = (
            [f"--birdi-db is ignored: this set runs on {self.title}."] if request.settings.db else []
        )
        self._cleanup = ExitStack()
        try:
            self.access = request.access(files=self._prepare_all(request))
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def settled(self, database: Database, source: Path, copy_name: str) -> Path:
        """The file itself or, if it cannot be read as it is, a copy of that name in `scratch`."""

    @abstractmethod
    def build(self, database: Database, target: Path) -> None:
        """Load its dumps."""

    @abstractmethod
    def tables(self, database: Database, file: Path) -> list[HostedTable]: ...

    @abstractmethod
    def reason(self, error: Exception) -> str: ...

    def is_write_fault(self, error: Exception) -> bool:
        """Whether our own temporary file is to blame, and not the user's data."""
        return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

    def ensure_alive(self) -> None:
        """There is no server that could die."""
        return

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def scratch(self) -> Path:
        return self._cleanup.enter_context(closing(Scratch())).path

    def _prepare_all(self, request: HostRequest) -> dict[str, Path]:
        files, faults = {}, {}
        for number, database in enumerate(request.databases):
            try:
                files[database.name] = self._prepare(database, f"{number}{self.suffix}")
            except Unusable as fault:
                faults[database.name] = str(fault)
            except self.errors as error:
                if self.is_write_fault(error):
                    raise UsageError(
                        f"Cannot write a copy of {database.name} in {self.scratch.parent}: {error}. "
                        "Free some space there, or set TMPDIR to another folder."
                    ) from None
                faults[database.name] = f"{database.file or 'its file'} cannot be read: {self.reason(error)}"
        request.refuse(faults, f"Put a complete {self.title} file for each in {request.task_set.path}.")
        return files

    def _prepare(self, database: Database, copy_name: str) -> Path:
        if database.file and database.file.exists():
            file = self.settled(database, database.file.resolve(), copy_name)
            with file.open("rb") as stream:
                self.hashes[database.name] = hashlib.file_digest(stream, "sha256").hexdigest()
        elif database.dumps:
            file = self.scratch / copy_name
            self.build(database, file)
            self.hashes[database.name] = hash_dumps(database)
        else:
            raise Unusable(f"{database.file or f'{database.name}/{database.name}{self.suffix}'} is missing")
        tables = self.tables(database, file)
        if fault := emptiness(len(tables), not all(table.empty for table in tables)):
            raise Unusable(f"{database.file or 'what its dumps load'} {fault}")
        return file


def checked_header(source: Path) -> bytes:
    with source.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    if header.startswith(LFS_POINTER):
        raise Unusable(f"{source} {LFS_FAULT}")
    if not header:
        raise Unusable(f"{source} is empty: 0 bytes")
    return header


def copy_with_journals(source: Path, copy: Path, endings: Sequence[str]) -> None:
    """Copy the files with these `endings` of the source's name, as they all were at one moment."""

    def take(present: Sequence[str]) -> None:
        for ending in endings:
            Path(f"{copy}{ending}").unlink(missing_ok=True)
        for ending in present:
            shutil.copyfile(f"{source}{ending}", f"{copy}{ending}")

    if not while_unchanged(source, endings, take):
        raise UsageError(f"{source} keeps changing while it is copied. Stop what writes to it.")


def while_unchanged(
    file: Path,
    endings: Sequence[str],
    copy: Callable[[Sequence[str]], object],
    torn: tuple[type[Exception], ...] = (FileNotFoundError,),
) -> bool:
    """Copy a file and its journals with no lock, until no write has torn the copy. False if one always did.

    `copy` gets those `endings` of the file's name that exist. It may raise `torn` after a write.
    """

    def versions() -> dict[str, tuple[int, int]]:
        found = {}
        for ending in endings:
            with suppress(FileNotFoundError):
                status = Path(f"{file}{ending}").stat()
                found[ending] = status.st_mtime_ns, status.st_size
        return found

    for _ in range(_TRIES):
        before = versions()
        try:
            copy(list(before))
        except torn:
            if versions() == before:
                raise
        if versions() == before:
            return True
    return False
