"""What a call came to. This is the stored format of the journal and the cache."""

from dataclasses import dataclass, field, replace

from pytest_birdinteract.values.chat import ModelReply
from pytest_birdinteract.values.errors import ContextOverflow
from pytest_birdinteract.values.records import Usage


@dataclass(frozen=True)
class Outcome:
    """A `reply`, an `overflow` of the context, or neither: a reply that was paid for and is `unusable`.

    `notes` say what had to be changed for the model.
    """

    usage: Usage = field(default_factory=Usage)
    reply: ModelReply | None = None
    overflow: str | None = None
    unusable: str | None = None
    notes: tuple[str, ...] = ()

    def deliver(self) -> ModelReply:
        if self.reply is None:
            raise ContextOverflow(self.overflow)
        return self.reply

    def from_cache(self) -> "Outcome":
        """The same outcome, with nothing to pay."""
        calls = self.usage.calls
        return replace(
            self, usage=Usage(calls, cached_calls=calls, cut_off_replies=self.usage.cut_off_replies)
        )
