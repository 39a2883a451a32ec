"""Puts a set together from YAML files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.own.databases import databases_in, read_database
from pytest_birdinteract.datasets.own.document import read_documents
from pytest_birdinteract.datasets.own.schema import Section, checked_values
from pytest_birdinteract.datasets.own.tasks import read_task
from pytest_birdinteract.datasets.problems import Ids, Place, Problems, plain_name, quoted
from pytest_birdinteract.support.phrases import some_of, suggestion
from pytest_birdinteract.values.task import Database


def read_own(files: Sequence[Path], folder: Path, problems: Problems) -> Draft:
    draft = Draft(folder, written_in_yaml=True)
    sections: list[Section] = []
    unreadable = Problems()
    for path in files:
        with unreadable.collecting():
            for document in read_documents(path, problems):
                sections.append(Section(checked_values(document, problems), document, problems))
    problems.errors += unreadable.errors
    defined = [_define(section, draft) for section in sections]
    if not draft.databases and len(loose := databases_in(folder)) == 1:
        draft.databases[loose[0].name] = loose[0]
    ids, counts = Ids(problems), Counter[str]()
    for section, own in zip(sections, defined, strict=True):
        if not (items := section.each("tasks")):
            continue
        # A file that cannot be read may be the one that defines the database.
        database = own or _referred_to(section, draft, quietly=bool(unreadable.errors))
        if database:
            _add_tasks(items, database, draft, ids, counts)
    if not draft.tasks and not problems.errors:
        problems.add(
            Place(files[0] if len(files) == 1 else folder), "there are no tasks. Add a `tasks` list."
        )
    draft.dialect = next((database.dialect for database in draft.databases.values()), "sqlite")
    return draft


def _define(section: Section, draft: Draft) -> Database | None:
    if not isinstance(section.values.get("database"), dict):
        return None
    definition = section.inner("database")
    database = read_database(definition)
    first = next(iter(draft.databases.values()), database)
    if draft.databases.setdefault(database.name, database) != database:
        where = draft.database_places[database.name]
        definition.complain(
            "name",
            f"{database.name!r} is already defined on line {where.line} of {where.path}. "
            f"Refer to it with `database: {database.name}`, or rename one.",
        )
    elif first.dialect != database.dialect:
        definition.complain(
            "dialect", f"a set has one dialect, and {first.name!r} is {first.dialect}. Split the set in two."
        )
    draft.database_places.setdefault(database.name, definition.place())
    return database


def _referred_to(section: Section, draft: Draft, *, quietly: bool) -> Database | None:
    name, known = section.text("database"), draft.databases
    if name in known:
        return known[name]
    if not name and len(known) == 1:
        return next(iter(known.values()))
    if quietly:
        return None
    if not known:
        message = "the set defines no database. Add one, such as `database: {file: shop.sqlite}`."
    elif name:
        hint = suggestion(name, known) or f" The set has {some_of(known)}."
        message = f"there is no database {quoted(name)}.{hint}"
    else:
        message = f"is required, because the set has several databases. Name one of {some_of(known)}."
    section.complain("database", message)
    return None


def _add_tasks(
    items: list[Section], database: Database, draft: Draft, ids: Ids, counts: Counter[str]
) -> None:
    for item in items:
        counts[database.name] += 1
        task_id = item.text("id") or f"{plain_name(database.name, 'task')}_{counts[database.name]}"
        if not ids.claim(task_id, item.place("id")):
            # It will never run, and under another id its other problems can still be found.
            task_id = str(item.place())
        draft.tasks.append(read_task(item, task_id, database, draft))
