"""Reads the simulator's replies: the first stage's choice, and what stands between `<s>` and `</s>`.

Each kind of reply has one regular expression. It is both the `accept` pattern of the call and the parser,
so whatever cannot be read is retried, and whatever is accepted can be read.
"""

import re
from typing import NamedTuple

from pytest_birdinteract.core.chat import Complete, ModelRequest
from pytest_birdinteract.core.errors import SimulatorError
from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.episode.simulator.question import ActionKind

_THINK = r"(?:think|thinking|thought|reasoning)"

TEXT = rf"(?:(?!</?s>|<{_THINK}>).)"
"""One character of the reply proper."""

END = r"(?:</s>|\Z)"

FILLER = r"[^\w<]*+"
"""White space, quotes and Markdown."""

BEFORE_A_WORD = r"(?=[^\w<]{0,20}+\w)"
"""Keeps a search linear when a model has written thousands of blank lines."""

START = (
    rf"(?is)\A(?>(?P<thought>.*</{_THINK}>)?)"
    # A model that only talks about the tags, as in "between <s> and </s>", opens nothing.
    rf"(?>(?P<opened>.*<s>(?!{FILLER}(?:and{FILLER})?</s>))?)"
)
"""Skips all thinking aloud: up to the last closed thought, then up to the last opening tag."""

_HEADING = r"(?:[\s*#-]*+(?:response|answer|reply)\**:\**)?"
_ANSWER = rf"{_HEADING}(?={FILLER}[\w<])(?P<answer>{TEXT}++){END}"
_LEFT_THE_THOUGHT = r"(?(opened)|(?(thought)|(?!)))"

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


def ask(complete: Complete, role: Role, prompt: str, pattern: str) -> re.Match[str]:
    request = ModelRequest(role, [{"role": "user", "content": prompt}], accept=pattern, in_sequence=True)
    match = re.search(pattern, complete(request).content)
    if match is None:
        raise SimulatorError(f"The {role} model's reply could not be read.")
    return match


def ask_for_answer(complete: Complete, prompt: str) -> str:
    """The user model's answer. If the prompt ends in `<think>`, untagged text is thinking, and is refused."""
    opens_thought = re.search(rf"(?i)<{_THINK}>\s*\Z", prompt)
    pattern = START + (_LEFT_THE_THOUGHT if opens_thought else "") + _ANSWER
    answer = ask(complete, "user", prompt, pattern)["answer"].strip()
    quoted = re.fullmatch(r'["“]([^"“”]+)["”]', answer)
    return quoted[1] if quoted else answer


class Action(NamedTuple):
    """The first stage's choice of how to treat a question.

    `text` is the choice as the model wrote it, for the second stage's prompt.
    """

    kind: ActionKind
    text: str


def classify(complete: Complete, prompt: str) -> Action:
    """The first stage's choice. A reply that both refuses and answers is unreadable, and is retried."""
    match = ask(complete, "user", prompt, _PATTERN)
    call, bracket, _ = match["action"].rpartition(")")
    text = call + bracket or match["action"].strip()
    if not match["answering"]:
        return Action("unanswerable", text)
    return Action("unlabeled" if text.lower().startswith("un") else "labeled", text)
