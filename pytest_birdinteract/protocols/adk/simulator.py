"""The ADK's simulated user. Both stages always run, and no reply is asked for again."""

from dataclasses import dataclass

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.question import Question, Reply
from pytest_birdinteract.episode.simulator.terms import read_action
from pytest_birdinteract.episode.simulator.users import placeholder_values
from pytest_birdinteract.protocols.replies import CLOSE, OPEN, inside_tags

_CLASSIFIER_TOKENS = {"v1": 200, "v2": 500}
_ANSWER_TOKENS = 1024


@dataclass(frozen=True)
class AdkSimulator:
    """The `two-stage` user of the `adk` protocol. `version` is that of its prompts."""

    prompts: Prompts
    version: str

    def __call__(self, question: Question) -> Reply:
        values = placeholder_values(question, split_unreadable=True)
        prompt = self.prompts.render("user_classify", **values)
        choice = _ask(question, prompt, _CLASSIFIER_TOKENS[self.version])
        action = inside_tags(choice if CLOSE in choice else choice.partition("\n")[0]).strip()
        said = _ask(question, self.prompts.render("user_answer", **values, Action=action), _ANSWER_TOKENS)
        if CLOSE in said:
            answer = inside_tags(said)
        else:
            answer = said.split(OPEN)[1].strip() if OPEN in said else self.prompts.say("no_answer")
        return Reply(answer, *read_action(action), may_be_empty=True)


def _ask(question: Question, prompt: str, most_tokens: int) -> str:
    arguments = {"temperature": 0, "max_tokens": most_tokens}
    request = ModelRequest(
        "user", [{"role": "user", "content": prompt}], in_sequence=True, arguments=arguments
    )
    return question.complete(request).content.strip()
