"""The built-in simulated users."""

from dataclasses import dataclass

from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.simulator.leaks import LEAK_KINDS, find_leaks
from pytest_birdinteract.simulator.offline import known_answers
from pytest_birdinteract.simulator.parsing import ask_for_answer, classify
from pytest_birdinteract.simulator.placeholders import briefing
from pytest_birdinteract.simulator.question import Question, Reply, User

_STRICT_DRAFTS = 3


def built_in_user(name: str, prompts: Prompts, *, guard: bool = False) -> User:
    """`guard` chooses the guard suite's own prompts, which only an official checkout has."""
    users = _Users(prompts, "guard" if guard and "guard_classify" in prompts.templates else "user")
    by_name: dict[str, User] = {
        "two-stage": users.two_stage,
        "strict": users.strict,
        "baseline": users.baseline,
        "offline": users.offline,
    }
    return by_name[name]


@dataclass(frozen=True)
class _Users:
    prompts: Prompts
    family: str

    def two_stage(self, question: Question, *, strict: bool = False) -> Reply:
        values = briefing(question)
        action = classify(question.complete, self.prompts.render(f"{self.family}_classify", **values))
        if action.kind == "unanswerable":
            return Reply(self._refusal, action.kind)
        prompt = self.prompts.render(f"{self.family}_answer", **values, Action=action.text)
        text = self._clean_answer(question, prompt) if strict else ask_for_answer(question.complete, prompt)
        return Reply(text, action.kind)

    def strict(self, question: Question) -> Reply:
        return self.two_stage(question, strict=True)

    def baseline(self, question: Question) -> Reply:
        prompt = self.prompts.render("user_baseline", **briefing(question))
        return Reply(ask_for_answer(question.complete, prompt))

    def offline(self, question: Question) -> Reply:
        answers = known_answers(question)
        return Reply("\n".join(answers), "labeled") if answers else Reply(self._refusal, "unanswerable")

    def _clean_answer(self, question: Question, first_prompt: str) -> str:
        prompt = first_prompt
        for _ in range(_STRICT_DRAFTS):
            draft = ask_for_answer(question.complete, prompt)
            leaks = find_leaks(draft, question)
            if not leaks:
                return draft
            # At temperature 0, and from a cache, the same prompt would bring the same draft.
            found = " and ".join(LEAK_KINDS[kind] for kind in leaks)
            prompt = self.prompts.render("user_retry", leaks=found, draft=draft, prompt=first_prompt)
        return self._refusal

    @property
    def _refusal(self) -> str:
        return self.prompts.render("user_refusal")
