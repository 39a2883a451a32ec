"""How an episode stops, and whether that is a score or an ERROR."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_birdinteract.core.errors import ContextOverflow, HarnessError, as_harness_error


class Stoppable:
    """The part of an episode that knows why it stopped. The first reason counts, from any thread."""

    def __init__(self, time_left: Callable[[], float]) -> None:
        self.time_left = time_left
        self.stop_reason: str | None = None
        self._stopping = threading.Lock()
        self._outlasts_faults = False
        self._error: str | None = None
        self._agent_traceback: str | None = None

    @property
    def done(self) -> bool:
        return self.stop_reason is not None

    @property
    def error(self) -> str | None:
        """The cause, if the episode ended as an ERROR."""
        return self._error

    def stop(self, reason: str, *, error: str | None = None, agent_traceback: str | None = None) -> None:
        with self._stopping:
            if not self.done:
                self.stop_reason, self._error = reason, error
            self._agent_traceback = self._agent_traceback or agent_traceback

    def fail(self, fault: HarnessError) -> None:
        self.stop(fault.stop_reason, error=str(fault) or type(fault).__name__)

    def overrule(self, fault: HarnessError) -> None:
        """Make the episode an ERROR even if it has ended, when a client played on after a fault."""
        with self._stopping:
            self.stop_reason, self._error = fault.stop_reason, str(fault) or type(fault).__name__

    def raise_if_failed(self) -> None:
        """Raise the fault that ended the episode, in case a tool's own code caught it."""
        if self._error is not None:
            raise HarnessError(self._error)

    @contextmanager
    def outlasting_faults(self) -> Iterator[None]:
        """Within this a call's fault is raised, but ends nothing. The caller must `overrule` later."""
        self._outlasts_faults = True
        try:
            yield
        finally:
            self._outlasts_faults = False

    @contextmanager
    def _faults_end_the_episode(self) -> Iterator[None]:
        # Even a bug of ours must not pass through the agent's code and come out as the agent's failure.
        try:
            yield
        except ContextOverflow:
            raise
        except Exception as error:
            fault = as_harness_error(error)
            if not self._outlasts_faults:
                self.fail(fault)
            raise fault from None

    def _stop_at_deadline(self) -> None:
        self.stop("deadline")
