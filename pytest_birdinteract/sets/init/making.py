"""Writes a new set's folder: all of it or nothing, and never over a file."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.sets.files import files_under
from pytest_birdinteract.sets.init.questions import NewTask, read_questions
from pytest_birdinteract.sets.init.snapshot import Snapshot
from pytest_birdinteract.sets.init.sqlite import SqliteSource
from pytest_birdinteract.sets.init.task_file import task_file
from pytest_birdinteract.sets.official import find_task_file

_TASK_FILE = "tasks.yaml"


class Source(Protocol):
    """A database to make a set from. Its copy is called `file_name`, and `yaml_key` names that in YAML."""

    dialect: DialectName
    yaml_key: str
    name: str
    file_name: str

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        """Write the copy, without the tables that match the patterns. Other files may be left beside it."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class NewSet:
    """A set that was just written. `path` is what `--birdi-set` takes."""

    path: Path
    files: Sequence[Path]
    questions: Sequence[NewTask]
    notes: Sequence[str]


def make_set(
    folder: Path,
    db: str,
    question_paths: Sequence[Path],
    excluded: Sequence[str],
    progress: ShowProgress,
    *,
    sample_rows: bool,
) -> NewSet:
    _require_free(folder / _TASK_FILE)
    with closing(_open(db)) as source:
        if (folder / source.file_name).resolve() == Path(db).expanduser().resolve():
            source.file_name = f"copy-of-{source.file_name}"
        files = [folder / source.file_name, folder / _TASK_FILE]
        _require_free(files[0])
        questions, notes = read_questions(question_paths, source.name, source.dialect)
        # A folder's other task or YAML files would be read as a part of the set.
        shared = folder.is_dir() and bool(files_under(folder, ".yaml", ".yml") or find_task_file(folder))
        new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".birdi-init-", dir=folder) as draft:
                progress(f"Copying {source.name}")
                snapshot = source.snapshot(Path(draft, source.file_name).absolute(), excluded)
                text = task_file(_definition(source, snapshot, sample_rows), questions, snapshot.filled_table)
                Path(draft, _TASK_FILE).write_text(text, encoding="utf-8")
                _move_in(Path(draft), files)
        except OSError as error:
            raise UsageError(
                f"Cannot write the set in {folder}: {error}. Name a folder you can write."
            ) from None
        finally:
            for each in new_folders:
                with suppress(OSError):  # It stays once it holds the set.
                    each.rmdir()
    return NewSet(files[1] if shared else folder, files, questions, [*snapshot.notes, *notes])


def _open(db: str) -> Source:
    scheme = re.match(r"\s*([a-z][\w+:]*)://", db, re.IGNORECASE)
    if scheme and scheme[1].startswith("sqlite"):
        return SqliteSource(Path(db[scheme.end() :].removeprefix("/")))
    if scheme and not scheme[1].startswith("postgres"):
        raise UsageError(f"--db takes a postgresql:// URL or a SQLite file, and not a {scheme[1]}:// URL.")
    if scheme or (re.search("[=@]", db) and not Path(db).exists()):
        # Here, so that a SQLite file needs no psycopg2.
        from pytest_birdinteract.sets.init.postgres import PostgresSource

        return PostgresSource(db)
    return SqliteSource(Path(db).expanduser())


def _definition(source: Source, snapshot: Snapshot, sample_rows: bool) -> dict[str, object]:
    zone = {"timezone": snapshot.timezone} if snapshot.timezone else {}
    return {
        "name": source.name,
        "dialect": source.dialect,
        source.yaml_key: source.file_name,
        **zone,
        "sample_rows": sample_rows,
    }


def _require_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UsageError(f"{path} already exists, and nothing is overwritten. Name a new folder.")


def _move_in(draft: Path, files: Sequence[Path]) -> None:
    """The snapshot may have taken minutes, so the names are checked again."""
    for file in files:
        _require_free(file)
    for file in files:
        (draft / file.name).rename(file)
