"""Runs a set's Query golds on two versions of its database, and says which give other rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.errors import BirdiError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Conditions, Database, Phase, Task, TaskSet
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.interface import Access, SqlResult
from pytest_birdinteract.engines.registry import connect, host_databases
from pytest_birdinteract.engines.snapshot import Snapshot, Source
from pytest_birdinteract.grading.comparer.cells import exact_cell
from pytest_birdinteract.grading.comparer.leeway import order_counts, tolerance_for
from pytest_birdinteract.grading.comparer.rows import Comparer
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.loading import read_task_set
from pytest_birdinteract.sets.problems import Problems
from pytest_birdinteract.sql.effects import draws_lots, only_reads
from pytest_birdinteract.sql.text import SqlText
from pytest_birdinteract.sql.tie_breaks import TieBreak, with_ties_broken
from pytest_birdinteract.sql.tokens import code_tokens, statements_in

Read = Callable[[Sequence[str]], SqlResult]

_RUNS_FOR_CHANCE = 8
# A sum of floats depends on the order in which the rows are read.
_NOISE = 2e-6
_EXACT = Phase("", conditions=Conditions(decimal=12))


@dataclass(frozen=True)
class Copy:
    """A hosted copy of a database."""

    access: Access
    read: Read


@contextmanager
def opened(
    task_set: TaskSet, database: Database, settings: Settings, progress: ShowProgress
) -> Iterator[Copy]:
    """On a server of our own. Raises `BirdiError`."""
    task = Task("copy", database.name, (Phase(""),))
    alone = replace(task_set, tasks=(task,), databases={database.name: database}, dialect=database.dialect)
    with (
        closing(
            host_databases(alone, [task], replace(settings, db=None, clock=None), "init", progress)
        ) as host,
        closing(connect(host.access)) as opener,
        closing(opener.open(database.name)) as state,
    ):

        def read(sqls: Sequence[str]) -> SqlResult:
            if (result := state.read(sqls, every_row=True)) is not None:
                return result
            with state.fresh_copy() as session:
                return session.run(sqls, every_row=True)

        yield Copy(host.access, read)


def query_golds(task_set: TaskSet, database: Database) -> dict[tuple[str, ...], list[str]]:
    """Each gold's statements, with the tasks that have it."""
    found: dict[tuple[str, ...], dict[str, None]] = {}
    for task in task_set.tasks:
        for number, phase in enumerate(task.phases if task.database == database.name else ()):
            name = f"{task.instance_id} (follow-up {number})" if number else task.instance_id
            for gold in phase.golds if phase.category == "Query" else ():
                statements = tuple(
                    sql[tokens[0].start : tokens[-1].end]
                    for sql in gold
                    for tokens in statements_in(sql, database.dialect)
                )
                if statements:
                    found.setdefault(statements, {})[name] = None
    return {gold: list(names) for gold, names in found.items()}


def check_new_copy(
    source: Source,
    snapshot: Snapshot,
    task_file: Path,
    tasks: Sequence[Task],
    settings: Settings,
    progress: ShowProgress,
) -> list[Finding]:
    """The differences of a new task file's database. `validate` explains a copy that does not open.

    `tasks` stand in for the file's own, which spares reading thousands of them back.
    """
    task_set, _ = read_task_set(str(task_file), None, Problems())
    with suppress(BirdiError), ExitStack() as stack:
        if database := task_set.databases.get(source.name):
            read: Read = (
                (lambda sqls: read_plainly(sqls, settings.sql_timeout))
                if (read_plainly := snapshot.read)
                else stack.enter_context(opened(task_set, database, settings, progress)).read
            )
            golds = query_golds(replace(task_set, tasks=tuple(tasks) or task_set.tasks), database)
            return list(differences(source, snapshot, read, golds, settings.sql_timeout))
    text = f"The copy of {source.name} could not be opened, so it was not compared with the source."
    return [Finding("warning", "databases", text)]


def differences(
    source: Source,
    snapshot: Snapshot,
    read_copy: Read,
    golds: dict[tuple[str, ...], list[str]],
    seconds: float,
) -> Iterator[Finding]:
    """Where a copy differs from its source. A gold that does not run on the copy is left to `validate`."""

    def read_source(sqls: Sequence[str]) -> SqlResult:
        if not all(only_reads(sql, source.dialect) for sql in sqls):
            return SqlResult(error="it is not only a query")
        return source.read(sqls, seconds)

    def problem(what: str, there: str, here: str) -> Finding:
        text = f"The copy of {source.name} differs from the source in {what}: {there} there, {here} here."
        return Finding("problem", "databases", text)

    unread: dict[str, list[str]] = {}
    for what, sql in snapshot.checks.items():
        there, here = read_source([sql]), read_copy([sql])
        if error := there.error or (here.error if here.timed_out else None):
            unread.setdefault(error, []).append(what)
        elif there.rows != here.rows:
            yield problem(what, _told(there), _told(here))
    incomplete = {name.lower() for name in snapshot.incomplete}
    for gold, tasks in golds.items():
        if incomplete and _words(gold, source.dialect) & incomplete:
            continue
        # A gold that prepares with a write may fail only because the copy is read-only here.
        if (here := read_copy(gold)).error and all(only_reads(sql, source.dialect) for sql in gold[:-1]):
            continue
        if (there := read_source(gold)).error:
            unread.setdefault(there.error, []).extend(tasks)
        elif there.rows == here.rows or any(map(DIALECTS[source.dialect].reads_clock, gold)):
            continue
        elif differ(gold, source.dialect, (read_source, there), (read_copy, here)):
            yield problem(f"the gold of {some_of(tasks)}", *_told_apart(there, here))
    for error, names in unread.items():
        text = f"Not compared with the source: {some_of(names)}. The reason: {error.rstrip('.')}."
        yield Finding("warning", "databases", text)


def differ(
    gold: Sequence[str], dialect: DialectName, one: tuple[Read, SqlResult], other: tuple[Read, SqlResult]
) -> bool:
    """Whether a gold's two results differ, and neither chance nor a tie explains it."""
    (read_one, first), (read_other, second) = one, other
    if first.rows == second.rows:
        return False
    tolerance = replace(tolerance_for(_EXACT, gold, dialect), noise=_NOISE, most_noise=None)
    comparer = Comparer(ordered=order_counts(_EXACT, gold, dialect), cell=exact_cell, tolerance=tolerance)
    if _same(comparer, first, second):
        return False
    if any(draws_lots(sql, dialect) for sql in gold):
        return False
    # A view or an aggregate of the user's own may join values in any order too, which the gold does not show.
    loosely = replace(comparer, cell=_with_items_sorted)
    way = TieBreak("random()", "ASC", len(second.columns or (second.rows or [()])[0]), by_columns=True)
    untied = [with_ties_broken(SqlText(sql, dialect), way) for sql in gold]
    if untied != list(gold):
        results = read_one(untied), read_other(untied)
        if not any(result.error for result in results):
            gold, (first, second) = untied, results
    if _same(comparer, first, second) or _same(loosely, first, second):
        return False
    steady = all(_same(comparer, second, read_other(gold)) for _ in range(_RUNS_FOR_CHANCE))
    return steady and _same(comparer, read_one(gold), first)


def _same(comparer: Comparer, one: SqlResult, other: SqlResult) -> bool:
    """A source gives rows without the names of their columns."""
    if one.rows == other.rows:
        return True
    named = (replace(each, columns=("",) * len(each.rows[0] if each.rows else ())) for each in (one, other))
    return comparer.same(next(named), next(named))


def _with_items_sorted(value: object) -> object:
    if isinstance(value, list):
        return tuple(sorted(map(repr, value)))
    if isinstance(value, str) and re.search("[,;|]", value):
        return tuple(sorted(re.split(r"[,;|\s]+", value)))
    return exact_cell(value)


def _words(gold: Sequence[str], dialect: DialectName) -> set[str]:
    return {token.text.strip('"`[]').lower() for sql in gold for token in code_tokens(sql, dialect)}


def _told(result: SqlResult) -> str:
    return repr(result.rows[0][0]) if result.rows else f"the error {result.error!r}"


def _told_apart(there: SqlResult, here: SqlResult) -> tuple[str, str]:
    """Without values, since this may end in a public log."""
    first, second = (counted(len(each.rows or ()), "row") for each in (there, here))
    return first, second if first != second else "other values or another order"
