"""The guard pipeline's judge. It is asked once, and the first letter of the scale in its answer counts."""

import re

from pytest_birdinteract.core.chat import Complete
from pytest_birdinteract.core.task import GuardQuestion
from pytest_birdinteract.protocols.guard.calls import answer_in, ask
from pytest_birdinteract.protocols.guard.rating import NO_RATING, SCALES, Judge, Rating, states_letter
from pytest_birdinteract.protocols.replies import CLOSE, OPEN


class PipelineJudge(Judge):
    """The judge of the `guard` protocol."""

    def shown(self, response: str) -> str:
        return answer_in(response)

    def rate(self, question: GuardQuestion, reply: str, complete: Complete) -> Rating:
        scale = SCALES[question.dimension]
        prompt = self.prompts.render(
            scale.template, clarification_question=question.text.strip(), user_answer=reply
        )
        said = ask(complete, "judge", prompt)
        letter = next((each for each in answer_in(said).upper() if each in scale.letters), None)
        if letter is None:
            doubt = "The judge's answer has no letter of the scale, which counts as a failure."
            return Rating(NO_RATING, False, said.strip(), doubt)
        if not states_letter(said, letter, scale):
            doubt = f"The judge gave no plain rating. {letter} is the first letter of the scale it wrote."
            return Rating(letter, letter in scale.passing, said.strip(), doubt)
        reasoning = said.partition(CLOSE)[0].partition(OPEN)[0]
        return Rating(letter, letter in scale.passing, re.sub(r"</?t(?:hink)?>;?", "", reasoning).strip())
