"""How both the paper's runners and the guard pipeline read a model's reply."""

from pytest_birdinteract.core.chat import ModelReply

OPEN, CLOSE = "<s>", "</s>"


def reply_text(reply: ModelReply) -> str:
    """They call a provider without litellm, so they see a <think> block that it would take out."""
    return reply.with_thinking or reply.content


def inside_tags(text: str) -> str:
    """What stands before the first closing tag and after the first opening one. Either may be missing."""
    before, closed, _ = text.partition(CLOSE)
    _, opened, inside = before.partition(OPEN)
    if opened:
        return inside.replace(OPEN, "").strip()
    return before.strip() if closed else text
