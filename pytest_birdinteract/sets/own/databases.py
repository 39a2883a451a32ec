"""Reads the definition of a YAML set's database."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.core.task import Database, Knowledge
from pytest_birdinteract.sets.files import entries, files_under, read_text
from pytest_birdinteract.sets.own.schema import Section
from pytest_birdinteract.sets.problems import check_database_name, plain_name, quoted

_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")


def read_database(section: Section) -> Database:
    file = section.existing("file", section.text("file")) if section.text("file") else None
    dumps = _dumps(section)
    sources = [section.text("file"), *section.texts("sql")]
    name = section.text("name") or plain_name(section.path_to(sources[0] or sources[-1]).stem, "main")
    dialect = _dialect(section)
    if not any(sources) and not section.texts("load") and (loose := _only_fitting_file(section)):
        name, dialect, file, dumps = loose.name, loose.dialect, loose.file, loose.dumps
    check_database_name(name, section.place("name"), section.problems)
    return Database(
        name=name,
        dialect=dialect,
        schema=_schema_text(section),
        column_meanings=_meanings(name, section.values.get("columns", {})),
        knowledge=_knowledge(section),
        file=file,
        dumps=dumps,
        loaders=(loaders := _loaders(section, dialect)),
        folder=section.document.path.parent if loaders else None,
        timezone=_time_zone(section, dialect),
        sample_rows=section.values.get("sample_rows", True),
    )


def databases_in(folder: Path) -> list[Database]:
    """What a folder's files could stand for, where the YAML names no file."""
    found = []
    for path in filter(Path.is_file, entries(folder)):
        name = plain_name(path.stem, "main")
        if path.suffix.lower() in _SQLITE_SUFFIXES:
            found.append(Database(name, "sqlite", file=path))
        elif path.suffix.lower() == ".sql":
            found.append(Database(name, "postgresql", dumps=(path,)))
    return found


def _only_fitting_file(section: Section) -> Database | None:
    """Adding `knowledge` or `columns` to a minimal set must not lose it its database."""
    name, dialect = section.text("name"), section.text("dialect")
    found = [
        replace(each, dialect="sqlite") if dialect == "sqlite" else each
        for each in databases_in(section.document.path.parent)
        if name in ("", each.name) and not (each.file and dialect == "postgresql")
    ]
    return found[0] if len(found) == 1 else None


def _dumps(section: Section) -> tuple[Path, ...]:
    dumps: list[Path] = []
    for name in section.texts("sql"):
        if path := section.existing("sql", name.strip(), or_folder=True):
            files = files_under(path, ".sql") if path.is_dir() else [path]
            if not files:
                section.complain("sql", f"the folder {path} holds no .sql file.")
            dumps += files
    return tuple(dict.fromkeys(dumps))


def _dialect(section: Section) -> DialectName:
    has_file = bool(section.text("file"))
    if has_file and section.texts("sql"):
        section.complain("sql", "a database comes from `file` or from `sql`. Keep one.")
    elif has_file and section.text("dialect") == "postgresql":
        section.complain("file", "is for SQLite files. Name a PostgreSQL dump with `sql`.")
    return "sqlite" if has_file or section.text("dialect") == "sqlite" else "postgresql"


def _loaders(section: Section, dialect: DialectName) -> tuple[str, ...]:
    """Each as MODULE:NAME. pytest-postgresql takes a dot for the colon too."""
    if section.texts("load") and dialect == "sqlite":
        section.complain("load", "builds a PostgreSQL database. Give a SQLite one as `file` or `sql`.")
        return ()
    loaders = []
    for text in map(str.strip, section.texts("load")):
        module, _, name = text.rpartition(":" if ":" in text else ".")
        if module and name not in ("", "py", "sql"):
            loaders.append(f"{module}:{name}")
        else:
            message = f"{quoted(text)} names no function. Write MODULE:NAME, or name a SQL file with `sql`."
            section.complain("load", message)
    return tuple(loaders)


def _time_zone(section: Section, dialect: DialectName) -> str | None:
    """Offsets are refused, because PostgreSQL reads `UTC+2` as two hours west."""
    if not (name := section.text("timezone")):
        return None
    if dialect == "sqlite":
        section.complain("timezone", "is for PostgreSQL, as a SQLite database has no time zone. Remove it.")
        return None
    known = available_timezones()
    found = next((zone for zone in known if zone.lower() == name.lower()), None)
    if known and not found:
        hint = suggestion(name, known) or " Give a name such as UTC or Europe/Berlin."
        section.complain("timezone", f"there is no time zone {quoted(name)}.{hint}")
        return None
    return found or name


def _schema_text(section: Section) -> str | None:
    with section.problems.collecting():
        if section.text("schema") and (path := section.existing("schema", section.text("schema"))):
            text = read_text(path)
            return text if text.strip() else None
    return None


def _meanings(database: str, tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    def official(meaning: Any) -> Any:
        if isinstance(meaning, str):
            return meaning.strip()
        text = meaning.get("meaning", "").strip()
        return {"column_meaning": text, "fields_meaning": meaning["fields"]} if "fields" in meaning else text

    return {
        f"{database}|{table}|{column}": official(meaning)
        for table, columns in tables.items()
        for column, meaning in columns.items()
    }


def _knowledge(section: Section) -> tuple[Knowledge, ...]:
    items = section.each("knowledge")
    first: dict[str, Section] = {}
    for item in items:
        name = item.text("name")
        if name and first.setdefault(name, item) is not item:
            item.complain(
                "name", f"{quoted(name)} is repeated from line {first[name].place().line}. Keep one."
            )
    for item in items:
        for name in item.texts("depends_on"):
            if name.strip() not in first:
                hint = suggestion(name, first) or f" The entries are {some_of(first)}."
                item.complain("depends_on", f"there is no knowledge entry {quoted(name)}.{hint}")
    return tuple(
        Knowledge(position, item.text("name"), item.text("description"), item.text("definition"))
        for position, item in enumerate(items)
    )
