"""An episode's questions: what the user hears, and whether the agent asked what it had to."""

from collections import Counter

from pytest_birdinteract.core.chat import Complete
from pytest_birdinteract.core.errors import SimulatorError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import GUESSED, AskedTerm, Asking, Verdict
from pytest_birdinteract.core.task import Database, Phase, Task
from pytest_birdinteract.episode.simulator.agent_words import AgentWords
from pytest_birdinteract.episode.simulator.meaning import is_echo
from pytest_birdinteract.episode.simulator.question import Question, Reply
from pytest_birdinteract.episode.simulator.terms import own_terms
from pytest_birdinteract.grading.causes import failure


class Dialogue:
    """What the simulated user knows of an episode: all that the agent has said, and the phase under way."""

    def __init__(
        self,
        task: Task,
        database: Database,
        complete: Complete,
        any_mention_counts: bool,
        echo_is_answered: bool,
    ) -> None:
        self._echo_is_answered = echo_is_answered
        self._any_mention_counts = any_mention_counts
        self._task = task
        self._database = database
        self._complete = complete
        self._heard = AgentWords()
        self._unread: list[str] = []
        self._phase = 1

    def move_to(self, phase: int) -> None:
        """Take questions to be about that phase. The user never goes back to an earlier one."""
        self._phase = max(self._phase, phase)

    def hear(self, text: str) -> None:
        """Note what the agent said. It is read only if a question follows."""
        self._unread.append(text)

    def question(self, text: str) -> Question:
        self.hear(text)
        heard = self._heard
        while self._unread:
            heard.add(self._unread.pop(0))
        return Question(
            text,
            self._task,
            self._phase,
            self._database,
            self._complete,
            heard.text,
            heard,
            self._any_mention_counts,
            self._echo_is_answered,
        )


class _PhaseTally:
    """The questions about one phase. `owed` are the `must_ask` terms that none has matched yet."""

    def __init__(self, phase: Phase) -> None:
        self.labels = sorted(phase.ambiguities, key=lambda label: label.position)
        self.owed = [label.term for label in self.labels if label.must_ask]
        self.asked: set[str] = set()
        self.counts = Counter[str]()
        self.in_doubt = False


class QuestionTally:
    """The running count of an episode's questions. `can_ask` is false where none could reach it."""

    def __init__(self, task: Task, *, can_ask: bool) -> None:
        self.can_ask = can_ask
        self.warnings: tuple[str, ...] = ()
        self._phases = [_PhaseTally(phase) for phase in task.phases]
        self._guess: Verdict | None = None
        self._doubt: SimulatorError | None = None

    def add(self, question: Question, reply: Reply) -> tuple[str, ...]:
        """Count a question by its reply. Returns the phase's terms that it was matched to."""
        phase, tally = question.task.phases[question.phase - 1], self._phases[question.phase - 1]
        tally.in_doubt |= reply.in_doubt
        terms: tuple[str, ...] = ()
        if reply.action in (None, "labeled"):
            terms = own_terms(reply.terms, question.text, phase.ambiguities, question.database)
        if reply.action == "unanswerable":
            tally.counts["refused"] += 1
        elif tally.owed and not question.any_mention_counts and is_echo(question.text, phase):
            tally.counts["repeated"] += 1
            return ()
        elif terms:
            tally.counts["repeated" if tally.asked.issuperset(terms) else "useful"] += 1
            tally.asked.update(terms)
            tally.owed = [term for term in tally.owed if term not in terms]
        else:
            # A term that the task lacks is a fair question that no label covers.
            tally.counts["useful" if reply.action == "unlabeled" or reply.terms else "unknown"] += 1
        return terms

    def excuse(self, warning: str | None = None, phase: int | None = None) -> None:
        """Require no question, in that phase or in any.

        `warning` says why, where a reader could take a pass for a question asked.
        """
        for tally in self._phases[phase - 1 : phase] if phase else self._phases:
            if tally.owed and warning:
                self.warnings = (f"must_ask was not checked, because {warning}",)
            tally.owed = []

    def guess(self, phase: int) -> Verdict | None:
        """The verdict on any answer given now, if a `must_ask` term has not been asked about in time.

        Raises `SimulatorError` if it may have been, in words that the offline user did not understand.
        """
        if self._doubt:
            # A served episode outlasts a fault, and its client has now been told the term.
            raise self._doubt
        tally = self._phases[phase - 1]
        if not self.can_ask:
            self.excuse("no question could be asked in this episode")
        elif tally.counts["unknown"]:
            self.excuse("the simulated user did not say what a question was about", phase)
        if tally.owed and not self._guess:
            terms = some_of(f'"{term}"' for term in tally.owed)
            if tally.in_doubt:
                self._doubt = SimulatorError(
                    f"The task requires a question about {terms}, and the offline user declined one that may "
                    "have been meant so. It counts only a question that has the term or an alias, and asks "
                    "what it means. Add `aliases`, or use a model with --birdi-user-model."
                )
                raise self._doubt
            self._guess = failure(GUESSED, f"The agent submitted SQL without first asking about {terms}.")
        return self._guess

    def record(self, phases_opened: int) -> Asking:
        terms: list[AskedTerm] = []
        counts = Counter[str]()
        for number, tally in enumerate(self._phases[:phases_opened], start=1):
            counts += tally.counts
            otherwise = False if self.can_ask and not tally.counts["unknown"] else None
            terms += (
                AskedTerm(label.term, label.type, label.term in tally.asked or otherwise, number)
                for label in tally.labels
                if label.group != "non_critical"
            )
        return Asking(tuple(terms), self.can_ask, **counts)
