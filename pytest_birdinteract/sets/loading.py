"""From a set's name or path to a `TaskSet`."""

from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.collector import collector_paused
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.fingerprints import data_fingerprint
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.core.releases import RELEASES, TASK_RELEASES, OfficialName, other_size, release_with
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.sets.draft import Draft, merge_gold
from pytest_birdinteract.sets.files import entries, files_under
from pytest_birdinteract.sets.official import (
    LIVESQLBENCH_STEMS,
    TASK_FILE_STEMS,
    find_task_file,
    read_official,
    skipped_tests,
)
from pytest_birdinteract.sets.problems import Place, Problems, refusal
from pytest_birdinteract.sets.set_up import SetUp, require_set_up, store_folder

_BUNDLED = ("demo", "demo-pg")
_GUARD_SETS = ("guard", "demo-guard")
_YAML_SUFFIXES = (".yaml", ".yml")


def bundled_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent / "tasks"


def load_task_set(name_or_path: str, gold: Path | None = None) -> TaskSet:
    """Raises `UsageError` for files that cannot be read. Missing gold or databases are no error here."""
    problems = Problems()
    task_set, _ = read_task_set(name_or_path, gold, problems)
    problems.raise_any()
    return task_set


def load_set_up(name: OfficialName, set_up: SetUp) -> TaskSet:
    """The set that `set_up` describes. It need not have been stored yet."""
    problems = Problems()
    task_set, _ = _read_set_up(name, set_up, None, problems)
    problems.raise_any()
    return task_set


# The collector's passes would take 40% of the time for 6,000 tasks.
@collector_paused()
def read_task_set(name_or_path: str, gold: Path | None, problems: Problems) -> tuple[TaskSet, Draft]:
    """As much of the set as can be read. It is fit to run only if `problems` has no errors."""
    for name in TASK_RELEASES:
        if name == name_or_path:
            return _read_set_up(name, require_set_up(name), gold, problems)
    path = _locate(name_or_path)
    draft = _read_path(path, problems)
    official = None if draft.written_in_yaml or draft.single_turn else release_with(draft.databases)
    if official and RELEASES[official].dialect != draft.dialect:
        official = None
    named_by_folder = path.is_dir() or path.stem.lower() in (*TASK_FILE_STEMS, *LIVESQLBENCH_STEMS, "tasks")
    set_name = plain_name(draft.path.resolve().name if named_by_folder else path.stem, "tasks")
    return _finish(draft, set_name, official, gold, problems), draft


def _read_set_up(
    name: OfficialName, set_up: SetUp, gold: Path | None, problems: Problems
) -> tuple[TaskSet, Draft]:
    folder = store_folder(name)
    if not (task_file := find_task_file(folder / set_up.data)):
        raise UsageError(f"The stored tasks are gone. Delete {folder}, and run `birdi setup {name}` again.")
    dumps = folder / set_up.dumps if set_up.dumps else None
    draft = read_official(task_file, problems, dumps=dumps, dialect=RELEASES[name].dialect)
    gold = gold or (folder / set_up.gold if set_up.gold else None)
    return replace(_finish(draft, name, name, gold, problems), db_url=set_up.db_url), draft


def path_for_set(path: Path) -> str:
    """How to give a path as a set, so that it is not taken for the name of a built-in one."""
    return f"./{path}" if str(path) in (*TASK_RELEASES, *_BUNDLED, *_GUARD_SETS) else str(path)


def _locate(name_or_path: str) -> Path:
    if name_or_path in _BUNDLED:
        return bundled_folder() / name_or_path
    if name_or_path in _GUARD_SETS:
        raise UsageError(f"{name_or_path} holds questions for a simulator, not tasks. Name a task set.")
    try:
        path = Path(name_or_path).expanduser().absolute()
        if name_or_path and path.exists():
            return path
    except (OSError, RuntimeError) as error:
        raise UsageError(hide_passwords(f"Cannot read the set {name_or_path}: {error}.")) from None
    names = [*TASK_RELEASES, *_BUNDLED, *_GUARD_SETS]
    raise UsageError(
        f"Unknown set {hide_passwords(name_or_path)!r}: no such name, folder or file."
        f"{suggestion(name_or_path, names)} "
        f"Give one of {some_of(names)}, or the path of a folder or task file."
    )


def _read_path(path: Path, problems: Problems) -> Draft:
    if not path.is_dir():
        if path.suffix.lower() not in _YAML_SUFFIXES:
            return read_official(path, problems)
        files, folder = [path], path.parent
    elif task_file := find_task_file(path):
        return read_official(task_file, problems)
    elif not (files := files_under(folder := path, *_YAML_SUFFIXES)):
        others = [entry.name for entry in entries(path) if entry.suffix.lower() == ".jsonl"]
        raise refusal(
            Place(path),
            f"holds no {TASK_FILE_STEMS[0]}.jsonl, {TASK_FILE_STEMS[1]}.jsonl or YAML file. "
            f"Name the set's own folder, or the task file itself{f' ({some_of(others)})' if others else ''}.",
        )
    # The official layout has no use for yaml and jsonschema, which are slow to import.
    from pytest_birdinteract.sets.own.layout import read_own

    return read_own(files, folder, problems)


def _finish(
    draft: Draft, name: str, official: OfficialName | None, gold: Path | None, problems: Problems
) -> TaskSet:
    if gold:
        merge_gold(draft, gold, problems)
    problems.warnings += skipped_tests(draft)
    if official and len(draft.tasks) != RELEASES[official].tasks:
        problems.warnings.append(other_size(RELEASES[official], len(draft.tasks)))
    return TaskSet(
        name=name,
        dialect=draft.dialect,
        tasks=tuple(draft.tasks),
        databases=draft.databases,
        path=draft.path,
        fingerprint=data_fingerprint(draft.dialect, draft.tasks, draft.databases, draft.clock),
        official=official,
        written_in_yaml=draft.written_in_yaml,
        warnings=tuple(problems.warnings),
        grading=draft.grading,
        single_turn=draft.single_turn,
        clock=draft.clock,
    )
