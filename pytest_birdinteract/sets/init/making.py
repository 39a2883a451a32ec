"""Writes a new set's folder: all of it or nothing, and never over a file."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.snapshot import NoSuchTable, Source
from pytest_birdinteract.engines.sources import open_source
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.files import files_under
from pytest_birdinteract.sets.init import exclusions
from pytest_birdinteract.sets.init.comparing import check_new_copy
from pytest_birdinteract.sets.init.drafts import draft_in
from pytest_birdinteract.sets.init.folders import column_meanings, database_files, dialect_of
from pytest_birdinteract.sets.init.questions import NewTask, read_questions
from pytest_birdinteract.sets.init.reading import Reading
from pytest_birdinteract.sets.init.task_file import task_file
from pytest_birdinteract.sets.official import find_task_file

_TASK_FILE = "tasks.yaml"


@dataclass(frozen=True)
class InitOptions:
    """What `birdi init` was asked to make."""

    folder: Path
    db: str
    question_paths: Sequence[Path] = ()
    excluded: Sequence[str] = ()
    sample_rows: bool = True
    encoding: str | None = None
    live: bool = False
    settings: Settings = field(default=Settings(""))
    """Those with which a copy is hosted while it is compared."""

    @property
    def db_path(self) -> Path:
        return Path(self.db).expanduser()

    @property
    def has_many_databases(self) -> bool:
        # A URL can be too long a name for Path.is_dir.
        return bool(self.db) and not self.live and os.path.isdir(self.db_path)  # noqa: PTH112


@dataclass(frozen=True)
class NewSet:
    """A set that was just written. `path` is what `--birdi-set` takes. `questions` are by task file.

    `findings` say where a copy differs from its source.
    """

    path: Path
    files: Sequence[Path]
    questions: Mapping[Path, Sequence[NewTask]]
    notes: Sequence[str]
    sample_rows: bool
    findings: Sequence[Finding]


def make_set(options: InitOptions, progress: ShowProgress) -> NewSet:
    _require_free(options.folder / _TASK_FILE)
    reading = Reading(options.encoding)
    made = (_from_folder if options.has_many_databases else _from_one_database)(options, reading, progress)
    return replace(made, notes=[*made.notes, *reading.notes()])


def _from_one_database(options: InitOptions, reading: Reading, progress: ShowProgress) -> NewSet:
    folder = options.folder
    with closing(open_source(options.db, live=options.live)) as source:
        copy_name = source.file_name
        options = replace(options, sample_rows=options.sample_rows and bool(copy_name))
        if copy_name and (folder / copy_name).resolve() == options.db_path.resolve():
            copy_name = f"copy-of-{copy_name}"
        files = [folder / name for name in (copy_name, _TASK_FILE) if name]
        _require_free(files[0])
        by_database = read_questions(options.question_paths, {source.name: source.dialect}, reading)
        questions = by_database.get(source.name, [])
        shared = _holds_other_tasks(folder)
        with draft_in(folder) as draft:
            progress(f"{'Copying' if copy_name else 'Reading'} {source.name}")
            target = draft / (copy_name or source.name)
            notes, findings = _write_database(source, target, questions, options, reading, progress)
            _move_in(draft, files)
    path = files[-1] if shared else folder
    return NewSet(path, files, {files[-1]: questions}, notes, options.sample_rows, findings)


def _from_folder(options: InitOptions, reading: Reading, progress: ShowProgress) -> NewSet:
    """Each database gets a folder of its own. One that cannot be copied is left out, with its questions."""
    if _holds_other_tasks(options.folder):
        raise UsageError(f"{options.folder} already holds task or YAML files. Name a new folder.")
    paths = database_files(options.db_path)
    dialects = {name: dialect_of(path) for name, path in paths.items()}
    questions = read_questions(options.question_paths, dialects, reading)
    names = list(questions or paths)
    for name in names:
        _require_free(options.folder / name)
    written: list[Path] = []
    notes, findings, unused = [], [], options.excluded
    with draft_in(options.folder) as draft:
        for number, name in enumerate(names, 1):
            progress(f"Copying {name} ({number} of {len(names)})")
            own = questions.get(name, [])
            its_options = replace(options, db=str(paths[name]))
            try:
                said, found, used = _write_one_of_many(draft / name, own, its_options, reading, progress)
            except UsageError as error:
                if not (written or number < len(names)):
                    raise
                reason = str(error).splitlines()[0]
                notes.append(f"Left out {name} and its {counted(len(own), 'question')}: {reason}")
            else:
                notes += [f"{name}: {note}" for note in said]
                findings += found
                written.append(options.folder / name)
                unused = [pattern for pattern in unused if pattern not in used]
        if unused:
            raise UsageError(f"--exclude-table {unused[0]}: none of the copied databases has such a table.")
        _move_in(draft, written)
    by_file = {folder / _TASK_FILE: questions.get(folder.name, []) for folder in written}
    return NewSet(options.folder, written, by_file, notes, options.sample_rows, findings)


def _write_one_of_many(
    folder: Path, questions: Sequence[NewTask], options: InitOptions, reading: Reading, progress: ShowProgress
) -> tuple[list[str], list[Finding], Sequence[str]]:
    """Also returns those patterns of excluded tables that this database has a match for."""
    folder.mkdir(exist_ok=True)
    try:
        with closing(open_source(options.db)) as source:
            target = folder / (source.file_name or source.name)
            return *_write_database(source, target, questions, options, reading, progress), options.excluded
    except NoSuchTable as error:
        others = [pattern for pattern in options.excluded if pattern != error.pattern]
    return _write_one_of_many(folder, questions, replace(options, excluded=others), reading, progress)


def _write_database(
    source: Source,
    target: Path,
    questions: Sequence[NewTask],
    options: InitOptions,
    reading: Reading,
    progress: ShowProgress,
) -> tuple[list[str], list[Finding]]:
    """Write the copy, and the task file beside it. Returns notes on the copy, and its differences."""
    snapshot = source.snapshot(target, options.excluded)
    keys = {
        "name": source.name,
        "dialect": source.dialect,
        **snapshot.keys,
        **({exclusions.KEY: list(options.excluded)} if source.file_name else {}),
        "sample_rows": options.sample_rows,
    }
    if meanings := column_meanings(options.db_path, options.excluded, reading):
        keys["columns"] = meanings
    file, findings = target.with_name(_TASK_FILE), []
    if source.file_name:
        file.write_text(task_file(keys, (), snapshot.filled_table), encoding="utf-8")
        tasks = [question.as_task(source.name) for question in questions]
        findings = check_new_copy(source, snapshot, file, tasks, options.settings, progress)
    file.write_text(task_file(keys, questions, snapshot.filled_table), encoding="utf-8")
    return list(snapshot.notes), findings


def _holds_other_tasks(folder: Path) -> bool:
    """A folder's other task or YAML files would be read as a part of the set."""
    return folder.is_dir() and bool(files_under(folder, ".yaml", ".yml") or find_task_file(folder))


def _require_free(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UsageError(
            f"{path} already exists, and nothing is overwritten. "
            "Name a new folder, or pass --refresh to renew a set's copy."
        )


def _move_in(draft: Path, files: Sequence[Path]) -> None:
    """The snapshot may have taken minutes, so the names are checked again."""
    for file in files:
        _require_free(file)
    for file in files:
        (draft / file.name).rename(file)
