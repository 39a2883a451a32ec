"""Has the database plan the gold queries, which finds those that cannot run without running any."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from pytest_birdinteract.databases.interface import Engine
from pytest_birdinteract.databases.sql_tokens import code_tokens, split_at_semicolons
from pytest_birdinteract.datasets.gold_fit import Evidence
from pytest_birdinteract.datasets.readiness import gold_advice
from pytest_birdinteract.runs.health.catalog import Catalog
from pytest_birdinteract.runs.health.contents import missing_tables
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.task import Dialect, Task, TaskSet


@dataclass
class GoldTrial:
    """`errors` are by task id, and may quote the gold."""

    evidence: Evidence = field(default_factory=Evidence)
    errors: dict[str, str] = field(default_factory=dict, repr=False)

    def add(self, engine: Engine, name: str, tasks: Sequence[Task]) -> None:
        with closing(engine.open(name)) as database:
            if not (queries := [task for task in tasks if _starts_with_one_query(task, database.dialect)]):
                return
            with database.fresh_copy() as session:
                for task in queries:
                    (gold,) = task.phases[0].gold
                    self.evidence.judged += 1
                    if error := session.run([f"EXPLAIN {gold}"]).error:
                        self.evidence.suspects[task.instance_id] = gold
                        self.errors[task.instance_id] = error

    def require_fit(self, task_set: TaskSet, catalog: Catalog) -> list[str]:
        """Raises `UsageError` if the gold as a whole is unusable, and returns warnings."""
        failures = (
            f"{len(self.errors)} of {self.evidence.judged} gold queries do not run: {some_of(self.errors)}."
        )
        if self.evidence.is_the_rule:
            if lost := missing_tables(task_set, catalog):
                raise UsageError(f"{failures} {lost[0]}")
            raise UsageError(
                f"{failures} The gold is from another set, or in the other SQL dialect.\n"
                + gold_advice(task_set)
            )
        return [f"{failures} `birdi audit` explains each."] if self.errors else []


def _starts_with_one_query(task: Task, dialect: Dialect) -> bool:
    """Any other gold may need a state that only playing the task would bring about."""
    gold = task.phases[0].gold
    if task.preprocess_sql or len(gold) != 1:
        return False
    statements = split_at_semicolons(code_tokens(gold[0], dialect))
    return len(statements) == 1 and statements[0][0].key in ("select", "with")
