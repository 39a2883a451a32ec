"""Opens as many of a set's databases as can be opened, and has them plan the gold queries."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.errors import BirdiError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import RELEASES, how_to_get_databases
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.interface import Catalog, Opener
from pytest_birdinteract.engines.registry import connect, engine_of, host_databases, read_catalog
from pytest_birdinteract.sets.checks.contents import missing_tables
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.gold import Evidence, gold_advice
from pytest_birdinteract.sets.checks.release import unlike_rows
from pytest_birdinteract.sql.effects import is_query
from pytest_birdinteract.sql.tokens import statements_in

Visit = Callable[[Opener, Task], None]


@dataclass
class ExplainedGold:
    """What the databases said when asked to EXPLAIN the gold queries.

    `errors` are by task id, and may quote the gold.
    """

    evidence: Evidence = field(default_factory=Evidence)
    errors: dict[str, str] = field(default_factory=dict, repr=False)

    def add(self, opener: Opener, name: str, tasks: Sequence[Task]) -> None:
        with closing(opener.open(name)) as database:
            if not (queries := [task for task in tasks if _starts_with_one_query(task, database.dialect)]):
                return
            with database.fresh_copy() as session:
                for task in queries:
                    (gold,) = task.phases[0].gold
                    self.evidence.examined += 1
                    if error := session.run([f"EXPLAIN {gold}"]).error:
                        self.evidence.suspects[task.instance_id] = gold
                        self.errors[task.instance_id] = error

    def findings(self, task_set: TaskSet, catalog: Catalog) -> Iterator[Finding]:
        """It is a problem only if the gold as a whole is unusable."""
        if not self.errors:
            return
        failures = (
            f"{len(self.errors)} of {self.evidence.examined} gold queries do not run: {some_of(self.errors)}."
        )
        if not self.evidence.shows_wrong_gold:
            yield Finding("warning", "gold", f"{failures} `birdi audit` explains each.")
        elif lost := next(missing_tables(task_set, catalog), None):
            yield Finding("problem", "gold", f"{failures} {lost}")
        else:
            text = f"{failures} The gold is from another set, or in the other SQL dialect."
            yield Finding("problem", "gold", f"{text}\n{gold_advice(task_set)}")


@dataclass
class Inspection:
    """What was learnt by opening a set's databases.

    `absent` databases have no files and no server. `faults` say why others could not be opened.
    """

    absent: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)
    catalog: Catalog = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    unlike_release: list[Finding] = field(default_factory=list)
    gold: ExplainedGold = field(default_factory=ExplainedGold)


def inspect_databases(
    task_set: TaskSet, settings: Settings, progress: ShowProgress, visit: Visit | None = None
) -> Inspection:
    """`visit` gets each task whose database opens, and then the golds are not planned.

    Dumps that are loaded for this stay in the cache.
    """
    used = sorted({task.database for task in task_set.tasks})
    absent = [] if settings.db else absent_databases(task_set)
    inspection = Inspection(absent=[name for name in used if name in absent])
    names = [name for name in used if name not in absent]
    if names and (fault := _inspect(names, inspection, task_set, settings, progress, visit)):
        if len(names) == 1:
            inspection.faults[names[0]] = fault
        else:
            _inspect_each(names, inspection, task_set, settings, visit)
    return inspection


def absent_databases(task_set: TaskSet) -> list[str]:
    databases = task_set.databases.values()
    return [] if task_set.db_url else [each.name for each in databases if not each.has_data]


def absence_advice(task_set: TaskSet, names: Sequence[str]) -> str:
    if task_set.written_in_yaml:
        fix = "Give each a `file`, `sql` or `load`, or name a server that holds it with --db"
    elif not engine_of(task_set).has_server:
        fix = "Get a copy of the set that has <db>/<db>.sqlite for each"
    elif task_set.official:
        fix = f"For `birdi setup {task_set.official}`, {how_to_get_databases(RELEASES[task_set.official])}"
    else:
        fix = "Put their dumps in postgre_table_dumps/<db>_template/, or name a server with --db"
    return f"These databases are missing: {some_of(names, 30)}. {fix}."


def _inspect_each(
    names: list[str], inspection: Inspection, task_set: TaskSet, settings: Settings, visit: Visit | None
) -> None:
    for name in names:
        fault = _inspect([name], inspection, task_set, settings, lambda _message: None, visit)
        if fault in inspection.faults.values():
            return  # The same error for two databases means that the server is at fault.
        if fault:
            inspection.faults[name] = fault


def _inspect(
    names: list[str],
    inspection: Inspection,
    task_set: TaskSet,
    settings: Settings,
    progress: ShowProgress,
    visit: Visit | None,
) -> str | None:
    """Returns the reason if they cannot all be opened."""
    tasks = [task for task in task_set.tasks if task.database in names]
    try:
        with closing(host_databases(task_set, tasks, settings, "inspection", progress)) as host:
            catalog = read_catalog(host.access)
            inspection.catalog |= catalog
            inspection.unlike_release += unlike_rows(task_set, catalog, host)
            inspection.facts |= host.facts
            inspection.warnings += [text for text in host.warnings if text not in inspection.warnings]
            with closing(connect(host.access)) as opener:
                if query := DIALECTS[task_set.dialect].time_zone_query:
                    inspection.facts["time_zone"] = _time_zone(opener, names[0], query)
                for number, name in enumerate(names, 1):
                    progress(f"Checking {name} ({number} of {len(names)})")
                    own_tasks = [task for task in tasks if task.database == name]
                    if visit:
                        for task in own_tasks:
                            visit(opener, task)
                    elif not engine_of(task_set).reads_in_place:
                        inspection.gold.add(opener, name, own_tasks)
    except BirdiError as error:
        return str(error)
    return None


def _time_zone(opener: Opener, name: str, query: str) -> str:
    """The time zone that a task's SQL really gets."""
    with closing(opener.open(name)) as database, database.fresh_copy() as session:
        rows = session.run([query]).rows
    return str(rows[0][0]) if rows else "unknown"


def _starts_with_one_query(task: Task, dialect: DialectName) -> bool:
    """Whether the first gold is one query. Any other may need a state that only playing would make."""
    gold = task.phases[0].gold
    if task.preprocess_sql or len(gold) != 1:
        return False
    statements = statements_in(gold[0], dialect)
    return len(statements) == 1 and is_query(statements[0])
