"""A set's first database, as a task's SQL and its agent see it."""

from contextlib import closing, contextmanager

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.registry import connect, host_databases
from pytest_birdinteract.episode.documentation import Documentation, documented_by_itself
from pytest_birdinteract.sets.loading import load_task_set


class Seen:
    def __init__(self, definition, database):
        self.database = database
        self.documentation = Documentation(documented_by_itself(definition, database), frozenset())

    def rows(self, sql):
        """From a fresh copy. The shared one must agree, if it takes the SQL."""
        with self.database.fresh_copy() as session:
            result = session.run([sql])
        assert result.error is None, result.error
        assert self.database.read([sql]) in (None, result)
        return result.rows


@contextmanager
def looking_at(path, **settings):
    task_set = load_task_set(str(path))
    name = task_set.tasks[0].database
    with (
        closing(host_databases(task_set, task_set.tasks, Settings(str(path), **settings), "looking")) as host,
        closing(connect(host.access)) as engine,
        closing(engine.open(name)) as database,
    ):
        yield Seen(task_set.databases[name], database)
