"""Puts a set together from YAML files, and reads its tasks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.labels import GROUPS, labels_of
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.core.task import Ambiguity, Database, Task
from pytest_birdinteract.engines.registry import default_engine
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.own.databases import databases_in, read_database
from pytest_birdinteract.sets.own.document import read_documents
from pytest_birdinteract.sets.own.phases import read_phase
from pytest_birdinteract.sets.own.schema import Section, checked_values
from pytest_birdinteract.sets.problems import Ids, Place, Problems, quoted

_TAG = re.compile(r"[^\W_][\w.+-]*")
# The words of a -m expression, and the markers that would change how pytest runs the task.
_RESERVED_TAGS = (
    "and",
    "or",
    "not",
    "skip",
    "skipif",
    "xfail",
    "parametrize",
    "usefixtures",
    "filterwarnings",
    "timeout",
)


def read_own(files: Sequence[Path], folder: Path, problems: Problems) -> Draft:
    draft = Draft(folder, written_in_yaml=True)
    sections: list[Section] = []
    unreadable = Problems()
    for path in files:
        with unreadable.collecting():
            for document in read_documents(path, problems):
                sections.append(Section(checked_values(document, problems), document, problems))
    problems.errors += unreadable.errors
    if naming := _naming("grading", sections):
        draft.grading = naming.values["grading"]
    if naming := _naming("clock", sections):
        draft.clock = _clock(naming)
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
    draft.dialect = next(
        (database.dialect for database in draft.databases.values()), default_engine("file").name
    )
    return draft


def _naming(key: str, sections: Sequence[Section]) -> Section | None:
    """The first section with a key that holds for the whole set. Any other that has it must agree."""
    naming = [section for section in sections if key in section.values]
    for section in naming:
        if section.text(key) != (first := naming[0].text(key)):
            where = naming[0].place(key)
            section.complain(key, f"a set has one {key}, and line {where.line} of {where.path} says {first}.")
    return naming[0] if naming else None


def _clock(section: Section) -> date | None:
    try:
        return date.fromisoformat(section.text("clock"))
    except ValueError:
        section.complain("clock", "must be a date, written YYYY-MM-DD, such as 2025-02-19.")
        return None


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
    elif first.engine != database.engine:
        definition.complain(
            "name", f"a set has one engine, and {first.name!r} has another. Split the set in two."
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
            # The set will be refused. A stand-in id lets the task's other problems be reported too.
            task_id = str(item.place())
        draft.tasks.append(_read_task(item, task_id, database, draft))


def _read_task(section: Section, task_id: str, database: Database, draft: Draft) -> Task:
    has_one = isinstance(section.values.get("follow_up"), dict)
    sections = [section, *([section.inner("follow_up")] if has_one else section.each("follow_up"))]
    draft.places[task_id, "preprocess_sql"] = section.place("preprocess_sql")
    clean_up_key = "clean_up_sqls" if "clean_up_sqls" in section.values else "clean_up_sql"
    draft.places[task_id, "clean_up_sql"] = section.place(clean_up_key)
    phases = tuple(
        replace(read_phase(part, draft, (task_id, index)), ambiguities=_ambiguities(part, database))
        for index, part in enumerate(sections)
    )
    return Task(
        instance_id=task_id,
        database=database.name,
        phases=phases,
        clear_request=section.text("clear_request") or None,
        labels=labels_of(phases[0].ambiguities),
        preprocess_sql=section.texts("preprocess_sql"),
        clean_up_sql=_clean_up(section),
        difficulty=section.text("difficulty") or None,
        tags=_tags(section),
        written_in_yaml=True,
    )


def _tags(section: Section) -> tuple[str, ...]:
    tags = tuple(dict.fromkeys(tag.strip() for tag in section.texts("tags")))
    for tag in tags:
        if tag in _RESERVED_TAGS:
            section.complain("tags", f"{quoted(tag)} means something else to pytest. Choose another word.")
        elif not _TAG.fullmatch(tag):
            section.complain(
                "tags",
                f"-m cannot select {quoted(tag)}. Use letters and digits, joined by _ - . or +, and write "
                "several tags as [one, two].",
            )
    return tags


def _clean_up(section: Section) -> tuple[str, ...]:
    if section.texts("clean_up_sql") and section.texts("clean_up_sqls"):
        section.complain("clean_up_sqls", "means the same as clean_up_sql. Keep one.")
    return section.texts("clean_up_sql") or section.texts("clean_up_sqls")


def _ambiguities(section: Section, database: Database) -> tuple[Ambiguity, ...]:
    written = (_ambiguity(item, database, n) for n, item in enumerate(section.each("ambiguities")))
    return tuple(sorted(written, key=lambda ambiguity: GROUPS.index(ambiguity.group)))


def _ambiguity(section: Section, database: Database, position: int) -> Ambiguity:
    hides = section.text("hides")
    ids = {entry.knowledge: entry.id for entry in database.knowledge} if hides else {}
    if hides and hides not in ids:
        hint = suggestion(hides, ids) or " Add it to the database's `knowledge`."
        section.complain("hides", f"there is no knowledge entry {quoted(hides)}.{hint}")
    is_critical = section.values.get("critical", True)
    if hides and not is_critical:
        section.complain("critical", "an ambiguity that hides knowledge is always critical. Remove this key.")
    return Ambiguity(
        term=section.text("term"),
        group="knowledge" if hides else "critical" if is_critical else "non_critical",
        type=section.text("type") or ("knowledge_ambiguity" if hides else "intent_ambiguity"),
        sql_snippet=section.text("sql"),
        answer=section.text("answer") or None,
        deleted_knowledge=ids.get(hides),
        aliases=tuple(alias.strip() for alias in section.texts("aliases")),
        must_ask=bool(section.values.get("must_ask")),
        position=position,
    )
