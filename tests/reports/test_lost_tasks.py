"""`birdi compare --fail-on-lost`, what is said of each lost task, and the table of several runs."""

import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from pytest_birdinteract.core.records import Attempt, Step, Usage
from tests.support.made_runs import NASTY, WRONG, episode, episodes, question, write_run

STORIES = {"P": "+ +", "h": "+ --", "f": "--", "E": "error"}


@pytest.fixture
def gate(tmp_path, run_birdi):
    """`old` and `new` are the runs' other facts."""

    def run(before, after, old=None, new=None):
        folders = (
            write_run(tmp_path / "old", before, **old or {}),
            write_run(tmp_path / "new", after, **new or {}),
        )
        files = "--json", tmp_path / "c.json", "--markdown", tmp_path / "c.md"
        result = run_birdi("compare", *folders, "--fail-on-lost", *files)
        result.text = " ".join(result.out.split())
        (result.entry,) = json.loads((tmp_path / "c.json").read_text(encoding="utf-8"))["comparisons"]
        result.markdown = (tmp_path / "c.md").read_text(encoding="utf-8")
        return result

    return run


def tries(letters, name="shop_1"):
    return [episode(name, STORIES[letter], item={"repeat": n}) for n, letter in enumerate(letters)]


def asking(story, *questions):
    steps = (Step(phase, "ask_user", {"question": text}, terms=terms) for phase, text, terms in questions)
    return [episode("shop_1", story, steps=tuple(steps))]


def submitting(sql, name="shop_1"):
    item, record = episode(name, "-")
    return item, replace(record, phases=(replace(record.phases[0], attempts=(Attempt((sql,), WRONG),)),))


def test_a_win_does_not_make_up_for_a_loss(gate):
    result = gate(episodes("+ +", "--", "--"), episodes("+ --", "+ +", "+ +"))
    assert (result.code, "1 task earns less than in the baseline: shop_1." in result.err) == (1, True)
    assert (
        "shop_1: 1.00 -> 0.70 Cause: phase 2 failed, reward 0.7: The result has the wrong number of rows. "
        "SQL before: SELECT 20 SQL after: SELECT 21"
    ) in result.text


def test_a_pass_at_the_second_submission_is_a_loss_that_shows_the_first(gate):
    result = gate(episodes("+ +"), episodes("-+ +"))
    (loss,) = result.entry["losses"]
    assert (result.code, loss["phase"], loss["sql_after"]) == (1, 1, "SELECT 10")
    assert loss["cause"].startswith("phase 1 passed only at submission 2. The first was rejected: The result")


def test_an_edited_request_and_a_missing_submission_are_named(gate):
    item, record = episode("shop_1", "", stop_reason="agent_finished")
    result = gate(
        episodes("+ +"), [(item, replace(record, phases=(replace(record.phases[0], request="?"),)))]
    )
    assert "Edited: its request is not the baseline's." in result.text
    assert "SQL after: -- nothing was submitted" in result.text


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("PPP", "PfP", 0),
        ("PfP", "fff", 0),
        ("P", "ffP", 0),
        ("PPf", "f", 0),
        ("PPP", "fff", 1),
        ("PPP", "hfh", 1),
        ("Phh", "fff", 1),
        ("P", "fff", 1),
        ("PPPPPPPPPf", "ffffffffff", 1),
        ("PPPPPPPPPP", "PPffffffff", 1),
        ("PPPPPPPPPP", "PPPPPPPfff", 0),
    ],
)
def test_a_flaky_task_is_listed_and_only_a_steady_loss_fails(gate, before, after, code):
    result = gate(tries(before), tries(after))
    assert (result.code, "Lost: 1 (shop_1 (flaky))" in result.text) == (code, not code)
    assert "Cause: phase 1 failed" in result.text


@pytest.mark.parametrize(
    ("stories", "code"),
    [
        ([("PPP", "Pff")] * 30, 1),
        ([("PPf", "fff")] * 4 + [("PPP", "PPP")] * 11, 1),
        ([("PPP", "Pff")] * 5 + [("PPP", "PPP")] * 10, 1),
        ([("PPP", "fff")] * 4 + [("fff", "PPP")] * 8 + [("PPf", "PfP")], 1),
        ([("PPP", "fff"), ("fff", "PPP")], 1),
        ([("PPPPPPPf", "ffffffff")] + [("ffffffff", "PPPPPPPP")] * 8, 1),
        ([("PPP", "fff"), ("PPf", "PPP")], 1),
        ([("PPP", "fff")] + [("PPf", "Pff"), ("Pff", "PPf")] * 5, 0),
        ([("PPP", "PPf"), ("PPf", "PPP")] * 10, 0),
    ],
)
def test_the_tasks_are_judged_together_and_wins_hide_no_loss(gate, stories, code):
    result = gate(*([t for n, s in enumerate(stories) for t in tries(s[side], f"t{n}")] for side in (0, 1)))
    assert (result.code, "Within luck" in result.text, "No loss" in result.markdown) == (
        code,
        not code,
        False,
    )


def test_no_loss_is_not_said_when_a_new_task_lowers_the_reward(gate):
    result = gate(episodes("+ +"), episodes("+ +", "--", "+ +"))
    assert (result.code, "No loss" in result.markdown) == (0, False)
    assert "New: 2 (shop_2, shop_3) New and failing: 1 (shop_2)" in result.text


@pytest.mark.parametrize(("cost", "said"), [(0.12, False), (0.3, True), (None, False)])
def test_a_large_rise_in_cost_is_named(gate, cost, said):
    result = gate(*(episodes("+ +", usage={"agent": Usage(1, cost_usd=each)}) for each in (0.1, cost)))
    assert (result.code, "Cost rose" in result.text, "by 200%" in result.markdown) == (0, said, said)


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ([], "from 1.00 to 0.00 questions a task"),
        ([(1, "Nice day?", ())], "from 1.00 to 0.00 ambiguous terms"),
    ],
)
def test_a_large_fall_in_asking_is_named(gate, after, said):
    result = gate(asking("+ +", (1, "Which year?", ("last year",))), asking("+ +", *after))
    assert (result.code, f"Asking fell: {said}" in result.text) == (0, True)


def test_the_clear_request_of_a_single_turn_run_is_no_edit(gate):
    item, record = episode("shop_1", "--")
    clear = replace(record, phases=(replace(record.phases[0], request="The same, but clearly"),))
    result = gate(episodes("+ +"), [(item, clear)], new={"settings": {"mode": "single"}})
    assert ("Lost: 1" in result.text, "Edited" in result.text) == (True, False)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        (("--", "+ +"), ("error", "+ +"), "The run is incomplete"),
        (("--", "+ +"), ("--", None), "The run is incomplete"),
        (("+ +", "error"), ("+ +",), None),
    ],
)
def test_what_was_not_scored_fails_the_gate_and_is_not_called_a_loss(gate, before, after, complaint):
    result = gate(episodes(*before), episodes(*after))
    assert (result.code, "earns less" in result.err) == (bool(complaint), False)
    assert complaint is None or (complaint in result.err and complaint in result.markdown)


@pytest.mark.parametrize("gap", ["error", None])
def test_a_task_with_no_score_in_the_baseline_is_neither_won_nor_in_the_figures(gate, gap):
    result = gate(episodes(gap, gap, "+ +"), episodes("--", "+ +", "+ +"))
    assert (result.code, result.entry["not_compared"], result.entry["won"]) == (1, ["shop_1", "shop_2"], [])
    assert "The baseline has no score for shop_1, where the run earns less" in result.err
    assert "Reward 100.00 100.00" in result.text
    assert "Unchanged: 1 Not compared: 2 (shop_1, shop_2)" in result.text


@pytest.mark.parametrize(("after", "code"), [("fff", 1), ("Pff", 0), ("PPP", 0)])
def test_a_baseline_with_an_error_in_one_repeat_is_judged_by_the_others(gate, after, code):
    result = gate(tries("PEP"), tries(after))
    assert (result.code, result.entry["not_compared"], result.entry["won"]) == (code, [], [])


def test_a_baseline_that_scored_none_of_the_runs_tasks_is_refused(tmp_path, run_birdi):
    old, new = write_run(tmp_path / "a", episodes("error", "+ +")), write_run(tmp_path / "b", episodes("--"))
    result = run_birdi("compare", old, new, "--fail-on-lost")
    assert (result.code, "has no score for any task" in result.err) == (2, True)
    assert run_birdi("compare", old, new, "--html", tmp_path / "c.html").code == 0


@pytest.mark.parametrize(
    ("before", "after", "code", "said"),
    [
        ({0: "P", 3: "P"}, {0: "f", 3: "P"}, 1, "shop_1 at patience 0: 1.00 -> 0.00 Cause: phase 1 failed"),
        ({0: "P", 3: "f"}, {0: "f", 3: "P"}, 1, "Won: 1 (shop_1) Lost: 1 (shop_1 at patience 0)"),
        ({0: "E", 3: "P"}, {0: "f", 3: "P"}, 1, "Not compared: 1 (shop_1 at patience 0)"),
        ({0: "f", 3: "P"}, {0: "f", 5: "f"}, 0, "played patience 5, so that is not compared"),
        ({5: "P"}, {3: "P", 5: "f"}, 1, "1 paired task, patience 5 baseline run"),
        ({0: "P", 3: "E"}, {3: "f"}, 1, "No task could be compared"),
    ],
)
def test_a_sweep_is_judged_at_each_patience_that_both_runs_played(gate, before, after, code, said):
    runs = [
        [episode("shop_1", STORIES[letter], item={"patience": p}) for p, letter in side.items()]
        for side in (before, after)
    ]
    result = gate(*runs, *({"settings": {"patience": tuple(side)}} for side in (before, after)))
    assert (result.code, said in result.text + result.err) == (code, True)


def test_an_accepted_error_is_a_loss(gate):
    result = gate(episodes("+ +"), episodes("", error="HTTP 400", stop_reason="provider_error"))
    assert (result.code, "earns less" in result.err) == (1, True)
    assert "Cause: accepted error, scored 0: provider_error: HTTP 400" in result.text


def test_what_a_subset_left_out_is_not_called_removed(gate):
    result = gate(episodes("+ +", "+ +"), episodes("+ +"), new={"subset": ("-k",)})
    assert (result.code, "Only in the baseline: 1 (shop_2)" in result.text) == (0, True)


def test_only_questions_that_were_really_dropped_are_named(gate):
    before = asking(
        "+ +",
        (1, "Which year?", ("last year",)),
        (1, "In which order?", ()),
        (1, "What is a big order?", ("big",)),
        (1, "Which currency?", ()),
        (2, "And the follow-up?", ()),
    )
    after = asking("--", (1, "Do you mean 2024?", ("Last year",)), (1, "in which  order", ()))
    (loss,) = gate(before, after).entry["losses"]
    assert loss["no_longer_asked"] == ["What is a big order?", "Which currency?"]


def test_sql_stays_inside_its_block(gate):
    sql = f"SELECT 1\n```\n# heading\n````\n{NASTY}"
    result = gate(asking("+ +", (1, NASTY, ())), [submitting(sql)], new={"settings": {"label": NASTY}})
    html = MarkdownIt("commonmark").render(result.markdown)
    assert (html.count("<pre>"), "<h1>" in html, "<img" in html) == (2, False, False)
    for line in result.out.split("\n"):
        assert line.isascii() and line.isprintable() and not line.lstrip().startswith("::")


def test_the_markdown_fits_a_pull_requests_comment_and_the_terminal_has_every_loss(gate):
    after = [submitting("SELECT " + "x, " * 2000, f"shop_{n}") for n in range(1, 101)]
    result = gate(episodes(*["+ +"] * 100), after)
    shown = result.markdown.count("SQL before")
    assert len(result.markdown) < 65_536
    assert f"{100 - shown} more that were lost" in result.markdown
    assert result.text.count("SQL before") == 100


def test_a_lost_guard_question_gives_its_rating(gate):
    result = gate([question(1, "amb", "A")], [question(1, "amb", "C")])
    assert (result.code, "Cause: AMB rated C" in result.text, "SQL" in result.text) == (1, True, False)


def test_another_protocol_is_a_warning(gate):
    result = gate(episodes("+ +"), episodes("+ +"), new={"settings": {"protocol": "paper"}})
    assert result.entry["warnings"] == ["the runs differ in protocol: adk against paper."]
    assert "differ in protocol" in result.markdown


def test_a_baseline_that_cannot_show_an_edited_gold_is_a_warning(gate):
    old, new = ({"written_in_yaml": True, "provenance": {"hashes": {"data": each}}} for each in "ab")
    (warning,) = gate(episodes("+ +"), episodes("+ +"), old, new).entry["warnings"]
    assert "too old to say which golds were edited" in warning


def test_a_baseline_that_older_rules_graded_is_a_warning(gate):
    result = gate(episodes("+ +"), episodes("--"), new={"provenance": {"grading_revision": 2}})
    (warning,) = result.entry["warnings"]
    assert warning.startswith("the runs differ in revision of the grading rules: 1 against 2, so one answer")


def test_a_sweeps_figures_name_their_patience(gate):
    before, after = ([episode("shop_1", "+ +", item={"patience": p}) for p in ps] for ps in ((0, 3), (5, 7)))
    result = gate(before, after, {"settings": {"patience": (0, 3)}}, {"settings": {"patience": (5, 7)}})
    assert "baseline, patience 3 run, patience 5" in result.text


def test_three_runs_get_one_table_over_the_tasks_that_all_share(tmp_path, run_birdi):
    runs = {"a": ("+ +", "--", "+ +"), "b": ("--", "+ +", "--"), "c": ("+ +", "error")}
    folders = [
        write_run(
            tmp_path / name, episodes(*stories, usage={"agent": Usage(1, cost_usd=n)}), settings=settings
        )
        for n, ((name, stories), settings) in enumerate(
            zip(runs.items(), ({"label": "main"}, {}, {}), strict=True), 1
        )
    ]
    result = run_birdi("compare", *folders, "--markdown", tmp_path / "c.md")
    assert [" ".join(line.split()) for line in result.out.split("\n")[:4]] == [
        "2 shared tasks Reward [95% interval] Phase 1 Phase 2 won lost cost each",
        "1. main 50.00 [9.5, 90.5] 50.00 50.00 - - $1.00",
        "2. b 50.00 [9.5, 90.5] 50.00 50.00 1 1 $2.00",
        "3. c (incomplete) 50.00 [9.5, 90.5] 50.00 50.00 0 0 $3.00",
    ]
    assert "| 2. b | 50.00 [9.5, 90.5] | 50.00 | 50.00 | 1 | 1 | $2.00 |" in (tmp_path / "c.md").read_text(
        "utf-8"
    )
