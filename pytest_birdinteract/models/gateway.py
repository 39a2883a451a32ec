"""The one place where a run calls models: it holds the keys, the pace, the cost and the replies."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.errors import FatalError, ProviderError, SimulatorError, UsageError
from pytest_birdinteract.core.fingerprints import request_fingerprint
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Role, Settings
from pytest_birdinteract.models.cache import ReplyCache, read_entry, write_entry
from pytest_birdinteract.models.client import ModelClient
from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.journal import CallResult, ItemCalls, Journal, JournalEntry
from pytest_birdinteract.models.library import start_import
from pytest_birdinteract.models.pacing import Pacer

_TRIES_FOR_A_USABLE_REPLY = 3
_LONGEST_RETRY_AFTER = 900
_IMPORT_POLL = 0.2
_ERRORS_IN_A_ROW_TO_STOP = 10
# The HTTP client's own timeout goes first where it can, because it also closes the connection.
_TIMEOUT_GRACE = 0.5


@dataclass(frozen=True)
class _Call:
    """One request on its way to a model, with the places where its result is kept."""

    item_calls: ItemCalls
    request: ModelRequest
    journal_key: str
    cache_entry: Path | None
    on_wait: Callable[[float], None]

    def sleep(self, seconds: float) -> None:
        self.item_calls.raise_if_stopped()
        self.on_wait(seconds)
        self.item_calls.sleep(seconds)


class ModelGateway:
    """A run's access to its models.

    Any thread may call it. `journal` is a folder, which may hold the replies of an earlier try.
    """

    def __init__(self, settings: Settings, journal: Path | None) -> None:
        self._settings = settings
        self._journal = Journal(journal)
        self._cache = ReplyCache(settings.cache) if settings.cache else None
        self._pacer = Pacer(settings.rpm)
        self._lock = threading.RLock()
        self._items: dict[str, ItemCalls] = {}
        self._clients: dict[Role, ModelClient] = {}
        self._connecting = threading.Lock()
        self._closed = False
        self._failed_in_a_row: dict[Role, set[str]] = defaultdict(set)
        self._cache_notes: tuple[str, ...] = ()
        self.fatal: str | None = None

    def check(self) -> None:
        """Raises `UsageError`. A cache may answer every call, so with one the checks wait for a miss."""
        if not (self._cache and self._cache.has_entries()):
            self._connect()

    def begin(self, item_id: str) -> None:
        """Start an item, or start it again: its calls first get the replies that it has already received."""
        with self._lock:
            self.finish(item_id)
            self._items[item_id] = ItemCalls(item_id, self._journal.results(item_id))

    def finish(self, item_id: str) -> None:
        """End the item's waits and retries. A reply that is on its way is still counted."""
        with self._lock:
            if item_calls := self._items.get(item_id):
                item_calls.stop(ProviderError("The episode ended before the model replied."))

    def forget(self, item_id: str) -> None:
        """Free what is kept of a finished item that will never be played again. The totals stay."""
        with self._lock:
            self._items.pop(item_id, None)
            self._journal.by_item.pop(item_id, None)

    def complete(
        self, item_id: str, repeat: int, request: ModelRequest, on_wait: Callable[[float], None]
    ) -> ModelReply:
        """`on_wait` is told of the seconds that must not count against the episode's deadline."""
        item_calls = self._calls_of(item_id)
        if (spec := self._settings.models.get(request.role)) is None:
            option = "--birdi-model" if request.role == "agent" else f"--birdi-{request.role}-model"
            raise self._stop(f"The {request.role} needs a model. Add {option}=NAME.")
        request_hash = request_fingerprint(request)
        # Never by position for the user: an outside agent may ask something else when it plays again.
        key = "next" if request.in_sequence and request.role == "agent" else request_hash
        replayed, occurrence = item_calls.advance(key, request_hash)
        if replayed:
            return replayed.deliver()
        entry = self._cache.path(spec, request_hash, repeat, occurrence) if self._cache else None
        call = _Call(item_calls, request, key, entry, on_wait)
        if entry and (cached := read_entry(entry)):
            return self._keep(call, cached.from_cache()).deliver()
        return self._fetch_usable(call).deliver()

    def add_usage(self, item_id: str, usage: Usage) -> None:
        """Count what an agent spent through a client of its own."""
        with self._lock:
            # A full disk is reported where the episode is stored.
            with suppress(OSError):
                self._journal.add(JournalEntry(item_id, "agent", None, CallResult(usage)))
            if usage.cost_usd is None and self._settings.max_cost is not None:
                self._stop("add_usage got no cost_usd, so --birdi-max-cost cannot hold. Pass the cost.")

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
            return (*self._journal.notes, *self._cache_notes)

    @property
    def warnings(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(self._journal.warnings)

    def close(self) -> None:
        """Every waiting or later call raises `FatalError`, and nothing more is written."""
        with self._lock:
            self._closed = True
            self._stop_items()

    def _calls_of(self, item_id: str) -> ItemCalls:
        with self._lock:
            if self.fatal or self._closed:
                raise self._stop_items()
            if item_id not in self._items:
                self.begin(item_id)
            return self._items[item_id]

    def _stop(self, message: str) -> FatalError:
        with self._lock:
            self.fatal = self.fatal or message
            return self._stop_items()

    def _stop_items(self) -> FatalError:
        message = self.fatal or "The run was stopped."
        for item_calls in self._items.values():
            item_calls.stop(FatalError(message))
        return FatalError(message)

    def _connect(self) -> dict[Role, ModelClient]:
        with self._connecting:
            if not self._clients:
                self._clients = {role: ModelClient(role, self._settings) for role in self._settings.models}
            return self._clients

    def _fetch_usable(self, call: _Call) -> CallResult:
        while not start_import().done():
            call.sleep(_IMPORT_POLL)
        try:
            client = self._connect()[call.request.role]
        except UsageError as error:
            raise self._stop(f"A call is not in the cache. {error}" if self._cache else str(error)) from None
        for _ in range(_TRIES_FOR_A_USABLE_REPLY):
            result, started = self._fetch(call, client)
            if not result.unusable:
                return result
            call.on_wait(time.monotonic() - started)
        error_type = SimulatorError if call.request.role == "user" else ProviderError
        raise error_type(
            f"There was no usable reply from {client.title} in {_TRIES_FOR_A_USABLE_REPLY} tries: "
            f"the last {result.unusable}."
        )

    def _fetch(self, call: _Call, client: ModelClient) -> tuple[CallResult, float]:
        """A result, and when the attempt that got it started."""
        failures, successes = 0, self._pacer.successes
        while True:
            self._pacer.wait_for_turn(call.sleep)
            started = time.monotonic()
            try:
                with self._pacer.attempt():
                    return self._attempt(call, client), started
            except CallFault as raised:
                fault = raised
            self._raise_if_lasting(fault, call, client)
            # A limit that lets other calls through is a queue, and waiting in it uses up no retries.
            queued = fault.kind is FaultKind.RATE_LIMIT
            backoff = self._pacer.failed(
                fault, 0 if queued and self._pacer.successes > successes else failures
            )
            call.on_wait(time.monotonic() - started)
            failures += 1
            if queued and failures > self._settings.retries:
                self._pacer.await_success(successes, call.sleep)
            if queued and self._pacer.successes > successes:
                failures, successes = 0, self._pacer.successes
            if failures > self._settings.retries:
                tries = "1 try" if failures == 1 else f"{failures} tries"
                raise self._give_up(call, f"A call to {client.title} failed after {tries} ({fault})")
            call.sleep(backoff)

    def _attempt(self, call: _Call, client: ModelClient) -> CallResult:
        """Raises `CallFault`. The HTTP client times only silence, so the whole attempt is timed here."""
        # Whoever takes it first decides whether the reply came in time.
        first = threading.Lock()

        def work() -> CallResult:
            try:
                result = client.call(call.request)
            except CallFault as fault:
                if fault.paid:
                    self._keep(call, CallResult(fault.paid, unusable="was a fault of the provider"))
                raise
            if not first.acquire(blocking=False):
                return self._keep(call, CallResult(result.usage, unusable="came too late"))
            with self._lock:
                self._failed_in_a_row[call.request.role].clear()
            return self._keep(call, result)

        limit = min(client.timeout + _TIMEOUT_GRACE, threading.TIMEOUT_MAX) if client.timeout else None
        attempt = call.item_calls.run(work, limit, pauses=client.pauses)
        if not attempt.done() and first.acquire(blocking=False):
            raise CallFault(FaultKind.TRANSIENT, f"no whole reply within the timeout of {client.timeout:g} s")
        return attempt.result()

    def _raise_if_lasting(self, fault: CallFault, call: _Call, client: ModelClient) -> None:
        """Raises the error for a fault that waiting cannot cure."""
        if advice := client.advice(fault):
            raise self._stop(advice)
        if fault.kind is FaultKind.OVERFLOW:
            raise ProviderError(f"The prompt does not fit the context window of {client.title} ({fault})")
        if fault.kind is FaultKind.FILTERED:
            raise ProviderError(f"A content filter stopped a call to {client.title} ({fault})")
        if fault.kind is FaultKind.PERMANENT:
            raise self._give_up(call, f"A call to {client.title} was refused ({fault})")
        if fault.retry_after and fault.retry_after > _LONGEST_RETRY_AFTER:
            minutes = f"{fault.retry_after / 60:,.0f} minutes"
            raise self._stop(f"The provider of {client.title} asks for a wait of {minutes} ({fault})")

    def _give_up(self, call: _Call, message: str) -> ProviderError | FatalError:
        """The error for one item, until so many fail in a row that the fault cannot be theirs."""
        with self._lock:
            failed = self._failed_in_a_row[call.request.role]
            failed.add(call.item_calls.item_id)
            # A resumed run plays its errors one after another, and a stop could not be accepted.
            if len(failed) < _ERRORS_IN_A_ROW_TO_STOP or self._settings.accept_errors:
                return ProviderError(message)
            return self._stop(
                f"{len(failed)} episodes in a row met a provider error, with no reply between them. "
                f"Check the provider and the model's options. The last: {message}"
            )

    def _keep(self, call: _Call, result: CallResult) -> CallResult:
        """Put a result on disk before anybody acts on it."""
        entry = None if result.unusable else call.cache_entry
        with self._lock:
            if self._closed:
                raise self._stop_items()
            # Of two episodes that sent one request at once, both get the reply that a rerun will get.
            if entry and (first := read_entry(entry)):
                result, entry = replace(first, usage=result.usage), None
            item_id = call.item_calls.item_id
            replayable = not result.unusable and self._items.get(item_id) is call.item_calls
            try:
                self._journal.add(
                    JournalEntry(item_id, call.request.role, call.journal_key if replayable else None, result)
                )
            except OSError as error:
                raise self._stop(
                    f"Cannot save a model reply in the run folder: {error.strerror}. "
                    "Free some disk space, or make the folder writable."
                ) from None
            if entry:
                self._store(entry, result)
            if result.usage.cost_usd is None and self._settings.max_cost is not None:
                name = self._settings.models[call.request.role].name
                self._stop(f"{name} sent no token counts, so --birdi-max-cost cannot hold. Run without it.")
        return result

    def _store(self, entry: Path, result: CallResult) -> None:
        try:
            write_entry(entry, result)
        except OSError as error:
            self._cache_notes = (f"Some replies could not be added to --birdi-cache: {error.strerror}.",)
