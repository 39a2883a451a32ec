import traceback
from dataclasses import replace

import pytest

from pytest_birdinteract.core.records import Disagreement, Step, Verdict
from pytest_birdinteract.reports.failure import failure_text
from tests.support.made_runs import NASTY, WRONG, episode, question


def text_of(played, show_gold=False):
    return failure_text(*played, show_gold=show_gold)


@pytest.mark.parametrize(
    ("played", "first_line"),
    [
        (episode("a", "--"), "phase 1 failed, reward 0: The result has the wrong number of rows."),
        (
            episode("a", "-+ -", stop_reason="deadline"),
            "phase 2 failed, reward 0.5: The result has the wrong number of rows; "
            "then the episode ran past its deadline",
        ),
        (
            episode("a", "+", status="failed", stop_reason="out_of_budget"),
            "phase 2 not reached, reward 0.7: the coins were used up",
        ),
        (
            episode("a", "+ ", stop_reason="no_tool_call"),
            "phase 2 failed, reward 0.7: the model replied without calling a tool",
        ),
        (
            episode(
                "a", "-", wrong=Verdict(False, "did_not_run", "The SQL did not run.", "no table t\nLINE 1")
            ),
            "phase 1 failed, reward 0: The SQL did not run: no table t",
        ),
        (episode("a", "error", error="HTTP 503\nTry later."), "provider_error: HTTP 503 Try later."),
        (question(1, "una", "B"), "UNA rated B: The judge's reasons."),
    ],
)
def test_the_first_line_stands_alone(played, first_line):
    assert text_of(played).split("\n")[0] == first_line


def test_the_dialogue_is_shown_without_prompts_or_long_output():
    steps = (
        Step(1, "prompt", result="You are an analyst."),
        Step(1, "get_schema", result="CREATE TABLE t (n int);\n" * 500),
        Step(1, "get_all_column_meanings", result="meaning " * 9000),
        Step(
            1,
            "ask_user",
            {"question": "Which year?"},
            "Use year_no.\n\n[Coins left: 3 of 9]",
            leaks=("column",),
            footer="\n\n[Coins left: 3 of 9]",
        ),
        Step(1, "ask_user", {"question": "And?"}, "No questions left.", refused=True),
        Step(1, "submit_sql", {"sql": "SELECT 10"}),
    )
    wrong = Verdict(
        False, "did_not_run", "It did not run.", 'no column "x"', disagreement=Disagreement("r", "Why.")
    )
    text = text_of(episode("a", "-", steps=steps, wrong=wrong, warnings=("Clean-up failed.",)))
    shown = [
        "Request 1 of a",
        "CREATE TABLE",
        "shortened",
        "Which year?",
        "Use year_no.",
        "possible leak: column",
    ]
    shown += ["refused", "SELECT 10", 'no column "x"', "other grading accepts", "Clean-up failed."]
    places = [text.index(words, text.index("\n")) for words in shown]
    assert places == sorted(places)
    assert "analyst" not in text
    assert len(text) < 2500


@pytest.mark.parametrize("show_gold", [False, True])
def test_gold_is_shown_only_on_request(show_gold):
    played = episode("a", "--", wrong=replace(WRONG, gold_detail="SELECT secret"))
    assert ("SELECT secret" in text_of(played, show_gold)) == show_gold


def test_the_agents_exception_is_named_and_its_traceback_kept():
    try:
        raise KeyError("plan")
    except KeyError:
        own = traceback.format_exc()
    text = text_of(episode("a", "", stop_reason="agent_exception", agent_traceback=own))
    assert text.startswith("phase 1 failed, reward 0: the agent raised an exception (KeyError: 'plan')\n")
    assert own.strip() in text


def test_hostile_text_cannot_steer_a_terminal_or_a_ci_log():
    steps = (Step(1, "model", result=NASTY), Step(1, "ask_user", {"question": NASTY}, NASTY))
    for played in (
        episode("a", "-", steps=steps),
        episode("a", "error", error=NASTY),
        question(1, "amb", "C", reply=NASTY),
    ):
        lines = text_of(played).split("\n")
        assert all(line.isprintable() and not line.strip().startswith("::") for line in lines)
        assert any(r"\x1b[31m\x00\ud800" in line for line in lines)


def test_no_ci_command_reaches_the_log():
    said = "x\n  ::error::a ##[error]b ##vso[task.complete]c"
    steps = (Step(1, "model", result=said),)
    text = text_of(episode("a", "-", steps=steps, agent_traceback=f"ValueError: {said}"))
    assert text.count(r"##\x5berror]b ##vso\x5btask.complete]c") == 2
    assert not any(line.lstrip().startswith("::") for line in text.split("\n"))
