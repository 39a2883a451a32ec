"""Decides whether the selected tasks' gold is there, and is this set's."""

from collections.abc import Sequence

from pytest_birdinteract.datasets.gold_fit import cannot_pass, other_dialect, other_tables
from pytest_birdinteract.datasets.releases import how_to_get_gold
from pytest_birdinteract.support.wording import some_of
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.task import Phase, Task, TaskSet

DIALECT_NAMES = {"postgresql": "PostgreSQL", "sqlite": "SQLite"}


def require_gold(task_set: TaskSet, tasks: Sequence[Task]) -> list[str]:
    """Raises `UsageError` for gold that is missing or unusable, and returns warnings."""
    warnings = require_fitting_gold(task_set, tasks)
    if lacking := lacking_gold(tasks):
        raise UsageError(
            f"There is no gold for {len(lacking)} of the {len(tasks)} selected tasks: {some_of(lacking)}.\n"
            + _missing_files(task_set, tasks)
            + gold_advice(task_set)
            + (" Or leave these tasks out with -k." if len(lacking) < len(tasks) else "")
        )
    if only_tests := [task.instance_id for task in tasks if not all(phase.gold for phase in task.phases)]:
        warnings.append(
            f"Tests but no gold SQL, which the oracle and the simulated user need: {some_of(only_tests, 5)}."
        )
    if hopeless := [task.instance_id for task in tasks if any(map(cannot_pass, task.phases))]:
        warnings.append(
            f"No answer can pass {some_of(hopeless, 5)}: the gold returns no rows, and no tests grade it."
        )
    return warnings


def has_gold(task: Task) -> bool:
    return all(map(_can_be_graded, task.phases))


def lacking_gold(tasks: Sequence[Task]) -> list[str]:
    return [
        task.instance_id + (" (follow-up)" if _can_be_graded(task.phases[0]) else "")
        for task in tasks
        if not has_gold(task)
    ]


def require_fitting_gold(task_set: TaskSet, tasks: Sequence[Task]) -> list[str]:
    """The whole set is the evidence, so that selecting a few tasks neither hides nor feigns a wrong file."""
    ours = DIALECT_NAMES[task_set.dialect]
    (theirs,) = set(DIALECT_NAMES.values()) - {ours}
    signs = (
        (other_tables(task_set), "from another set", "reads only tables that the schema text does not have"),
        (
            other_dialect(task_set),
            "in the other SQL dialect",
            f"is written for {theirs}, and the set is {ours}",
        ),
    )
    selected = {task.instance_id for task in tasks}
    warnings = []
    for evidence, verdict, sign in signs:
        if evidence.is_the_rule:
            raise UsageError(
                f"The gold is {verdict}: that of {some_of(evidence.suspects, 3)} {sign}.\n"
                + gold_advice(task_set)
            )
        if suspects := [task_id for task_id in evidence.suspects if task_id in selected]:
            warnings.append(f"The gold of {some_of(suspects, 5)} may not run: it {sign}.")
    return warnings


def gold_advice(task_set: TaskSet) -> str:
    if task_set.written_in_yaml:
        return "Correct the tasks' `gold`, or the database's `dialect`."
    keep = f", or keep it with `birdi setup {task_set.official} --gold FILE`" if task_set.official else ""
    which = "the" if task_set.official else "an official set's"
    return (
        f"Pass this set's gold file as --birdi-gold=FILE{keep}. "
        f"To get {which} gold, {how_to_get_gold(task_set.official)}."
    )


def _missing_files(task_set: TaskSet, tasks: Sequence[Task]) -> str:
    """Named here too, so that nobody waits for the gold only to meet a second obstacle."""
    used = [task_set.databases[name] for name in sorted({task.database for task in tasks})]
    names = [each.name for each in used if each.dialect == "sqlite" and not (each.file or each.dumps)]
    return f"These databases are missing too: {some_of(names, 30)}.\n" if names else ""


def _can_be_graded(phase: Phase) -> bool:
    # A test names `sol_sqls` once in its signature. If it does so again, it needs the gold SQL.
    tests_suffice = phase.graded_by_tests and all(test.count("sol_sqls") <= 1 for test in phase.tests)
    return bool(phase.gold) or tests_suffice
