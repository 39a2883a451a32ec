"""The episodes that are open, by task id and episode id. The services of one process share them."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

from pytest_birdinteract.core.errors import HarnessError, UsageError
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.entry.services.messages import PlayKey, Refusal, Service
from pytest_birdinteract.entry.services.remote_services import RemoteServices
from pytest_birdinteract.entry.services.sessions import AgentSession
from pytest_birdinteract.reports.item_results import stop_label
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.item_run import ItemRun, NotOpened
from pytest_birdinteract.runs.on_demand import OnDemandTasks

_SECONDS_TO_STOP = 2


@dataclass
class ServedTask:
    """An episode that clients have initialised, and what the services know of it.

    - `item_run` is None until the episode's mode is needed.
    - `joined` are the services that got `/init_task` or `/init_session` for it.
    - `begun` is set by any other request.
    - `orchestrated` says that the user service joined before it began, as it does when an agent plays.
    - `fault` is the first failure of `/ask`.
    """

    key: PlayKey
    joined: set[Service] = field(default_factory=set)
    begun: bool = False
    orchestrated: bool = False
    fault: HarnessError | None = None
    item_run: ItemRun | None = None
    session: AgentSession | None = None
    record: EpisodeRecord | None = None
    last_used: float = field(default_factory=time.monotonic)

    @property
    def player(self) -> str:
        """Who played. The orchestrator's oracle and its test harness call the database directly."""
        return "model" if self.session else "agent" if self.orchestrated else "direct"


class OpenEpisodes:
    """A server's open episodes. Each has a lock, so its requests are answered one at a time."""

    def __init__(
        self,
        tasks: OnDemandTasks,
        services: Collection[Service],
        remote: RemoteServices,
        say: Callable[[str], None],
    ) -> None:
        self.tasks = tasks
        self.services = services
        self._remote = remote
        self._say = say
        self._served: dict[PlayKey, ServedTask] = {}
        # A lock lasts while a request uses it, since clients may make up any number of ids.
        self._locks: WeakValueDictionary[PlayKey, threading.RLock] = WeakValueDictionary()
        self._making_locks = threading.Lock()
        self._closed = False

    @contextmanager
    def joining(
        self, key: PlayKey, service: Service, mode: Mode | None, *, anew: bool = True
    ) -> Iterator[ServedTask]:
        """Join the episode that another service initialised, or start a new one in place of a used one."""
        with self._locked(key):
            served = self._served.get(key)
            if served and _starts_new_episode(served, service, mode, anew):
                self._drop(served)
            served = self._served.setdefault(key, ServedTask(key))
            served.joined.add(service)
            # Only the user can do without the mode, and it may hear of the task before the others do.
            if mode or service != "user":
                self._open(served, mode)
            yield served

    @contextmanager
    def playing(self, key: PlayKey) -> Iterator[ItemRun]:
        """Hold the episode for one request. After a fault of the harness, it is an ERROR and answers 500."""
        with self._locked(key):
            if (served := self._served.get(key)) is None:
                which = f" with the episode_id {key.episode_id!r}" if key.episode_id else ""
                raise Refusal(
                    404, f"The task {key.task_id} is not initialised{which}. Call /init_task first."
                )
            item_run = self._open(served, None)
            served.begun = True
            try:
                if item_run.episode.error is None:
                    yield item_run
            except HarnessError as fault:
                item_run.episode.fail(fault)
                raise self._failure(self.store(served)) from None
            if item_run.episode.error is not None:
                raise self._failure(self.store(served))

    @contextmanager
    def asking(self, key: PlayKey) -> Iterator[ItemRun]:
        """`playing`, but a fault is a 500 for this question only. The episode is still stored as an ERROR.

        The ADK's agent ignores the status, and would take a failing `/submit` for a wrong answer.
        """
        with self.playing(key) as item_run:
            served = self._served[key]
            try:
                with item_run.episode.outlasting_faults():
                    yield item_run
            except HarnessError as fault:
                served.fault = served.fault or fault
                self._say(one_line(f"{key.task_id}: a question failed: {fault}"))
                raise Refusal(500, _error_detail(fault.stop_reason)) from None

    def fail(self, key: PlayKey, fault: HarnessError) -> None:
        """Make the task's open episode, if it has one, an ERROR."""
        if key.task_id in self.tasks.task_ids:
            with self._locked(key):
                if (served := self._served.get(key)) and served.item_run:
                    served.item_run.episode.fail(fault)

    def clean_up(self, key: PlayKey) -> None:
        if key.task_id in self.tasks.task_ids:
            with self._locked(key):
                if served := self._served.get(key):
                    self._drop(served, "agent_finished")

    def store(self, served: ServedTask, reason: str = "abandoned") -> EpisodeRecord:
        assert served.item_run
        if served.record is None:
            episode = served.item_run.episode
            if not episode.steps and episode.error is None:
                episode.warnings.append(
                    "no call reached this process, so the agent may have played elsewhere"
                )
            if served.fault:
                episode.overrule(served.fault)
            # Without a call, there is no telling who played.
            if episode.steps or served.session:
                self.tasks.run.writer.name_player(served.item_run.item.id, served.player)
            served.record = served.item_run.close(reason)
            self._announce(served.record)
        return served.record

    def drop_idle(self, seconds: float) -> None:
        for key, served in list(self._served.items()):
            lock = self._lock_of(key)
            if time.monotonic() - served.last_used > seconds and lock.acquire(blocking=False):
                try:
                    if self._served.get(key) is served and time.monotonic() - served.last_used > seconds:
                        self._drop(served)
                finally:
                    lock.release()

    def close(self) -> None:
        """An episode that is still undecided is an ERROR, since its agent was not done with it."""
        self._closed = True
        with self._making_locks:
            locks = dict(self._locks)
        busy = [key for key, lock in locks.items() if not lock.acquire(blocking=False)]
        for served in filter(None, map(self._served.get, busy)):
            if served.item_run:
                served.item_run.interrupt()
        give_up = time.monotonic() + _SECONDS_TO_STOP
        for key in busy:
            locks[key].acquire(timeout=max(give_up - time.monotonic(), 0))
        for served in list(self._served.values()):
            if served.item_run and not served.item_run.episode.done:
                served.item_run.interrupt("The server was stopped while the episode was open.")
            self._drop(served)

    @contextmanager
    def _locked(self, key: PlayKey) -> Iterator[None]:
        try:
            self.tasks.require_task(key.task_id)
        except UsageError as error:
            raise Refusal(404, str(error)) from None
        lock = self._lock_of(key)
        while self._closed or not lock.acquire(timeout=0.5):
            if self._closed:
                raise Refusal(503, "The server is stopping.")
        try:
            yield
        finally:
            if served := self._served.get(key):
                served.last_used = time.monotonic()
            lock.release()

    def _lock_of(self, key: PlayKey) -> "threading.RLock":
        with self._making_locks:
            return self._locks.setdefault(key, threading.RLock())

    def _open(self, served: ServedTask, mode: Mode | None) -> ItemRun:
        if served.item_run and served.item_run.episode.error is not None:
            raise self._failure(self.store(served))
        if served.item_run:
            return served.item_run
        settings = self.tasks.run.settings
        try:
            served.item_run = self.tasks.open(
                served.key.task_id,
                replace(settings, mode=mode or settings.mode),
                user=self._remote.user(served.key.episode_id),
                adapt=partial(self._remote.adapt, episode_id=served.key.episode_id),
                own_database=self._remote.grades_here(self.services),
            )
        except NotOpened as error:
            del self._served[served.key]
            self._announce(error.record)
            raise self._failure(error.record) from None
        except HarnessError as error:
            del self._served[served.key]
            raise Refusal(503, f"No more episodes start: {error}") from None
        if "user" not in self.services and "agent" not in self.services:
            # The questions go to another process.
            served.item_run.episode.questions.can_ask = False
        return served.item_run

    def _drop(self, served: ServedTask, reason: str = "abandoned") -> None:
        self._served.pop(served.key, None)
        if served.item_run:
            self.store(served, reason)

    def _announce(self, record: EpisodeRecord) -> None:
        if record.error:
            self._say(one_line(f"{record.item_id}: ERROR: {record.error}"))
        elif self.tasks.kept:
            self._say(f"{record.item_id}: {record.status}, reward {record.reward:g} ({record.stop_reason})")

    @staticmethod
    def _failure(record: EpisodeRecord) -> Refusal:
        return Refusal(500, _error_detail(record.stop_reason))


def _error_detail(stop_reason: str) -> str:
    # The cause may quote a simulator's prompt, which holds the gold.
    return f"The episode ended as an ERROR: {stop_label(stop_reason)}. The server's output has the cause."


def _starts_new_episode(served: ServedTask, service: Service, mode: Mode | None, anew: bool) -> bool:
    """Whether an init request replaces the open episode. One that is merely sent twice does not."""
    if served.item_run is None:
        return False
    episode = served.item_run.episode
    if mode not in (None, episode.ruleset.name):
        return True
    return anew and (episode.done or (service in served.joined and served.begun))
