"""Checks that an official set's gold belongs to its tasks, by what the public files say of it.

The gold itself is withheld, so these find gold that is not the authors', and cannot prove that it is.
One gold is enough for a sign that no right answer shows. The others could be oddities of the release, so each
allows a share of them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.task import Database, Phase, Task, TaskSet
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sql.create_statements import create_statements

_COMMENT = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_NEEDS_NO_TABLE = re.compile(r"create|alter|into|information_schema|pg_\w+|sqlite_\w+|pragma\w*")
_CAN_FAIL = re.compile(r"\b(?:assert\w*|raise|test_case_default)\b")
_LOOKS = re.compile(r"execute|perform_query|ex_base|test_case_default|pred_query_result|\n.*pred_sqls")
_MANY_COLUMNS = 3


def foreign_gold(task_set: TaskSet) -> Iterator[Finding]:
    """At most one finding, since wrong gold shows many signs."""
    for found, allowed, sign in _signs(task_set):
        if len(found) > allowed:
            names = some_of([task.instance_id for task in found], 2)
            yield Finding("warning", "gold", f"The gold of {counted(len(found), 'task')} {sign} ({names}).")
            return


def _signs(task_set: TaskSet) -> Iterator[tuple[list[Task], float, str]]:
    """For each sign, the tasks that show it, how many of them may, and its words."""
    tasks = [task for task in task_set.tasks if task.phases[0].gold]
    tables = {name: _tables(database) for name, database in task_set.databases.items()}
    yield [t for t in tasks if _reads_no_table(t, tables[t.database])], 0, "reads no table"
    yield _repeating(tasks), 0, "repeats another task's"
    yield _repeating_follow_ups(tasks), len(tasks) / 10, "has a follow-up that repeats other gold"

    columns = {name: _columns(database) for name, database in task_set.databases.items()}
    quoted = [(task, *_quoted_and_used(task, columns[task.database])) for task in tasks]
    labelled = [each for each in quoted if each[1]]
    lacking = [task for task, number, used in labelled if 2 * used < number]
    yield lacking, max(len(labelled) / 2, 1), "lacks the columns that their ambiguities quote from it"
    unrelated = [task for task, number, used in labelled if number >= _MANY_COLUMNS and not used]
    yield unrelated, len(tasks) / 50, "has none of the columns that their ambiguities quote from it"

    managing = [task for task in tasks if task.phases[0].category == "Management"]
    idle = [task for task in task_set.tasks if any(map(_has_idle_tests, task.phases))]
    yield idle, len(tasks) / 50, "has only tests that check nothing"
    yield [task for task in managing if not task.phases[0].tests], len(managing) / 2, "lacks its tests"
    bare = [task for task in task_set.tasks if any(each.tests and not each.gold for each in task.phases)]
    yield bare, len(tasks) / 50, "has tests but no SQL"


def _reads_no_table(task: Task, tables: set[str]) -> bool:
    """A query may also read the catalog, or what earlier SQL of its task made."""
    words = _words([*task.preprocess_sql, *(sql for phase in task.phases for sql in phase.gold)])
    if not tables or task.phases[0].category != "Query" or any(map(_NEEDS_NO_TABLE.fullmatch, words)):
        return False
    queries = (phase.gold for phase in task.phases if phase.gold and phase.category == "Query")
    return any(tables.isdisjoint(_words(gold)) for gold in queries)


def _repeating(tasks: Sequence[Task]) -> list[Task]:
    """Two tasks with the same request or labels may be one task twice, which other checks judge."""
    firsts: dict[tuple[str, ...], Task] = {}
    pairs = ((firsts.setdefault(_code(task, task.phases[0]), task), task) for task in tasks)
    return [
        task
        for first, task in pairs
        if first.phases[0].request != task.phases[0].request and _snippets(first) != _snippets(task)
    ]


def _repeating_follow_ups(tasks: Sequence[Task]) -> list[Task]:
    firsts = {_code(task, task.phases[0]): task.phases[0] for task in tasks}
    return [
        task
        for task in tasks
        for phase in task.phases[1:]
        if phase.gold and firsts.setdefault(_code(task, phase), phase) is not phase
    ]


def _code(task: Task, phase: Phase) -> tuple[str, ...]:
    return (task.database, *_COMMENT.sub(" ", "\n".join(phase.gold)).split())


def _snippets(task: Task) -> set[str]:
    return {each.sql_snippet for each in task.phases[0].ambiguities}


def _quoted_and_used(task: Task, columns: set[str]) -> tuple[int, int]:
    """How many columns the labels quote, and how many of those the gold has."""
    quoted = columns.intersection(_words(_snippets(task)))
    return len(quoted), len(quoted.intersection(_words(task.phases[0].gold)))


def _has_idle_tests(phase: Phase) -> bool:
    """Of any category, since Mini's c-Interact lets a query's tests decide too."""
    return bool(phase.tests) and not any(_CAN_FAIL.search(t) and _LOOKS.search(t) for t in phase.tests)


def _tables(database: Database) -> set[str]:
    created = (statement.name for statement in create_statements(database.schema or ""))
    described = (table for key in database.column_meanings for table in key.split("|")[1:2])
    return set(_words([*created, *described]))


def _columns(database: Database) -> set[str]:
    return {key.rpartition("|")[2].lower() for key in database.column_meanings}


def _words(sqls: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for sql in sqls for word in re.findall(r"\w+", _COMMENT.sub(" ", sql).lower()))
