"""Puts a set together from a task file and the database folders beside it."""

from collections.abc import Mapping
from pathlib import Path

from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.folders import child
from pytest_birdinteract.datasets.official.documentation import documentation_gaps, with_documentation
from pytest_birdinteract.datasets.official.dumps import dump_folders, find_dumps
from pytest_birdinteract.datasets.official.tasks import read_tasks
from pytest_birdinteract.datasets.problems import Place, Problems, refusal
from pytest_birdinteract.datasets.releases import release_with
from pytest_birdinteract.values.task import Database, Dialect

_MINI_STEM = "mini_interact"
TASK_FILE_STEMS = ("bird_interact_data", _MINI_STEM)


def find_task_file(folder: Path) -> Path | None:
    found = [path for stem in TASK_FILE_STEMS if (path := child(folder, f"{stem}.jsonl", f"{stem}.json"))]
    if len(found) > 1:
        raise refusal(
            Place(folder), f"holds both {found[0].name} and {found[1].name}. Name one of the files."
        )
    return found[0] if found else None


def read_official(
    task_file: Path, problems: Problems, *, dumps: Path | None = None, dialect: Dialect | None = None
) -> Draft:
    """`dumps` is a folder to use in place of those beside the task file."""
    folder = task_file.parent
    draft = Draft(folder)
    read_tasks(task_file, draft, problems)
    names = sorted({task.database for task in draft.tasks})
    dump_files = find_dumps([dumps] if dumps else dump_folders(folder), names)
    draft.dialect = dialect or _dialect(task_file, names, dump_files)
    for name in names:
        home = child(folder, name) or folder / name
        if draft.dialect == "sqlite":
            # Official tools write to the plain file, so only the template is sure to be pristine.
            database = Database(name, "sqlite", file=child(home, f"{name}_template.sqlite", f"{name}.sqlite"))
        else:
            database = Database(name, "postgresql", dumps=dump_files.get(name, ()))
        draft.databases[name] = with_documentation(database, home, problems)
    problems.warnings += documentation_gaps(draft)
    return draft


def _dialect(task_file: Path, names: list[str], dump_files: Mapping[str, object]) -> Dialect:
    if task_file.stem.lower().startswith(_MINI_STEM):
        return "sqlite"
    if dump_files:
        return "postgresql"
    folder = task_file.parent
    if (
        any(folder.glob("*/*.sqlite"))
        or child(folder, f"{_MINI_STEM}.jsonl")
        or release_with(names) == "mini"
    ):
        return "sqlite"
    return "postgresql"
