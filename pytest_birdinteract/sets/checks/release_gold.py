"""Checks that an official set's gold belongs to its tasks, by what the public files say of it.

The gold itself is withheld, so these find gold that is not the authors', and cannot prove that it is.
The releases have a few odd golds, so each check allows a share of them.
"""

import re
from collections.abc import Iterable, Iterator

from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.task import Database, Task, TaskSet
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sql.create_statements import create_statements

_ODD_SHARE = 0.1
_UNLIKE_SHARE = 0.5
_COMMENT = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def foreign_gold(task_set: TaskSet) -> Iterator[Finding]:
    tasks = [task for task in task_set.tasks if task.phases[0].gold]
    tables = {name: _tables(database) for name, database in task_set.databases.items()}
    columns = {name: _columns(database) for name, database in task_set.databases.items()}
    labelled = [task for task in tasks if _labelled_columns(task, columns[task.database])]
    signs = (
        (
            [t for t in tasks if _reads_no_table(t, tables[t.database])],
            len(tasks) * _ODD_SHARE,
            "reads no table",
        ),
        (_repeating(tasks), len(tasks) * _ODD_SHARE, "repeats another task's"),
        (
            [t for t in labelled if _lacks_labelled_columns(t, columns[t.database])],
            len(labelled) * _UNLIKE_SHARE,
            "lacks the columns that their ambiguities quote from it",
        ),
    )
    for found, allowed, sign in signs:
        if len(found) > max(allowed, 1):
            names = some_of([task.instance_id for task in found], 2)
            yield Finding("warning", "gold", f"The gold of {len(found)} tasks {sign} ({names}).")
            return


def _reads_no_table(task: Task, tables: set[str]) -> bool:
    """After a Management phase, a query may read only what that phase made."""
    if not tables or task.phases[0].category != "Query":
        return False
    queries = (phase.gold for phase in task.phases if phase.gold and phase.category == "Query")
    return any(tables.isdisjoint(_words(gold)) for gold in queries)


def _repeating(tasks: Iterable[Task]) -> list[Task]:
    firsts: dict[tuple[str, ...], Task] = {}
    return [task for task in tasks if firsts.setdefault(_words(task.phases[0].gold), task) is not task]


def _lacks_labelled_columns(task: Task, columns: set[str]) -> bool:
    labelled = _labelled_columns(task, columns)
    return 2 * len(labelled.intersection(_words(task.phases[0].gold))) < len(labelled)


def _labelled_columns(task: Task, columns: set[str]) -> set[str]:
    return columns.intersection(_words(each.sql_snippet for each in task.phases[0].ambiguities))


def _tables(database: Database) -> set[str]:
    created = (statement.name for statement in create_statements(database.schema or ""))
    described = (table for key in database.column_meanings for table in key.split("|")[1:2])
    return set(_words([*created, *described]))


def _columns(database: Database) -> set[str]:
    return {key.rpartition("|")[2].lower() for key in database.column_meanings}


def _words(sqls: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for sql in sqls for word in re.findall(r"\w+", _COMMENT.sub(" ", sql).lower()))
