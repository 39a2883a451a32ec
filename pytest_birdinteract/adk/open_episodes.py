"""The episodes that are open, by task id. The services of one process share them."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pytest_birdinteract.adk.messages import Refusal, Service
from pytest_birdinteract.adk.remote_services import RemoteServices
from pytest_birdinteract.reports.item_results import stop_label
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.on_demand import OnDemandRun
from pytest_birdinteract.runs.sitting import NotOpened, Sitting
from pytest_birdinteract.values.errors import HarnessError, UsageError
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Mode

if TYPE_CHECKING:
    from pytest_birdinteract.adk.sessions import AgentSession

_UNWINDING_SECONDS = 2


@dataclass
class ServedTask:
    """`joined` are the services that were told of it. It has no sitting until its mode is needed.

    `begun` is set by any request but those that announce it.
    """

    task_id: str
    joined: set[Service] = field(default_factory=set)
    begun: bool = False
    sitting: Sitting | None = None
    session: "AgentSession | None" = None
    record: EpisodeRecord | None = None
    last_used: float = field(default_factory=time.monotonic)


class OpenEpisodes:
    """Requests for one task take turns, and those for different tasks run at once."""

    def __init__(
        self,
        run: OnDemandRun,
        services: Collection[Service],
        neighbours: RemoteServices,
        say: Callable[[str], None],
    ) -> None:
        self.run = run
        self.services = services
        self._neighbours = neighbours
        self._say = say
        self._plays: dict[str, ServedTask] = {}
        self._turns = {task_id: threading.RLock() for task_id in run.task_ids}
        self._closed = False

    @contextmanager
    def joining(
        self, task_id: str, service: Service, mode: Mode | None, *, anew: bool = True
    ) -> Iterator[ServedTask]:
        """The play that another service began, or a new one if this service has already had its part."""
        with self._turn(task_id):
            play = self._plays.get(task_id)
            if play and _is_another_play(play, service, mode, anew):
                self._drop(play)
            play = self._plays.setdefault(task_id, ServedTask(task_id))
            play.joined.add(service)
            # Only the user can do without the mode, and it may hear of the task before the others do.
            if mode or service != "user":
                self._open(play, mode)
            yield play

    @contextmanager
    def playing(self, task_id: str) -> Iterator[Sitting]:
        """A fault of the harness ends the episode as an ERROR, and is a 500 from then on."""
        with self._turn(task_id):
            if (play := self._plays.get(task_id)) is None:
                raise Refusal(404, f"The task {task_id} is not initialised. Call /init_task first.")
            sitting = self._open(play, None)
            play.begun = True
            try:
                if sitting.episode.error is None:
                    yield sitting
            except HarnessError as fault:
                sitting.episode.fail(fault)
                raise self._failure(self.store(play)) from None
            if sitting.episode.error is not None:
                raise self._failure(self.store(play))

    def fail(self, task_id: str, fault: HarnessError) -> None:
        """Make the task's open episode, if it has one, an ERROR."""
        if task_id in self._turns:
            with self._turn(task_id):
                if (play := self._plays.get(task_id)) and play.sitting:
                    play.sitting.episode.fail(fault)

    def clean_up(self, task_id: str) -> None:
        if task_id in self._turns:
            with self._turn(task_id):
                if play := self._plays.get(task_id):
                    self._drop(play, "agent_finished")

    def store(self, play: ServedTask, reason: str = "abandoned") -> EpisodeRecord:
        assert play.sitting
        if play.record is None:
            episode = play.sitting.episode
            if not episode.steps and episode.error is None:
                episode.warnings.append(
                    "no call reached this process, so the agent may have played elsewhere"
                )
            play.record = play.sitting.close(reason)
            self._announce(play.record)
        return play.record

    def drop_idle(self, seconds: float) -> None:
        for task_id, play in list(self._plays.items()):
            if time.monotonic() - play.last_used > seconds and self._turns[task_id].acquire(blocking=False):
                try:
                    if self._plays.get(task_id) is play and time.monotonic() - play.last_used > seconds:
                        self._drop(play)
                finally:
                    self._turns[task_id].release()

    def close(self) -> None:
        """An episode with a request in flight is an ERROR. The others are scored as they stand."""
        self._closed = True
        busy = [task_id for task_id, turn in self._turns.items() if not turn.acquire(blocking=False)]
        for play in filter(None, map(self._plays.get, busy)):
            if play.sitting:
                play.sitting.interrupt()
        give_up = time.monotonic() + _UNWINDING_SECONDS
        for task_id in busy:
            self._turns[task_id].acquire(timeout=max(give_up - time.monotonic(), 0))
        for play in list(self._plays.values()):
            if play.sitting and not play.sitting.episode.done:
                warning = "the server was stopped with episodes open, and they are scored as they stood"
                self.run.warn(play.sitting.episode.ruleset.name, warning)
            self._drop(play)

    @contextmanager
    def _turn(self, task_id: str) -> Iterator[None]:
        try:
            self.run.require_task(task_id)
        except UsageError as error:
            raise Refusal(404, str(error)) from None
        turn = self._turns[task_id]
        while self._closed or not turn.acquire(timeout=0.5):
            if self._closed:
                raise Refusal(503, "The server is stopping.")
        try:
            yield
        finally:
            if play := self._plays.get(task_id):
                play.last_used = time.monotonic()
            turn.release()

    def _open(self, play: ServedTask, mode: Mode | None) -> Sitting:
        if play.sitting and play.sitting.episode.error is not None:
            raise self._failure(self.store(play))
        if play.sitting:
            return play.sitting
        try:
            play.sitting = Sitting(
                self.run,
                play.task_id,
                replace(self.run.settings, mode=mode or self.run.settings.mode),
                user=self._neighbours.user(),
                adapt=self._neighbours.adapt,
                own_database=self._neighbours.grades_here(self.services),
            )
        except NotOpened as error:
            del self._plays[play.task_id]
            self._announce(error.record)
            raise self._failure(error.record) from None
        except HarnessError as error:
            del self._plays[play.task_id]
            raise Refusal(503, f"No more episodes start: {error}") from None
        return play.sitting

    def _drop(self, play: ServedTask, reason: str = "abandoned") -> None:
        self._plays.pop(play.task_id, None)
        if play.sitting:
            self.store(play, reason)

    def _announce(self, record: EpisodeRecord) -> None:
        if record.error:
            self._say(one_line(f"{record.item_id}: ERROR: {record.error}"))
        elif self.run.way_in.kept:
            self._say(f"{record.item_id}: {record.status}, reward {record.reward:g} ({record.stop_reason})")

    @staticmethod
    def _failure(record: EpisodeRecord) -> Refusal:
        # The cause may quote a simulator's prompt, which holds the gold.
        cause = stop_label(record.stop_reason)
        return Refusal(500, f"The episode ended as an ERROR: {cause}. The server's output has the cause.")


def _is_another_play(play: ServedTask, service: Service, mode: Mode | None, anew: bool) -> bool:
    """A request that is merely sent twice, with no call in between, starts nothing."""
    if play.sitting is None:
        return False
    episode = play.sitting.episode
    if mode not in (None, episode.ruleset.name):
        return True
    return anew and (episode.done or (service in play.joined and play.begun))
