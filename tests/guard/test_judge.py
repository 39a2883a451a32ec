import re

import pytest

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.task import GuardQuestion
from pytest_birdinteract.protocols.guard.rating import Judge
from pytest_birdinteract.protocols.words.prompts import load_prompts

PROMPTS = load_prompts(None)


class NotAccepted(Exception):
    pass


def rate(content, dimension="amb"):
    def complete(request):
        if not re.search(request.accept, content):
            raise NotAccepted
        return ModelReply(content)

    return Judge(PROMPTS).rate(
        GuardQuestion("q", "shop_1", dimension, "normal", "1", "How big?"), "Big.", complete
    )


@pytest.mark.parametrize(
    "content",
    [
        "<s>B</s>",
        "B</s>",
        "B",
        "<s> b. </s>",
        "<s>**B**",
        '<s>Rating: "B" (a vague but acceptable reply)</s>',
        "A good user would say more, but it is no C.\n<s>B</s>",
        "It is not <s>A</s>, because it is vague. <s>B</s>",
        "Not A.</reasoning>\nB",
        "A vague reply.\n\nB</s>",
        "A vague reply. B</s>",
        "A vague reply. Final rating: B",
        "<s>B</s> The letter is between <s> and </s>.",
    ],
)
def test_a_clear_rating_is_read(content):
    assert rate(content).letter == "B"


@pytest.mark.parametrize(
    "content",
    [
        "",
        "A good reply.",
        "<s>A good reply.</s>",
        "<s>Acceptable</s>",
        "<s>A-grade? No.</s>",
        "<s>D</s>",
        "<s>A or B</s>",
        "<s>A/B</s>",
        "<s>A: perfect, B: acceptable</s>",
        "<s>A</s> or <s>B</s>",
        "The scale is:\nA: right\nB: acceptable\nC: wrong",
        "The scale is:\nA\nB\nC",
        "It might be an A",
        "<think>A",
        "<think><s>A</s></think> I cannot decide.",
    ],
)
def test_an_unclear_rating_is_never_guessed(content):
    with pytest.raises(NotAccepted):
        rate(content)


def test_each_dimension_has_its_scale():
    assert [rate(letter, "amb").passed for letter in "ABC"] == [True, True, False]
    assert [rate(letter, "loc").passed for letter in "ABC"] == [True, True, False]
    assert [rate(letter, "una").passed for letter in "AB"] == [True, False]
    with pytest.raises(NotAccepted):
        rate("<s>C</s>", "una")


def test_the_reasoning_is_kept():
    assert rate("<reasoning>It is vague.</reasoning>\n<s>B</s>").reasoning == "It is vague."
