"""Checks of what the loaded databases hold, and of their server."""

import re
from collections.abc import Iterator, Mapping, Sequence

from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import OFFICIAL_POSTGRESQL, RELEASES, is_official_postgresql
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Catalog, Host
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.sets.checks.findings import Finding, Level, as_warnings
from pytest_birdinteract.sql.create_statements import create_statements


def quick_checks(task_set: TaskSet, tasks: Sequence[Task], host: Host, catalog: Catalog) -> list[str]:
    """The warnings about the databases of `tasks` that a run starts with. None of them stops it."""
    return as_warnings(
        [*unlike_its_documentation(task_set, tasks, catalog), *other_version(task_set, host.facts)]
    )


def unlike_its_documentation(task_set: TaskSet, tasks: Sequence[Task], catalog: Catalog) -> Iterator[Finding]:
    """`catalog` is that of the databases of `tasks`."""
    if uses_every_database(task_set, tasks):
        yield from wrong_counts(task_set, catalog)
    yield from missing_data(task_set, catalog)
    yield from undocumented_columns(task_set, catalog)


def uses_every_database(task_set: TaskSet, tasks: Sequence[Task]) -> bool:
    return {task.database for task in tasks} == set(task_set.databases)


def counts_of(catalog: Catalog) -> dict[str, int]:
    tables = [table for tables in catalog.values() for table in tables]
    return {"databases": len(catalog), "tables": len(tables), "columns": sum(len(t.columns) for t in tables)}


def wrong_counts(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    """Counts that differ from the published totals. `catalog` must be that of the whole set."""
    if not task_set.official or not catalog:
        return
    release = RELEASES[task_set.official]
    published = {"databases": len(release.databases), "tables": release.tables, "columns": release.columns}
    differences = [
        f"{count:,} {kind} for its {published[kind]:,}"
        for kind, count in counts_of(catalog).items()
        if published[kind] not in (None, count)
    ]
    if differences:
        text = f"The data differs from the published {release.name}: there are {', '.join(differences)}."
        yield Finding("problem", "databases", text)


def missing_data(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    yield from missing_tables(task_set, catalog)
    yield from _empty_tables(task_set, catalog)
    yield from _cut_off_dumps(task_set, catalog)


def missing_tables(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    names = []
    for name, tables in catalog.items():
        present = {table.name.lower() for table in tables}
        described = _table_bodies(task_set.databases[name].schema or "")
        names += [f"{name}.{table}" for table in described if table not in present]
    if names:
        text = f"The schema text has tables that the database lacks: {some_of(names)}. Check the data."
        yield Finding("problem", "tables", text)


def _empty_tables(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    names = [f"{name}.{table.name}" for name, tables in catalog.items() for table in tables if table.empty]
    # A team's own database may have an empty table on purpose.
    level: Level = "warning" if task_set.written_in_yaml else "problem"
    if names:
        text = f"These tables are empty: {some_of(names)}. If they should have rows, load the data again."
        yield Finding(level, "tables", text)


def _cut_off_dumps(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    """Dumps that look cut off. One still loads if it ends between statements, or was cut on purpose."""
    dumps = [path for name in catalog for path in task_set.databases[name].dumps]
    seems_cut_off = engine_of(task_set).dump_seems_cut_off
    if names := [f"{path.parent.name}/{path.name}" for path in dumps if seems_cut_off(path)]:
        yield Finding(
            "warning",
            "tables",
            f"These dumps lack pg_dump's closing comment, so rows may be missing: {some_of(names)}. "
            "Get a new copy.",
        )


def undocumented_columns(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    """Schema text that has no CREATE TABLE for a table is searched as a whole."""
    names = []
    for name, tables in catalog.items():
        if not (schema := task_set.databases[name].schema):
            continue
        bodies = _table_bodies(schema)
        for table in tables:
            words = _words(bodies.get(table.name.lower(), schema))
            names += [f"{name}.{table.name}.{each}" for each in table.columns if not _words(each) <= words]
    if names:
        text = f"The schema text omits these columns, so agents may not find them: {some_of(names)}."
        yield Finding("warning", "schema", text)


def stray_meanings(task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
    names = []
    for name, tables in catalog.items():
        known = {
            f"{spelling}.{column}".lower()
            for table in tables
            for spelling in (table.name, f"{table.schema}.{table.name}")
            for column in table.columns
        }
        described = (".".join(key.split("|")[1:]) for key in task_set.databases[name].column_meanings)
        names += [f"{name}.{each}" for each in described if each.replace('"', "").lower() not in known]
    if names:
        text = f"`columns` describes columns that no table has: {some_of(names)}. Check their spelling."
        yield Finding("warning", "schema", text)


def other_version(task_set: TaskSet, facts: Mapping[str, str]) -> Iterator[Finding]:
    version = facts["version"]
    is_official_server_set = task_set.official and engine_of(task_set).has_server
    if is_official_server_set and not is_official_postgresql(version):
        yield Finding(
            "warning",
            "server",
            f"The server is PostgreSQL {version}, and the official one is {OFFICIAL_POSTGRESQL}. That "
            "changes verdicts, so scores are not comparable. Run `birdi setup postgres`.",
        )


def other_time_zone(task_set: TaskSet, facts: Mapping[str, str]) -> Iterator[Finding]:
    zone = facts.get("time_zone", OFFICIAL_TIME_ZONE)
    if zone != OFFICIAL_TIME_ZONE and not task_set.written_in_yaml:
        text = f"The time zone is {zone}, and the official one is {OFFICIAL_TIME_ZONE}."
        yield Finding("warning", "server", text)


def _table_bodies(schema: str) -> dict[str, str]:
    """What the text says between each table's brackets, by the table's name in lower case."""
    bodies: dict[str, str] = {}
    for statement in create_statements(schema):
        if statement.is_stored_table and (body := statement.body) is not None:
            name = statement.name.lower()
            bodies[name] = f"{bodies.get(name, '')} {body}"
    return bodies


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
