"""A model that anything can call: it answers from the cache, or calls the provider until it has a reply."""

import threading
import time
from dataclasses import replace

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.errors import HarnessError, ProviderError, SimulatorError, UsageError
from pytest_birdinteract.core.fingerprints import request_fingerprint
from pytest_birdinteract.core.settings import ModelSpec, Role
from pytest_birdinteract.models.account import Account
from pytest_birdinteract.models.arguments import Arguments
from pytest_birdinteract.models.calls import Call, Job
from pytest_birdinteract.models.client import Client, Resend
from pytest_birdinteract.models.faults import CallFault, FaultKind
from pytest_birdinteract.models.library import start_import
from pytest_birdinteract.models.pacing import Retries
from pytest_birdinteract.models.results import CallResult

_TRIES_FOR_A_USABLE_REPLY = 3
_LONGEST_RETRY_AFTER = 900
_IMPORT_POLL = 0.2
_ERRORS_IN_A_ROW_TO_STOP = 10
# The HTTP client's own timeout goes first where it can, because it also closes the connection.
_TIMEOUT_GRACE = 0.5


class Model:
    """A model's name and arguments, called under an account's limits. Any thread may call it.

        with Account(cache=folder, max_cost=2) as account:
            model = Model(ModelSpec("gpt-5.4"), account)
            print(model.ask("Say this more briefly: ...").content, account.spent.cost_usd)

    `role` is its part in a run, if it has one.
    """

    def __init__(self, spec: ModelSpec, account: Account, role: Role | None = None) -> None:
        self.spec = spec
        self._account = account
        self._role = role
        self._client: Client | None = None
        self._connecting = threading.Lock()
        self._failed_in_a_row: set[str] = set()
        account.specs.append(spec)

    def check(self) -> None:
        """Raises `UsageError` if it cannot be called. With a filled cache, that waits for the first miss."""
        if not self._account.has_cached_replies():
            self._connect()

    @property
    def retirement(self) -> str | None:
        """A warning, if the model is retired or soon will be. It is known once a call could be made."""
        return self._client.retirement if self._client else None

    def ask(self, prompt: str | ModelRequest, *, accept: str | None = None, repeat: int = 0) -> ModelReply:
        """The reply to a text, or to a whole request. Each `repeat` has its own entry in the cache.

        Raises `FatalError` if no other call could be made either, as at the cost cap.
        Raises `ProviderError` or `ContextOverflow` if only this one failed.
        """
        if isinstance(prompt, str):
            prompt = ModelRequest("agent", [{"role": "user", "content": prompt}])
        prompt = replace(prompt, accept=accept or prompt.accept)
        fingerprint = request_fingerprint(prompt)
        return self.answer(Call(Job(f"{fingerprint} {repeat}"), prompt, fingerprint, repeat))

    def answer(self, call: Call) -> ModelReply:
        """As `ask`, for a caller that records the results or may stop the call."""
        self._account.admit(call.job)
        if cached := self._account.cached(self.spec, call):
            return self._account.keep(self.spec, call, cached.from_cache()).deliver()
        return self._fetch(call, self._client_for(call)).deliver()

    def _connect(self) -> Client:
        with self._connecting:
            self._client = self._client or Client(self.spec, self._role, self._account)
            return self._client

    def _client_for(self, call: Call) -> Client:
        while not start_import().done():
            call.on_wait(_IMPORT_POLL)
            call.job.wait(_IMPORT_POLL, start_import())
        try:
            return self._connect()
        except UsageError as error:
            missed = "A call is not in the cache. " if self._account.cache else ""
            raise self._account.stop(f"{missed}{error}") from None

    def _fetch(self, call: Call, client: Client) -> CallResult:
        """The retry loop: a call goes again after a refused default, a passing fault or an unusable reply."""
        account, arguments, unusable = self._account, client.adjustments.arguments_for(call.request), 0
        retries = Retries(account.pacer, account.retries)
        while True:
            account.pacer.wait_for_turn(call.sleep)
            if call.capped:
                account.require_money()
            started = time.monotonic()
            outcome = self._attempt(call, client, arguments)
            if isinstance(outcome, CallResult) and not outcome.unusable:
                return outcome
            call.on_wait(time.monotonic() - started)
            match outcome:
                case Resend():
                    arguments = outcome.arguments
                case CallFault():
                    self._wait_out(outcome, call, client, retries)
                case CallResult():
                    unusable, retries = unusable + 1, Retries(account.pacer, account.retries)
                    if unusable == _TRIES_FOR_A_USABLE_REPLY:
                        raise (SimulatorError if call.request.role == "user" else ProviderError)(
                            f"There was no usable reply from {client.title} in {unusable} tries: "
                            f"the last {outcome.unusable}."
                        )

    def _attempt(self, call: Call, client: Client, arguments: Arguments) -> CallResult | CallFault | Resend:
        """The HTTP client times only silence, so the whole attempt is timed here."""
        account = self._account
        # Whoever takes it first decides whether the reply came in time.
        first = threading.Lock()

        def work() -> CallResult:
            try:
                result = client.send(call.request, arguments)
            except CallFault as fault:
                if fault.paid:
                    account.keep(
                        self.spec, call, CallResult(fault.paid, unusable="was a fault of the provider")
                    )
                raise
            if first.acquire(blocking=False):
                self._failed_in_a_row.clear()
            else:
                result = CallResult(result.usage, unusable="came too late")
            return account.keep(self.spec, call, result, cache=not result.unusable)

        timeout = client.timeout(arguments)
        limit = min(timeout + _TIMEOUT_GRACE, threading.TIMEOUT_MAX) if timeout else None
        try:
            with account.pacer.attempt():
                attempt = account.start(call.job, work, pauses=client.pauses)
                call.job.wait(limit, attempt)
                if not attempt.done() and first.acquire(blocking=False):
                    account.awaited.discard(attempt)
                    late = f"no whole reply within the timeout of {timeout:g} s"
                    raise CallFault(FaultKind.TRANSIENT, late)
                return attempt.result()
        except (CallFault, Resend) as outcome:
            return outcome

    def _wait_out(self, fault: CallFault, call: Call, client: Client, retries: Retries) -> None:
        """Wait until the call may be sent again, or raise the error for a fault that waiting cannot cure."""
        if advice := client.advice(fault):
            raise self._account.stop(advice)
        if fault.kind is FaultKind.OVERFLOW:
            raise ProviderError(f"The prompt does not fit the context window of {client.title} ({fault})")
        if fault.kind is FaultKind.FILTERED:
            raise ProviderError(f"A content filter stopped a call to {client.title} ({fault})")
        if fault.kind is FaultKind.PERMANENT:
            raise self._give_up(call, f"A call to {client.title} was refused ({fault})")
        if fault.retry_after and fault.retry_after > _LONGEST_RETRY_AFTER:
            minutes = f"{fault.retry_after / 60:,.0f} minutes"
            raise self._account.stop(f"The provider of {client.title} asks for a wait of {minutes} ({fault})")
        if not retries.back_off(fault, call.sleep):
            tries = "1 try" if retries.failures == 1 else f"{retries.failures} tries"
            raise self._give_up(call, f"A call to {client.title} failed after {tries} ({fault})")

    def _give_up(self, call: Call, message: str) -> HarnessError:
        """The error for one job, until so many fail in a row that the fault cannot be theirs."""
        self._failed_in_a_row.add(call.job.name)
        failed = len(self._failed_in_a_row)
        # A resumed run plays its errors one after another, and a stop could not be accepted.
        if failed < _ERRORS_IN_A_ROW_TO_STOP or self._account.accept_errors:
            return ProviderError(message)
        return self._account.stop(
            f"{failed} {'episodes' if self._role else 'calls'} in a row met a provider error, with no reply "
            f"between them. Check the provider and the model's options. The last: {message}"
        )
