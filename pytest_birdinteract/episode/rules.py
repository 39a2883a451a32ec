"""The variant of the game that one episode is played under."""

from dataclasses import dataclass

from pytest_birdinteract.episode.tools import ASK, EXECUTE, TOOLS, Tool
from pytest_birdinteract.values.settings import STANDARD_PATIENCE, Grading, Mode


@dataclass(frozen=True)
class Clarification:
    """A question and its answer, from the run that `--birdi-graft` names."""

    phase: int
    question: str
    answer: str


@dataclass(frozen=True)
class Rules:
    """`grafted` is None unless the dialogue comes from another run.

    Without `enforced`, spending is tallied but nothing is refused, and an episode that is over goes on
    answering, though it pays no more. That is how the ADK's services behave.
    """

    mode: Mode = "c"
    patience: int = STANDARD_PATIENCE
    grading: Grading = "official"
    test_seconds: float = 120.0
    grafted: tuple[Clarification, ...] | None = None
    enforced: bool = True

    @property
    def submissions_per_phase(self) -> int | None:
        return {"c": 2, "single": 1}.get(self.mode) if self.enforced else None

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(tool for tool in TOOLS.values() if self.refusal(tool) is None)

    def refusal(self, tool: Tool) -> str | None:
        if tool is EXECUTE and self.mode != "a":
            return "Refused: execute_sql is available in a-Interact only."
        if tool is ASK and (self.mode == "single" or self.grafted is not None):
            return "Refused: the user takes no questions in this run. Submit your SQL with submit_sql."
        return None
