"""Checks of loaded databases and their server. Each returns what is wrong, as sentences."""

import re
from collections.abc import Callable, Mapping, Sequence

from pytest_birdinteract.checks.catalog import Catalog, Table, read_catalog
from pytest_birdinteract.databases.dump_files import seems_cut_off
from pytest_birdinteract.databases.interface import Host
from pytest_birdinteract.datasets.releases import RELEASES
from pytest_birdinteract.support.phrases import some_of
from pytest_birdinteract.values.task import Task, TaskSet

_OFFICIAL_VERSION = "14.12"

_NAME = r"""(?:"[^"\n]+"|`[^`\n]+`|\[[^\]\n]+\]|\w+)"""
# One of the official styles puts quotes around the keywords.
_CREATE_TABLE = re.compile(
    rf'create"?\s+(?:unlogged\s+)?table\s+(?:if\s+not\s+exists\s+)?(?:{_NAME}\.)?({_NAME})\s*\('
)
_BRACKET_OR_SKIPPED = re.compile(r"""[()]|'[^'\n]*'|"[^"\n]*"|--[^\n]*""")


def counts_of(catalog: Catalog) -> dict[str, int]:
    tables = [table for tables in catalog.values() for table in tables]
    return {"databases": len(catalog), "tables": len(tables), "columns": sum(len(t.columns) for t in tables)}


def wrong_counts(task_set: TaskSet, catalog: Catalog) -> list[str]:
    """Only totals are published, so this says something only of a catalog of the whole set."""
    if not task_set.official or not catalog:
        return []
    release = RELEASES[task_set.official]
    published = {"databases": len(release.databases), "tables": release.tables, "columns": release.columns}
    differences = [
        f"{count:,} {kind} for its {published[kind]:,}"
        for kind, count in counts_of(catalog).items()
        if published[kind] not in (None, count)
    ]
    if not differences:
        return []
    return [f"The data differs from the published {release.name}: there are {', '.join(differences)}."]


def missing_tables(task_set: TaskSet, catalog: Catalog) -> list[str]:
    names = _against_schema_text(task_set, catalog, absent_tables)
    return _sentence("The schema text has tables that the database lacks: {}. Check the data.", names)


def empty_tables(catalog: Catalog) -> list[str]:
    names = [f"{name}.{table.name}" for name, tables in catalog.items() for table in tables if table.empty]
    return _sentence("These tables are empty: {}. If they should have rows, load the data again.", names)


def cut_off_dumps(task_set: TaskSet, catalog: Catalog) -> list[str]:
    """Such a file loads if it ends between two statements. It may also have been shortened on purpose."""
    dumps = [path for name in catalog for path in task_set.databases[name].dumps]
    names = [f"{path.parent.name}/{path.name}" for path in dumps if seems_cut_off(path)]
    return _sentence(
        "These dumps lack pg_dump's closing comment, so rows may be missing: {}. Get a new copy.", names
    )


def missing_data(task_set: TaskSet, catalog: Catalog) -> list[str]:
    return [*missing_tables(task_set, catalog), *empty_tables(catalog), *cut_off_dumps(task_set, catalog)]


def stray_meanings(task_set: TaskSet, catalog: Catalog) -> list[str]:
    names = []
    for name, tables in catalog.items():
        known = {f"{table.name}.{column}".lower() for table in tables for column in table.columns}
        described = (".".join(key.split("|")[1:]) for key in task_set.databases[name].column_meanings)
        names += [f"{name}.{column}" for column in described if column.lower() not in known]
    return _sentence("`columns` describes columns that no table has: {}. Check their spelling.", names)


def undocumented_columns(task_set: TaskSet, catalog: Catalog) -> list[str]:
    names = _against_schema_text(task_set, catalog, omitted_columns)
    return _sentence("The schema text omits these columns, so agents may not find them: {}.", names)


def other_version(task_set: TaskSet, facts: Mapping[str, str]) -> list[str]:
    version = facts["version"]
    is_official_server_set = task_set.official and task_set.dialect == "postgresql"
    if not is_official_server_set or version.split(".")[0] == _OFFICIAL_VERSION.split(".")[0]:
        return []
    return [
        f"The server is PostgreSQL {version}, and the official one is {_OFFICIAL_VERSION}. "
        "SQL that only one of them accepts can change a verdict."
    ]


def _against_schema_text(
    task_set: TaskSet, catalog: Catalog, check: Callable[[str, Sequence[Table]], list[str]]
) -> list[str]:
    return [
        f"{name}.{found}"
        for name, tables in catalog.items()
        if (schema := task_set.databases[name].schema)
        for found in check(schema, tables)
    ]


def _sentence(template: str, names: list[str]) -> list[str]:
    return [template.format(some_of(names))] if names else []


def omitted_columns(schema: str, tables: Sequence[Table]) -> list[str]:
    """Text that has no CREATE TABLE for a table is searched as a whole."""
    text = schema.lower()
    definitions = _definitions(text)
    omitted = []
    for table in tables:
        part = definitions.get(table.name.lower(), text)
        words = set(re.findall(r"\w+", part))
        omitted += [
            f"{table.name}.{column}"
            for column in table.columns
            if not words.issuperset(re.findall(r"\w+", column.lower()))
        ]
    return omitted


def absent_tables(schema: str, tables: Sequence[Table]) -> list[str]:
    present = {table.name.lower() for table in tables}
    return [name for name in _definitions(schema.lower()) if name not in present]


def _definitions(text: str) -> dict[str, str]:
    """What is between each table's brackets, by its name."""
    definitions: dict[str, str] = {}
    for start in _CREATE_TABLE.finditer(text):
        depth, end = 1, len(text)
        for token in _BRACKET_OR_SKIPPED.finditer(text, start.end()):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                end = token.start()
                break
        name = start[1].strip('"`[]')
        definitions[name] = f"{definitions.get(name, '')} {text[start.end() : end]}"
    return definitions


def quick_checks(task_set: TaskSet, tasks: Sequence[Task], host: Host) -> list[str]:
    """Warnings about the databases of `tasks`, beyond those that the set and the host carry."""
    catalog = read_catalog(host.access)
    uses_every_database = {task.database for task in tasks} == set(task_set.databases)
    return [
        *(wrong_counts(task_set, catalog) if uses_every_database else []),
        *missing_data(task_set, catalog),
        *undocumented_columns(task_set, catalog),
        *other_version(task_set, host.facts),
    ]
