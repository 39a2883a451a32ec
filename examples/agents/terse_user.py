"""A simulated user that explains a labelled term only when the question names it.

pytest --birdi-set=demo --birdi-model=gpt-5.4 --birdi-user=examples/agents/terse_user.py:user
"""

from pytest_birdinteract import Question


def user(question: Question) -> str:
    labels = question.task.ambiguities if question.phase == 1 else ()
    answers = [each.answer for each in labels if each.answer and each.term.lower() in question.text.lower()]
    return " ".join(answers) or "I can't say more than I already have."
