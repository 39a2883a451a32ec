"""One play of one task in a run with no plan. It stays open between calls, until somebody closes it."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.runs.chosen import chosen_user
from pytest_birdinteract.runs.item_run import ItemRun
from pytest_birdinteract.runs.on_demand import INTERRUPTED, OnDemandRun
from pytest_birdinteract.simulator.question import User
from pytest_birdinteract.values.errors import FatalError, HarnessError
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Settings


class NotOpened(HarnessError):
    """The episode could not start, and `record` is the ERROR that was stored for it."""

    def __init__(self, record: EpisodeRecord) -> None:
        super().__init__(record.error)
        self.record = record


class Sitting:
    """`settings` give it its own mode and deadline. Raises `FatalError` once the run starts no more.

    Without `own_database`, SQL runs in another process, so the task's set-up and clean-up do not run here.
    """

    def __init__(
        self,
        run: OnDemandRun,
        task_id: str,
        settings: Settings,
        *,
        user: User | None = None,
        adapt: Callable[[Ruleset, str], Ruleset] | None = None,
        own_database: bool = True,
    ) -> None:
        self._run = run
        self._closing = threading.Lock()
        self._resources = ExitStack()
        item = run.plan(task_id, settings.mode)
        self._resources.callback(run.forget, item.id)
        with self._resources as on_failure:
            self.seat = seat = ItemRun(run.player, item.id)
            task = seat.assignment.task
            if not own_database:
                task = replace(task, preprocess_sql=(), clean_up_sql=())
            try:
                self._state = on_failure.enter_context(seat.database(task))
                self.episode = seat.open_episode(
                    task,
                    self._state,
                    user or chosen_user(seat),
                    settings=settings,
                    adapt=adapt,
                )
            except Exception as error:
                raise NotOpened(seat.fail(error)) from None
            self._resources = on_failure.pop_all()

    def interrupt(self) -> None:
        """Make an undecided episode an ERROR, from any thread, and cut short whatever is in flight."""
        self.seat.abort(FatalError(INTERRUPTED))

    def close(self, reason: str = "agent_finished") -> EpisodeRecord:
        """Store the episode and free its database. Closing it again gives the same record."""
        with self._closing, self._resources:
            if self.seat.record is not None:
                return self.seat.record
            self.episode.stop(reason)
            return self.seat.close_episode(self.episode, self._state)
