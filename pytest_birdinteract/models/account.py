"""What the models of one command or run share: the pace, the cache, the cost cap and the order to stop."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from weakref import WeakSet

from pytest_birdinteract.core.errors import FatalError, UsageError
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import ModelSpec, Price, Settings
from pytest_birdinteract.core.threads import in_spare_thread
from pytest_birdinteract.core.waiting import can_pause, on_background_loop
from pytest_birdinteract.models.arguments import CALL_TIMEOUT
from pytest_birdinteract.models.cache import entry_path, has_entries, read_entry, write_entry
from pytest_birdinteract.models.calls import Call, Job
from pytest_birdinteract.models.endings import is_silent_simulator
from pytest_birdinteract.models.pacing import Pacer
from pytest_birdinteract.models.results import CallResult


@dataclass(eq=False)
class Account:
    """The limits under which models are called, and what the calls have `spent`. Any thread may use it.

    Leaving its `with` block refuses new calls, and waits until the replies on their way are cached.
    `prefix` is how messages spell options. `fatal` is the message of a fault that stopped every call.
    With `accept_errors`, calls go on however many fail in a row.
    """

    cache: Path | None = None
    max_cost: float | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    rpm: float | None = None
    retries: int = Settings.retries
    accept_errors: bool = False
    prefix: str = "--"

    def __post_init__(self) -> None:
        self.pacer = Pacer(self.rpm)
        self.lock = threading.RLock()
        self.specs: list[ModelSpec] = []
        self.spent = Usage()
        self.notes: dict[str, None] = {}
        self.fatal: str | None = None
        self._stopped: str | None = None
        self._closed = False
        self._jobs: WeakSet[Job] = WeakSet()
        self.awaited: set[Future[CallResult]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self.lock:
            self._stop_jobs("The command was stopped.")
            awaited = list(self.awaited)
        wait(awaited, CALL_TIMEOUT)
        self.close()

    def close(self) -> None:
        """Stop at once: every waiting or later call raises `FatalError`, and nothing more is written."""
        with self.lock:
            self._closed = True
            self._stop_jobs("The run was stopped.")

    def stop(self, message: str) -> FatalError:
        """Stop every call, for a fault that all would meet. Returns the error to raise."""
        with self.lock:
            self.fatal = self.fatal or message
            return self._stop_jobs(message)

    def admit(self, job: Job) -> None:
        """Raises `FatalError` if calls are stopped. Otherwise a later stop reaches the job."""
        with self.lock:
            if self._stopped:
                raise FatalError(self._stopped)
            self._jobs.add(job)

    def has_cached_replies(self) -> bool:
        if self.cache and self.cache.exists() and not self.cache.is_dir():
            raise UsageError(f"{self.prefix}cache={self.cache} is a file. Name a folder.")
        return self.cache is not None and has_entries(self.cache)

    def cached(self, spec: ModelSpec, call: Call) -> CallResult | None:
        """An earlier release may have cached a silent simulator, which is a miss."""
        found = read_entry(entry_path(self.cache, spec, call)) if self.cache else None
        return None if found and is_silent_simulator(call.request.role, found.reply) else found

    def require_money(self) -> None:
        """Raises `FatalError` once the cap is reached. Calls on their way may still add to the cost."""
        cost = self.spent.cost_usd or 0
        if self.max_cost is not None and cost >= self.max_cost:
            raise FatalError(
                f"The calls have cost ${cost:.4g}, and {self.prefix}max-cost is ${self.max_cost:g}."
            )

    def start(self, job: Job, work: Callable[[], CallResult], *, pauses: bool) -> Future[CallResult]:
        """Start an attempt where nobody has to wait for it, because an HTTP call cannot be interrupted.

        That is a thread of its own or, for work that `pauses` and a caller on an event loop, one shared loop.
        """
        with self.lock:
            job.raise_if_stopped()
            attempt = on_background_loop(work) if pauses and can_pause() else in_spare_thread(work)
            self.awaited.add(attempt)
        attempt.add_done_callback(self.awaited.discard)
        return attempt

    def keep(self, spec: ModelSpec, call: Call, result: CallResult, *, cache: bool = False) -> CallResult:
        """Count a result and have the caller record it. With `cache`, also add it to the cache."""
        entry = entry_path(self.cache, spec, call) if cache and self.cache else None
        with self.lock:
            if self._closed:
                raise FatalError(self._stopped)
            # Of two callers that sent one request at once, both get the reply that a rerun will get.
            if entry and (first := self.cached(spec, call)):
                result, entry = replace(first, usage=result.usage), None
            self.spent += result.usage
            self.notes |= dict.fromkeys(result.notes)
            call.record(result)
            try:
                if entry:
                    write_entry(entry, result)
            except OSError as error:
                self.notes[f"Some replies could not be added to {self.prefix}cache: {error.strerror}."] = None
            if result.usage.cost_usd is None and self.max_cost is not None:
                self.stop(
                    f"{spec.name} sent no token counts, so {self.prefix}max-cost cannot hold. Run without it."
                )
        return result

    def _stop_jobs(self, message: str) -> FatalError:
        self._stopped = self._stopped or message
        for job in self._jobs:
            job.stop(FatalError(self._stopped))
        return FatalError(self._stopped)
