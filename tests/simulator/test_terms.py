"""From a model's choice of action to the task's own terms."""

import pytest

from pytest_birdinteract.core.task import Ambiguity, Database
from pytest_birdinteract.episode.simulator.terms import own_terms, read_action

SNQI = "Signal Quality Indicator (SNQI)"
LABELS = (
    Ambiguity("score", "critical"),
    Ambiguity("risk score", "critical", sql_snippet="a * b / 10"),
    Ambiguity("user's best customers", "critical"),
    Ambiguity("late orders", "critical"),
    Ambiguity("big orders", "critical"),
    Ambiguity(SNQI, "knowledge"),
)


@pytest.mark.parametrize(
    ("choice", "terms"),
    [
        ('labeled("score")', ["score"]),
        ("**Labelled**(term='Risk Scores')", ["risk score"]),
        ("labeled(risk score)", ["risk score"]),
        ("labeled: late orders", ["late orders"]),
        ('labeled("the meaning of the risk score")', ["risk score"]),
        ('labeled("a*b/10")', ["risk score"]),
        ("labeled('user's best customers')", ["user's best customers"]),
        ("labeled(“best”)", ["user's best customers"]),
        ('labeled("late ordres")', ["late orders"]),
        ('labeled("SNQI")', [SNQI]),
        (f'labeled("{SNQI}")', [SNQI]),
        ('labeled("big orders", "score")', ["score", "big orders"]),
        ('labeled("big orders") and labeled("score")', ["score", "big orders"]),
        ('Not labeled("score").</think> labeled("big orders")', ["big orders"]),
        ('labeled("orders")', []),
        ('labeled("Amb")', []),
        ('unlabeled("score")', []),
        ("unanswerable()", []),
    ],
)
def test_a_loose_term_is_matched_and_a_doubtful_one_is_not(choice, terms):
    assert list(own_terms(read_action(choice)[1], "Eh?", LABELS, Database("d", "sqlite"))) == terms


def test_the_question_decides_when_the_term_is_none_of_the_tasks():
    assert own_terms(["Amb"], "What are late orders?", LABELS, Database("d", "sqlite")) == ("late orders",)


def test_the_term_in_another_case_wins_over_another_inflection():
    labels = (Ambiguity("order", "non_critical"), Ambiguity("orders", "critical"))
    assert own_terms(["Order"], "Eh?", labels, Database("d", "sqlite")) == ("order",)
