"""The comparison page in a real browser."""

import pytest

from pytest_birdinteract.core.records import Step, Usage, Verdict
from pytest_birdinteract.entry.cli.main import main
from tests.support.made_runs import NASTY, episode, episodes, question, write_run

ASKED = (Step(1, "ask_user", {"question": "Which fiscal year?"}, "The one that ends in March."),)


def costing(dollars):
    return {"usage": {"agent": Usage(1, cost_usd=dollars)}}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparisons")
    hostile = Verdict(False, "row_order", NASTY, NASTY)
    runs = {
        "main": (
            [*episodes(*["+ +"] * 15, steps=ASKED, **costing(0.4)), episode(NASTY, "+ +", **costing(0.4))],
            {},
        ),
        "cheap": (
            [*episodes(*["--"] * 15, **costing(0.1)), episode(NASTY, "-", wrong=hostile, **costing(0.1))],
            {"label": NASTY},
        ),
        "unpriced": ([*episodes(*["+ +"] * 15, **costing(None)), episode(NASTY, "error")], {}),
        "sweep": (
            [
                episode("shop_1", story, item={"repeat": repeat, "patience": patience})
                for patience in (0, 3)
                for repeat, story in enumerate(("+ +", "+ --"))
            ],
            {"patience": (0, 3), "repeats": 2},
        ),
        "kind": ([question(1, "amb", "A")], {}),
        "curt": ([question(1, "amb", "C", reply="No.")], {}),
    }
    for name, (played, settings) in runs.items():
        write_run(folder / name, played, settings=settings)
    assert main(["baseline", str(folder / "main"), f"--out={folder / 'main.jsonl'}"]) == 0
    compared = {
        "file": ("main.jsonl", "cheap"),
        "three": ("main", "cheap", "unpriced"),
        "won": ("cheap", "main"),
        "repeats": ("main", "sweep"),
        "guard": ("kind", "curt", "kind"),
    }
    for page, names in compared.items():
        assert main(["compare", *(str(folder / n) for n in names), f"--html={folder / page}.html"]) == 0
    return folder


def opened(page, name):
    move = page.locator(".move", has=page.get_by_text(name, exact=True)).first
    move.locator("summary").first.press("Enter")
    move.locator(".side").first.wait_for()
    return move


def test_a_link_opens_a_task_beyond_the_first_ten_or_in_a_later_comparison(visit):
    page = visit("three", "#task=shop_15")
    assert page.locator("#run-1 .move[open] > summary code").all_inner_texts() == ["shop_15"]
    assert page.locator("#run-1 .move").count() == 16
    page.locator("#run-2 .move > summary").click()
    assert page.url.endswith("&run=2")
    page.reload()
    assert [page.locator(f"#run-{n} .move[open]").count() for n in (1, 2)] == [0, 1]


def test_a_lost_task_opens_to_its_cause_sql_and_both_transcripts(visit):
    page = visit("three")
    move = opened(page, "shop_2")
    before, after = move.locator(".side").all()
    assert move.locator(".change dd").all_inner_texts() == [
        "phase 1 failed, reward 0: The result has the wrong number of rows.",
        "Which fiscal year?",
    ]
    assert move.locator(".change pre").all_inner_texts() == ["SELECT 10", "SELECT 11"]
    assert ("ends in March" in before.inner_text(), "ends in March" in after.inner_text()) == (True, False)
    left, right = before.bounding_box(), after.bounding_box()
    assert (left["y"], left["x"] + left["width"]) == pytest.approx((right["y"], right["x"]), abs=1)
    page.set_viewport_size({"width": 360, "height": 700})
    assert after.bounding_box()["y"] > before.bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_against_a_baseline_file_only_the_run_has_an_episode(visit):
    move = opened(visit("file"), "shop_2")
    assert move.locator(".change pre").all_inner_texts() == ["SELECT 11"]
    assert "A baseline file keeps the reward" in move.locator(".side").first.inner_text()


def test_a_won_task_keeps_the_baseline_on_the_left(visit):
    move = opened(visit("won"), "shop_2")
    assert move.locator(".change dt").all_inner_texts() == ["Cause before", "Newly asked"]
    assert move.locator(".change pre").all_inner_texts() == ["SELECT 11", "SELECT 10"]
    assert "ends in March" in move.locator(".side").last.inner_text()


def test_a_long_list_says_how_much_more_it_has_and_hostile_text_stays_text(visit):
    page = visit("three")
    lost = page.locator("#run-1 [data-kind=lost]")
    assert lost.locator(".move").count() == 10
    lost.get_by_role("button", name="Show the other 6").click()
    assert lost.locator(".move").count() == 16
    assert lost.evaluate("list => list.scrollHeight <= list.clientHeight")
    lost.locator(".move > summary").last.click()
    assert "'></script><img src=x" in lost.locator(".move[open] .verdict.failed").inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_three_runs_are_plotted_by_reward_and_cost(visit):
    overview = visit("three").locator("#overview")
    places = [
        (each.get_attribute("cx"), each.get_attribute("cy")) for each in overview.locator("circle").all()
    ]
    assert overview.locator("tbody tr").count() == 3
    assert places == [("95.00%", "0.00%"), ("27.50%", "100.00%")]
    assert "the cost is unknown: 3. unpriced (incomplete)." in overview.inner_text()
    assert visit("won").locator("#overview").count() == 0


def test_a_sweep_names_its_patience_and_each_repeat_can_be_chosen(visit):
    page = visit("repeats")
    move = opened(page, "shop_1")
    side = move.locator(".side").last
    assert (move.locator("summary .flag").inner_text(), side.locator("h4").inner_text()) == (
        "flaky",
        "Run: sweep, patience 3",
    )
    assert side.locator(".verdict.failed").count() == 2
    side.get_by_role("combobox").select_option(label="shop_1-r0-p3: 1.0")
    assert side.locator(".verdict.failed").count() == 0


def test_guard_questions_open_to_both_replies(visit):
    page = visit("guard")
    sides = opened(page, "amb-1-normal").locator(".side .speech.user")
    assert sides.all_inner_texts() == ["The last quarter.", "No."]
    assert page.locator(".run-number").all_text_contents() == ["1, 3", "2"]
