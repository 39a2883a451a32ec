"""How the guard pipeline calls a model, and how it finds the answer in a reply."""

from pytest_birdinteract.core.chat import Complete, ModelRequest
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.protocols.replies import CLOSE, OPEN, reply_text

_ARGUMENTS = {"temperature": 0, "max_tokens": 2048}


def ask(complete: Complete, role: Role, prompt: str, accept: str | None = None) -> str:
    """The text as the model wrote it, even if it is empty or cut off."""
    messages = [{"role": "user", "content": prompt}]
    return reply_text(complete(ModelRequest(role, messages, accept=accept, arguments=_ARGUMENTS)))


def answer_in(response: str) -> str:
    """Without a closing tag the whole response counts, an opening tag included. Spaces are kept."""
    before, closed, _ = response.partition(CLOSE)
    return before.split(OPEN, 1)[-1] if closed else response
