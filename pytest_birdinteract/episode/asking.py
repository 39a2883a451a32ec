"""An episode's questions: what the user hears, and whether the agent asked what it had to."""

from collections import Counter

from pytest_birdinteract.core.chat import Complete
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import GUESSED, AskedTerm, Asking, Verdict
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.episode.simulator.agent_words import AgentWords
from pytest_birdinteract.episode.simulator.question import Question, Reply
from pytest_birdinteract.grading.causes import failure


class Dialogue:
    """What the simulated user knows of an episode: all that the agent has said, and the phase under way."""

    def __init__(self, task: Task, database: Database, complete: Complete) -> None:
        self._task = task
        self._database = database
        self._complete = complete
        self._heard = AgentWords()
        self._phase = 1

    def move_to(self, phase: int) -> None:
        """Take questions to be about that phase. The user never goes back to an earlier one."""
        self._phase = max(self._phase, phase)

    def hear(self, text: str) -> None:
        self._heard.add(text)

    def question(self, text: str) -> Question:
        self.hear(text)
        heard = self._heard
        return Question(text, self._task, self._phase, self._database, self._complete, heard.text, heard)


class QuestionTally:
    """The running count of an episode's phase-1 questions. `can_ask` is false where none could reach it."""

    def __init__(self, task: Task, *, can_ask: bool) -> None:
        self.can_ask = can_ask
        self.warnings: tuple[str, ...] = ()
        self._labels = sorted(task.phases[0].ambiguities, key=lambda label: label.position)
        self._owed = [label.term for label in self._labels if label.must_ask]
        self._asked: set[str] = set()
        self._counts = Counter[str]()
        self._guess: Verdict | None = None

    def add(self, reply: Reply, terms: tuple[str, ...]) -> None:
        """Count a question by its reply, and by the task's terms that it was matched to."""
        if reply.action == "unanswerable":
            self._counts["refused"] += 1
        elif terms:
            self._counts["repeated" if self._asked.issuperset(terms) else "useful"] += 1
            self._asked.update(terms)
            self._owed = [term for term in self._owed if term not in terms]
        else:
            # A term that the task lacks is a fair question that no label covers.
            self._counts["useful" if reply.action == "unlabeled" or reply.terms else "unknown"] += 1

    def excuse(self, warning: str | None = None) -> None:
        """Require no question. `warning` says why, where a reader could take a pass for a question asked."""
        if self._owed and warning:
            self.warnings = (f"must_ask was not checked, because {warning}",)
        self._owed = []

    def guess(self) -> Verdict | None:
        """The verdict on any SQL submitted now, if a `must_ask` term has not been asked about in time."""
        if not self.can_ask:
            self.excuse("no question could be asked in this episode")
        elif self._counts["unknown"]:
            self.excuse("the simulated user did not say what a question was about")
        if self._owed and not self._guess:
            terms = some_of(f'"{term}"' for term in self._owed)
            self._guess = failure(GUESSED, f"The agent submitted SQL without first asking about {terms}.")
        return self._guess

    def record(self) -> Asking:
        otherwise = False if self.can_ask and not self._counts["unknown"] else None
        terms = (
            AskedTerm(label.term, label.type, label.term in self._asked or otherwise)
            for label in self._labels
            if label.group != "non_critical"
        )
        return Asking(tuple(terms), self.can_ask, **self._counts)
