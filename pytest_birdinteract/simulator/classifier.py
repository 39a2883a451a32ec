"""The first stage: is a question about a label, about another part of the request, or to be refused?"""

from typing import NamedTuple

from pytest_birdinteract.simulator.question import ActionKind
from pytest_birdinteract.simulator.tags import BEFORE_A_WORD, END, FILLER, START, TEXT, ask
from pytest_birdinteract.values.chat import Complete

_ANSWERING = r"(?:un)?labell?ed"
_CALL = rf"\b(?:{_ANSWERING}|unanswerable)\s*\("
_NO_CALL = rf"(?:(?!{_CALL}){TEXT})"

_LEAD = (
    rf"(?:{FILLER}"
    # Thinking aloud may come first, if it weighs no other action and does not end on a denial.
    rf"|{_NO_CALL}*?(?:[\n:.,]|\b(?:is|be|choose|pick|so)\b){BEFORE_A_WORD}{FILLER}"
    rf"(?={_CALL}|unanswerable{FILLER}{END})"
    # With only the closing tag, the line that it closes is the choice.
    rf"|(?(opened)(?!)){TEXT}*\n{BEFORE_A_WORD}{FILLER}(?:action{FILLER})?(?={_CALL}[^\n]*\s*</s>))"
)
_CHOICE = (
    rf"(?=\w+(?:\s*[(:]|{FILLER}{END}))"
    rf"(?P<action>(?P<answering>{_ANSWERING})\b(?:(?!unanswerable\s*\(){TEXT})*+"
    rf"|unanswerable\b(?:(?!{_ANSWERING}\s*\(){TEXT})*+)"
)
_PATTERN = START + _LEAD + _CHOICE + END


class Action(NamedTuple):
    """`text` is the choice as the model wrote it, for the second stage's prompt."""

    kind: ActionKind
    text: str


def classify(complete: Complete, prompt: str) -> Action:
    """A reply that both refuses and answers cannot be read."""
    match = ask(complete, "user", prompt, _PATTERN)
    call, bracket, _ = match["action"].rpartition(")")
    text = call + bracket or match["action"].strip()
    if not match["answering"]:
        return Action("unanswerable", text)
    return Action("unlabeled" if text.lower().startswith("un") else "labeled", text)
