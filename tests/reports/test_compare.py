import json
from dataclasses import replace

import pytest

from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import ModelSpec
from tests.support.made_runs import episode, episodes, question, write_run

GOOD, BAD = episodes(*["+ +"] * 30), episodes(*["+ +"] * 18, *["--"] * 12)


@pytest.fixture
def compare(tmp_path, run_birdi):
    """The result gets the JSON's one entry, and its text as one line. `facts` are the second run's."""

    def run(before, after, *options, **facts):
        folders = write_run(tmp_path / "old", before), write_run(tmp_path / "new", after, **facts)
        result = run_birdi("compare", *folders, "--json", tmp_path / "c.json", *options)
        result.text = " ".join(result.out.split())
        if result.code != 2:
            (result.entry,) = json.loads((tmp_path / "c.json").read_text(encoding="utf-8"))["comparisons"]
        return result

    return run


def test_runs_pair_by_task_and_not_by_position(compare, tmp_path):
    before = episodes("+ +", "--", "+ --", "--", usage={"agent": Usage(1, cost_usd=0.25)})
    after = episodes("+ --", "+ +", "+ --", "-+ --", usage={"agent": Usage(1, cost_usd=1.0)})
    other_model = {"models": {"agent": ModelSpec("other"), "user": ModelSpec("gpt-4o")}}
    result = compare(before, after[::-1], "--markdown", tmp_path / "c.md", settings=other_model)
    assert (result.entry["won"], result.entry["lost"]) == (["shop_2", "shop_4"], ["shop_1"])
    assert (
        result.entry["figures"]["reward"].items() >= {"baseline": 42.5, "run": 72.5, "difference": 30}.items()
    )
    assert result.entry["warnings"] == []
    assert "Reward 42.50 72.50 +30.00 [" in result.text
    assert "Cost $1.00 $4.00 +$3.00" in result.text
    assert "Won: 2 (shop_2, shop_4) Lost: 1 (shop_1) Unchanged: 1" in result.text
    assert "| Reward | 42.50 | 72.50 | +30.00 [" in (tmp_path / "c.md").read_text(encoding="utf-8")


def test_repeats_are_averaged_and_add_no_tasks(compare):
    after = [each for n in range(20) for each in episodes("--", "+ +" if n % 2 else "--", item={"repeat": n})]
    result = compare(episodes("+ +", "+ +"), after, "--fail-on-regression", settings={"repeats": 20})
    assert (result.entry["paired"], result.entry["figures"]["reward"]["difference"]) == (2, -75)
    assert result.code == 0


@pytest.mark.parametrize(
    ("after", "facts", "warning"),
    [
        (GOOD, {"provenance": {"hashes": {"data": "abc"}}}, "differ in data"),
        (GOOD, {"provenance": {"hashes": {"prompts": "abc"}}}, "differ in prompts"),
        (GOOD, {"provenance": {"user": "offline"}}, "differ in their simulator"),
        (GOOD, {"settings": {"models": {"user": ModelSpec("other")}}}, "differ in their simulator"),
        (GOOD, {"settings": {"grading": "corrected"}}, "differ in grading"),
        (GOOD, {"settings": {"patience": (5,)}}, "differ in patience"),
        (GOOD, {"settings": {"mode": "a"}}, "differ in mode"),
        (GOOD, {"subset": ("-k",)}, "is a subset"),
        (GOOD[:5], {}, "only the 5 that they share"),
        ([*GOOD[1:], episode("shop_1", None)], {}, "is incomplete"),
    ],
)
def test_warnings(compare, after, facts, warning):
    result = compare(GOOD, after, **facts)
    assert (result.code, len(result.entry["warnings"])) == (0, 1)
    assert warning in result.text


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        (GOOD, BAD, "significant regression: Reward -40.00"),
        (BAD, GOOD, None),
        (GOOD, GOOD, None),
        (GOOD, [episode("shop_1", "--"), *GOOD[1:]], None),
        (GOOD, [episode("shop_1", "error"), *GOOD[1:]], "new is incomplete"),
        ([episode("shop_1", "error"), *GOOD[1:]], GOOD, "old is incomplete"),
    ],
)
def test_the_regression_gate(compare, before, after, complaint):
    result = compare(before, after, "--fail-on-regression")
    assert result.code == bool(complaint)
    assert complaint is None or complaint in result.err


def test_the_regression_gate_judges_every_patience(tmp_path, run_birdi):
    def sweep(name, impatient):
        played = [
            *episodes(*[impatient] * 20, item={"patience": 0}),
            *episodes(*["+ +"] * 20, item={"patience": 3}),
        ]
        return write_run(tmp_path / name, played, settings={"patience": (0, 3)})

    result = run_birdi("compare", sweep("old", "+ +"), sweep("new", "--"), "--fail-on-regression")
    assert (result.code, "regression: Reward at patience 0 -100.00" in result.err) == (1, True)


def test_a_warning_names_a_run_by_its_label(compare):
    result = compare(GOOD, [*GOOD[1:], episode("shop_1", None)], settings={"label": "my branch"})
    assert result.entry["warnings"][0].startswith("my branch is incomplete")


def test_without_the_option_a_regression_is_only_reported(compare):
    result = compare(GOOD, BAD)
    assert (result.code, "Reward is significantly worse" in result.text) == (0, True)


def test_an_error_is_not_passed_off_as_a_lost_task(compare):
    assert "Lost: 1 (shop_1 (not scored))" in compare(episodes("+ +"), episodes("error")).text


def test_every_later_run_is_set_against_the_first(tmp_path, run_birdi):
    folders = [write_run(tmp_path / name, played) for name, played in (("a", GOOD), ("b", GOOD), ("c", BAD))]
    result = run_birdi("compare", *folders, "--fail-on-regression")
    assert (result.code, result.out.count("30 paired tasks")) == (1, 2)
    assert "compare: c has a significant regression" in result.err


def test_guard_runs_compare_by_dimension(compare):
    before, after = (
        [question(n, name, rating) for n in range(20) for name, rating in (("amb", "A"), ("una", una))]
        for una in "AB"
    )
    result = compare(before, after, "--fail-on-regression", provenance={"user": "baseline"})
    assert {name: each["difference"] for name, each in result.entry["figures"].items()} == {
        "amb": 0,
        "una": -100,
    }
    assert (result.code, result.entry["warnings"]) == (1, [])


@pytest.mark.parametrize(
    ("after", "complaint"),
    [([episode("x", "--")], "no task in common"), ([question(1, "amb", "A")], "guard")],
)
def test_runs_that_cannot_be_paired_are_refused(compare, after, complaint):
    result = compare(GOOD, after)
    assert (result.code, complaint in result.err) == (2, True)


def repeated(played, repeats):
    return [
        (replace(item, id=f"{item.id}-r{n}", repeat=n), replace(record, item_id=f"{item.id}-r{n}"))
        for item, record in played
        for n in range(repeats)
    ]


def test_guard_questions_pair_by_their_item_id_however_the_file_spelled_it(compare):
    after = [(replace(item, question_id="question_1"), record) for item, record in [question(1, "amb", "C")]]
    result = compare([question(1, "amb", "A"), question(2, "amb", "A")], repeated(after, 2))
    assert result.entry["lost"] == ["amb-1-normal"]
    assert "plan different questions (2 and 1)" in result.text
    assert "Cost a question" in result.text


def test_a_guard_run_counts_a_repeated_question_once(tmp_path, run_birdi):
    run = write_run(tmp_path / "run", repeated([question(1, "amb", "A")], 3), settings={"repeats": 3})
    text = " ".join(run_birdi("report", run).out.split())
    assert "AMB 1 100.00" in text
    assert "0 questions flip" in text


def test_saved_responses_are_not_called_other_data(compare):
    played = [question(1, "amb", "A")]
    result = compare(played, played, provenance={"user": "saved", "hashes": {"data": "abc"}})
    assert result.entry["warnings"][0].startswith("the runs differ in their saved responses")


def test_equal_costs_differ_by_plus_nothing(compare):
    before, after = (episodes("+ +", usage={"agent": Usage(1, cost_usd=cost)}) for cost in (0.1 + 0.2, 0.3))
    assert "Cost $0.30 $0.30 +$0.00" in compare(before, after).text
