"""Reads the definition of a YAML set's database."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of, suggestion
from pytest_birdinteract.core.task import Database, Knowledge
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.registry import ENGINES, default_engine, engine_for_header, engine_for_suffix
from pytest_birdinteract.sets.files import entries, files_under, read_text
from pytest_birdinteract.sets.own.schema import Section
from pytest_birdinteract.sets.problems import check_database_name, quoted

_DATA_KEYS = ("file", "sql", "load")


def read_database(section: Section) -> Database:
    file = section.existing("file", section.text("file")) if section.text("file") else None
    dumps = _dumps(section)
    sources = [section.text("file"), *section.texts("sql")]
    name = section.text("name") or plain_name(section.path_to(sources[0] or sources[-1]).stem, "main")
    engine = _engine(section)
    options = {key: section.values[key] for key in engine.own_keys if key in section.values}
    if not (any(sources) or section.texts("load") or options) and (loose := _only_fitting_file(section)):
        name, engine, file, dumps = loose.name, ENGINES[loose.dialect], loose.file, loose.dumps
    _check_keys(section, engine)
    check_database_name(name, section.place("name"), section.problems)
    dialect = _dialect(section, engine, options)
    return Database(
        name=name,
        dialect=dialect,
        schema=_schema_text(section),
        column_meanings=_meanings(name, section.values.get("columns", {})),
        knowledge=_knowledge(section),
        file=file,
        dumps=dumps,
        loaders=(loaders := _loaders(section) if "load" in engine.yaml_keys else ()),
        folder=section.document.path.parent if loaders else None,
        timezone=_time_zone(section) if "timezone" in engine.yaml_keys else None,
        sample_rows=section.values.get("sample_rows", not engine.reads_in_place),
        engine="" if engine.name == dialect else engine.name,
        options=options,
    )


def databases_in(folder: Path) -> list[Database]:
    """A database for each data file in the folder. It serves YAML that names no file."""
    found = []
    for path in filter(Path.is_file, entries(folder)):
        name = plain_name(path.stem, "main")
        if engine := engine_for_suffix(path):
            found.append(Database(name, (engine_for_header(path) or engine).name, file=path))
        elif path.suffix.lower() == ".sql":
            found.append(Database(name, default_engine("sql").name, dumps=(path,)))
    return found


def _only_fitting_file(section: Section) -> Database | None:
    """The folder's one data file that fits a definition with no `file`, such as one of `knowledge` alone."""
    name, stated = section.text("name"), ENGINES.get(section.text("dialect"))
    found = [each for each in databases_in(section.document.path.parent) if name in ("", each.name)]
    if stated:
        found = [
            replace(each, dialect=stated.name)
            for each in found
            if (each.dialect == stated.name if each.file else "sql" in stated.yaml_keys)
        ]
    return found[0] if len(found) == 1 else None


def _engine(section: Section) -> Engine:
    """The engine whose own keys are used, else that of the dialect, else that of the file."""
    for engine in ENGINES.values():
        if not section.values.keys().isdisjoint(engine.own_keys):
            return engine
    if section.text("dialect") in ENGINES:
        return ENGINES[section.text("dialect")]
    if not section.text("file"):
        return default_engine("sql")
    file = section.path_to(section.text("file"))
    return engine_for_header(file) or engine_for_suffix(file) or default_engine("file")


def _dialect(section: Section, engine: Engine, options: Mapping[str, Any]) -> DialectName:
    stated = section.text("dialect")
    try:
        dialect = engine.dialect_of(options, stated)
    except UsageError as error:
        section.complain(next(iter(options), "dialect"), str(error))
        return stated or default_engine("sql").name
    if stated not in ("", dialect):
        section.complain("dialect", f"does not fit the other keys, which describe a {engine.title} database.")
    return dialect


def _check_keys(section: Section, engine: Engine) -> None:
    if section.text("file") and section.texts("sql"):
        section.complain("sql", "a database comes from `file` or from `sql`. Keep one.")
        return
    if engine.reads_in_place and section.texts("exclude_tables"):
        section.complain("exclude_tables", "hides nothing where no copy is made. Revoke the login's right.")
    given = {key for key in ("file", "timezone") if section.text(key)}
    given |= {key for key in ("sql", "load") if section.texts(key)}
    ways = [f"`{key}`" for key in _DATA_KEYS if key in engine.yaml_keys]
    for key in sorted(given.difference(engine.yaml_keys)):
        fix = f"Name its data with {' or '.join(ways)}." if ways and key in _DATA_KEYS else "Remove it."
        section.complain(key, f"is not for a {engine.title} database. {fix}")


def _dumps(section: Section) -> tuple[Path, ...]:
    dumps: list[Path] = []
    for name in section.texts("sql"):
        if path := section.existing("sql", name.strip(), or_folder=True):
            files = files_under(path, ".sql") if path.is_dir() else [path]
            if not files:
                section.complain("sql", f"the folder {path} holds no .sql file.")
            dumps += files
    return tuple(dict.fromkeys(dumps))


def _loaders(section: Section) -> tuple[str, ...]:
    """Each as MODULE:NAME. pytest-postgresql takes a dot for the colon too."""
    loaders = []
    for text in map(str.strip, section.texts("load")):
        module, _, name = text.rpartition(":" if ":" in text else ".")
        if module and name not in ("", "py", "sql"):
            loaders.append(f"{module}:{name}")
        else:
            message = f"{quoted(text)} names no function. Write MODULE:NAME, or name a SQL file with `sql`."
            section.complain("load", message)
    return tuple(loaders)


def _time_zone(section: Section) -> str | None:
    """Offsets are refused, because PostgreSQL reads `UTC+2` as two hours west."""
    if not (name := section.text("timezone")):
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
            text = read_text(path, problems=section.problems)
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
