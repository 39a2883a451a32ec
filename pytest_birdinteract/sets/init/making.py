"""Writes a new set's folder: all of it or nothing, and never over a file."""

import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.sources import open_source
from pytest_birdinteract.sets.files import files_under
from pytest_birdinteract.sets.init.questions import NewTask, read_questions
from pytest_birdinteract.sets.init.task_file import task_file
from pytest_birdinteract.sets.official import find_task_file

_TASK_FILE = "tasks.yaml"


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
    with closing(open_source(db)) as source:
        copy_name = source.file_name
        if copy_name and (folder / copy_name).resolve() == Path(db).expanduser().resolve():
            copy_name = f"copy-of-{copy_name}"
        files = [folder / name for name in (copy_name, _TASK_FILE) if name]
        _require_free(files[0])
        questions, notes = read_questions(question_paths, source.name, source.dialect)
        # A folder's other task or YAML files would be read as a part of the set.
        shared = folder.is_dir() and bool(files_under(folder, ".yaml", ".yml") or find_task_file(folder))
        new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".birdi-init-", dir=folder) as draft:
                progress(f"{'Copying' if copy_name else 'Reading'} {source.name}")
                snapshot = source.snapshot(Path(draft, copy_name or source.name).absolute(), excluded)
                keys = {"name": source.name, "dialect": source.dialect, **snapshot.keys}
                text = task_file(keys | {"sample_rows": sample_rows}, questions, snapshot.filled_table)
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
    return NewSet(files[-1] if shared else folder, files, questions, [*snapshot.notes, *notes])


def _require_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UsageError(f"{path} already exists, and nothing is overwritten. Name a new folder.")


def _move_in(draft: Path, files: Sequence[Path]) -> None:
    """The snapshot may have taken minutes, so the names are checked again."""
    for file in files:
        _require_free(file)
    for file in files:
        (draft / file.name).rename(file)
