"""The result of a model call, as the cache and the journal store it."""

from dataclasses import dataclass, field, replace

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.errors import ContextOverflow
from pytest_birdinteract.core.records import Usage


@dataclass(frozen=True)
class CallResult:
    """What one model call came to.

    It is a `reply`, an `overflow` of the context, or neither: a reply that was paid for and is `unusable`.
    `notes` say what had to be changed for the model, and `warnings` what seems wrong with its server.
    """

    usage: Usage = field(default_factory=Usage)
    reply: ModelReply | None = None
    overflow: str | None = None
    unusable: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def deliver(self) -> ModelReply:
        if self.reply is None:
            raise ContextOverflow(self.overflow)
        return self.reply

    def from_cache(self) -> "CallResult":
        """The same result, with nothing to pay."""
        calls = self.usage.calls
        return replace(
            self, usage=Usage(calls, cached_calls=calls, cut_off_replies=self.usage.cut_off_replies)
        )
