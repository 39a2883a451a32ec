"""What a run asks of its host, and the checks that every kind of host makes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, Task, TaskSet
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE, Access

ShowProgress = Callable[[str], None]

_TASKS_NAMED = 5


@dataclass(frozen=True)
class HostRequest:
    """The tasks whose databases a run needs, with its settings."""

    task_set: TaskSet = field(repr=False)
    tasks: Sequence[Task] = field(repr=False)
    settings: Settings
    run_id: str
    progress: ShowProgress

    @property
    def databases(self) -> list[Database]:
        """The tasks' databases. They get the official time zone, unless the set is in YAML."""
        known = self.task_set.databases
        names = sorted({task.database for task in self.tasks})
        found = [known.get(name) or Database(name, self.task_set.dialect) for name in names]
        if self.task_set.written_in_yaml:
            return found
        return [replace(database, timezone=OFFICIAL_TIME_ZONE) for database in found]

    def access(self, details: object = None, files: Mapping[str, Path] | None = None) -> Access:
        return Access(
            engine=self.task_set.engine,
            dialect=self.task_set.dialect,
            files=files or {},
            details=to_plain(details),
            sql_timeout=self.settings.sql_timeout,
            clock=self.settings.clock or self.task_set.clock,
            superuser=self.settings.superuser,
            fast_paths=self.settings.fast_paths,
        )

    def refuse(self, faults: Mapping[str, str], fix: str) -> None:
        """Raise one error for all the databases in `faults`, if there are any."""
        if not faults:
            return
        lines = [f"  {name}: {fault} ({self._tasks_of(name)})" for name, fault in sorted(faults.items())]
        count = counted(len(faults), "database")
        advice = [fix]
        if len(faults) < len(self.databases):
            expression = " and ".join(
                f"not {word}" for name in sorted(faults) for word in self._selectors(name)
            )
            advice.append(f"Or leave those tasks out: -k '{expression}'")
        raise UsageError(
            "\n".join([f"The selected tasks need {count} that cannot be used:", *lines, *advice])
        )

    def _tasks_of(self, name: str) -> str:
        ids = [task.instance_id for task in self.tasks if task.database == name]
        return f"{len(ids)} task{'s' * (len(ids) != 1)}: {some_of(ids, _TASKS_NAMED)}"

    def _selectors(self, name: str) -> list[str]:
        """Words for -k that match a database's tasks and no others."""
        own = [task.instance_id for task in self.tasks if task.database == name]
        word = f"[{name}_"
        matched = [task.instance_id for task in self.tasks if word.lower() in f"[{task.instance_id}".lower()]
        return [word] if matched == own else own


def emptiness(tables: int, has_rows: bool) -> str | None:
    """Why a database counts as empty, if it does. It would fail every task, and still give a score."""
    if not tables:
        return "is empty: it has no tables"
    return None if has_rows else "is empty: none of its tables has a row"
