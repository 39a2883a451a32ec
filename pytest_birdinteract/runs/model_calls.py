"""A run's calls to its models: each is replayed from the journal, or made and written to it."""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.errors import ProviderError
from pytest_birdinteract.core.fingerprints import request_fingerprint
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Role, Settings
from pytest_birdinteract.models.account import Account
from pytest_birdinteract.models.arguments import model_option
from pytest_birdinteract.models.calls import Call, Job
from pytest_birdinteract.models.endings import is_silent_simulator
from pytest_birdinteract.models.journal import Journal, JournalEntry
from pytest_birdinteract.models.model import Model
from pytest_birdinteract.models.results import CallResult


@dataclass
class _Try:
    """One try at an item: the results that are left to replay, and how often it sent each request."""

    job: Job
    earlier: dict[str, deque[CallResult]]
    sent: Counter[str] = field(default_factory=Counter)


class ModelCalls:
    """A run's models, behind its journal. Any thread may call it.

    `journal` is a folder, which may hold the replies of an earlier try.
    """

    def __init__(self, settings: Settings, journal: Path | None) -> None:
        self.account = Account(
            cache=settings.cache,
            max_cost=settings.max_cost,
            prices=settings.prices,
            rpm=settings.rpm,
            retries=settings.retries,
            accept_errors=settings.accept_errors,
            prefix="--birdi-",
        )
        self._models = {role: Model(spec, self.account, role) for role, spec in settings.models.items()}
        self._journal = Journal(journal)
        # The account holds it while a result is recorded.
        self._lock = self.account.lock
        self._tries: dict[str, _Try] = {}

    def check(self) -> None:
        """Raises `UsageError`."""
        for model in self._models.values():
            model.check()

    def begin(self, item_id: str) -> None:
        """Start an item, or start it again: its calls first get the replies that it has already received."""
        with self._lock:
            self.finish(item_id)
            self._tries[item_id] = _Try(Job(item_id), self._journal.results(item_id))

    def finish(self, item_id: str) -> None:
        """End the item's waits and retries. A reply that is on its way is still counted."""
        with self._lock:
            if current := self._tries.get(item_id):
                current.job.stop(ProviderError("The episode ended before the model replied."))
                current.earlier.clear()
                current.sent.clear()

    def forget(self, item_id: str) -> None:
        """Free what is kept of a finished item that will never be played again. The totals stay."""
        with self._lock:
            self._tries.pop(item_id, None)
            self._journal.by_item.pop(item_id, None)

    def complete(
        self, item_id: str, repeat: int, request: ModelRequest, on_wait: Callable[[float], None]
    ) -> ModelReply:
        """`on_wait` is told of the seconds that must not count against the episode's deadline."""
        role, fingerprint = request.role, request_fingerprint(request)
        # Never by position for the user: an outside agent may ask something else when it plays again.
        key = "next" if request.in_sequence and role == "agent" else fingerprint
        with self._lock:
            if item_id not in self._tries:
                self.begin(item_id)
            current = self._tries[item_id]
            self.account.admit(current.job)
            if role not in self._models:
                option = model_option(self.account.prefix, role)
                raise self.account.stop(f"The {role} needs a model. Add {option}=NAME.")
            current.job.raise_if_stopped()
            occurrence = current.sent[fingerprint]
            current.sent[fingerprint] += 1
            if earlier := current.earlier.get(key):
                result = earlier.popleft()
                if not is_silent_simulator(role, result.reply):
                    return result.deliver()
        record = partial(self._record, current, role, key)
        # The run itself starts no episode past the cost cap.
        call = Call(current.job, request, fingerprint, repeat, occurrence, record, on_wait, capped=False)
        return self._models[role].answer(call)

    def add_usage(self, item_id: str, usage: Usage) -> None:
        """Count what an agent spent through a client of its own."""
        with self._lock:
            # A full disk is reported where the episode is stored.
            with suppress(OSError):
                self._journal.add(JournalEntry(item_id, "agent", None, CallResult(usage)))
            if usage.cost_usd is None and self.account.max_cost is not None:
                self.account.stop(
                    "add_usage got no cost_usd, so --birdi-max-cost cannot hold. Pass the cost."
                )

    def usage(self, item_id: str) -> dict[Role, Usage]:
        """All that the run paid for the item, earlier tries and unusable replies included."""
        with self._lock:
            return dict(self._journal.by_item.get(item_id, {}))

    def total_usage(self) -> dict[Role, Usage]:
        with self._lock:
            return dict(self._journal.total)

    @property
    def notes(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(self._journal.notes | self.account.notes)

    @property
    def warnings(self) -> tuple[str, ...]:
        retirements = filter(None, (model.retirement for model in self._models.values()))
        with self._lock:
            return tuple(dict.fromkeys([*retirements, *self._journal.warnings]))

    def _record(self, made_by: _Try, role: Role, key: str, result: CallResult) -> None:
        item_id = made_by.job.name
        replayable = not result.unusable and self._tries.get(item_id) is made_by
        try:
            self._journal.add(JournalEntry(item_id, role, key if replayable else None, result))
        except OSError as error:
            raise self.account.stop(
                f"Cannot save a model reply in the run folder: {error.strerror}. "
                "Free some disk space, or make the folder writable."
            ) from None
