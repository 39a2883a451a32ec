"""Runs a YAML set's own SQL in the order of an episode, to find what fails."""

from contextlib import closing

from pytest_birdinteract.databases.interface import Engine, Outcome, TaskDatabase
from pytest_birdinteract.databases.sql_tokens import code_tokens
from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.gold_fit import cannot_pass
from pytest_birdinteract.datasets.problems import Place, Problems
from pytest_birdinteract.values.task import Phase, Task


class Rehearsal:
    def __init__(self, draft: Draft, problems: Problems) -> None:
        self._places, self._problems = draft.places, problems

    def play(self, engine: Engine, task: Task) -> None:
        """It stops at a task's first failure, because later SQL may depend on what failed."""
        first, *later = task.phases
        with closing(engine.open(task.database)) as database:
            if not self._advances(database, task, "preprocess_sql", task.preprocess_sql):
                return
            if not self._solves(database, first, self._places[task.instance_id, 0, "gold"]):
                return
            if later or task.clean_up_sql:
                database.advance(first.gold)
            if self._advances(database, task, "clean_up_sql", task.clean_up_sql) and later:
                self._solves(database, later[0], self._places[task.instance_id, 1, "gold"])

    def _advances(self, database: TaskDatabase, task: Task, key: str, sqls: tuple[str, ...]) -> bool:
        if sqls and (error := database.advance(sqls).error):
            self._problems.add(self._places[task.instance_id, key], does_not_run("it", error))
            return False
        return True

    def _solves(self, database: TaskDatabase, phase: Phase, place: Place) -> bool:
        if not phase.gold:
            return False  # The file's check has reported it.
        if not any(code_tokens(sql, database.dialect) for sql in phase.gold):
            self._problems.add(place, "it is only a comment. Write the SQL.")
            return False
        outcome = _run(database, phase.gold)
        if outcome.error:
            self._problems.add(place, does_not_run("the gold", outcome.error))
        elif not (outcome.rows or phase.graded_by_tests or cannot_pass(phase)):
            self._problems.warnings.append(
                f"{place}: it returns no rows, which official grading never matches."
            )
        return not outcome.error


def does_not_run(subject: str, error: str) -> str:
    return f"{subject} does not run: {error.strip().splitlines()[0].rstrip('.')}."


def _run(database: TaskDatabase, sqls: tuple[str, ...]) -> Outcome:
    if outcome := database.read(sqls):
        return outcome
    with database.fresh_copy() as session:
        return session.run(sqls)
