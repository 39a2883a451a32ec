"""Checks of loaded databases and their server. Each returns what is wrong, as sentences."""

from collections.abc import Callable, Mapping, Sequence

from pytest_birdinteract.databases.server.dump_files import seems_cut_off
from pytest_birdinteract.datasets.releases import RELEASES
from pytest_birdinteract.runs.health.catalog import Catalog, Table
from pytest_birdinteract.runs.health.schema_text import absent_tables, omitted_columns
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.task import TaskSet

_OFFICIAL_VERSION = "14.12"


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
