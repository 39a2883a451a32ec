"""The HTML reports in a real browser."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_birdinteract.core.records import Budget, GuardResult, Step, Usage, Verdict
from pytest_birdinteract.core.settings import ModelSpec
from pytest_birdinteract.entry.cli.main import main
from pytest_birdinteract.episode.ruleset import FREE_BUDGET
from pytest_birdinteract.reports.html.episode_data import TextPool
from tests.released.stored import DATA
from tests.support.made_runs import NASTY, WRONG, episode, episodes, question, write_run

SCHEMA = "".join(f"CREATE TABLE table_{n} (id integer, name text);\n" for n in range(1000))
TALK = (
    Step(1, "prompt", result=SCHEMA),
    Step(
        1, "ask_user", {"question": "Which fiscal year?"}, "The one that ends in March.", 2, 3, leaks=("sql",)
    ),
    Step(1, "execute_sql", {"sql": "SELECT max(n), 'a -- b' FROM t -- peek"}, "max\n7", 1, 2),
)
HOSTILE = tuple(
    Step(1, tool, {"sql": NASTY}, NASTY) for tool in ("model", "ask_user", "execute_sql", "output")
)


def mixed_episodes():
    broken = Verdict(False, "did_not_run", "The SQL did not run.", "no such column")
    depot = {"database": "depot"}
    free = (Step(1, "ask_user", {"question": "Why?"}, "Because.", 2, FREE_BUDGET - 2),)
    replies = [
        ("labeled", ("big",)),
        ("labeled", ("big",)),
        ("unanswerable", ()),
        ("unlabeled", ()),
        (None, ()),
    ]
    asking = [Step(1, "ask_user", {"question": "Eh?"}, "So.", action=a, terms=t) for a, t in replies]
    asking.append(replace(asking[2], phase=2))
    return [
        episode("late", "+ -", stop_reason="deadline", steps=TALK),
        episode("free", "+ +", steps=free, budget=Budget(FREE_BUDGET, FREE_BUDGET - 2)),
        episode("outage", "+ ", status="error", stop_reason="provider_error", error="HTTP 503", reward=0),
        episode("accepted", "+ ", stop_reason="provider_error", error="HTTP 400", reward=0),
        episode("broken", "--", wrong=broken),
        episode("broken_too", "--", wrong=broken, item=depot),
        episode("fine", "+ +", item=depot, steps=tuple(asking)),
    ]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    odd = {"database": NASTY, "difficulty": "Simple", "ambiguity_types": ("x" * 80,)}
    played = [
        episode("talker", "+ --", steps=TALK, usage={"agent": Usage(2, 900, 50, cost_usd=0.5)}),
        episode("odd &#id", "-", item=odd, steps=HOSTILE, wrong=Verdict(False, "row_order", NASTY, NASTY)),
        *episodes("error", None, *["+ +"] * 246, item={"database": "depot"}),
    ]
    whole = episode("talker", "+ --", steps=TALK, wrong=replace(WRONG, gold_detail="SELECT secret"))[1]
    models = {"agent": ModelSpec(NASTY)}
    run = write_run(folder / "run", played, private=[whole], settings={"mode": "a", "models": models})
    swept = [episode("shop_1", s, item={"patience": p}) for p, s in ((0, "--"), (3, "+ --"), (7, "+ +"))]
    sweep = write_run(folder / "sweep", swept, settings={"patience": (0, 3, 7), "models": models})
    single = write_run(folder / "single", episodes("+ -"), settings={"mode": "single"})
    asked = [
        question(1, "amb", "A", action="labeled"),
        question(2, "una", "B", action="labeled", reply=NASTY),
    ]
    item, record = question(4, "una", None)
    asked.append((item, replace(record, guard=GuardResult("Which unit?", "Metres.", ""))))
    commands = {
        "run": ("report", run),
        "gold": ("report", run, "--show-gold"),
        "sweep": ("report", sweep, "--baseline", single),
        "guard": ("report", write_run(folder / "guard", [*asked, question(3, "una", None)])),
        "mixed": ("report", write_run(folder / "mixed", mixed_episodes())),
        "released": ("report", DATA / "runs/finished"),
        "empty": ("report", write_run(folder / "empty", [])),
        "compare": ("compare", single, sweep, run),
    }
    for name, words in commands.items():
        assert main([*map(str, words), "--html", str(folder / f"{name}.html")]) == 0
    return folder


def listed(page):
    return page.locator(".episode > summary code").all_text_contents()


def test_the_overview(visit):
    page = visit("run")
    assert page.locator(".tile .figure").all_inner_texts() == ["98.68", "98.80", "98.40", "$0.50"]
    assert "248 of 250 planned items scored" in page.locator(".alert").first.inner_text()
    assert page.locator("figcaption").all_inner_texts() == [
        *("By category", "By difficulty", "By ambiguity type", "By database"),
        *("Why tasks failed", "Why episodes stopped", "Errors, which are not the agent's fault"),
        "Causes by database Failed episodes, and their share of the database's. The highest are marked.",
        *("Actions", "Coins by tool", "Tokens by role", "Dollars by role"),
    ]
    bar = page.locator(".chart li", has_text="shop (1)")
    fill, track = (bar.locator(part).bounding_box()["width"] for part in (".fill", ".track"))
    assert fill / track == pytest.approx(0.7, abs=0.01)


def test_search_filters_and_chart_links_narrow_the_list(visit):
    page = visit("run")
    for query, found in (("MARCH fiscal", ["talker"]), ("shop_3", ["shop_3"]), ("table_7", [])):
        page.get_by_label("search").fill(query)
        assert listed(page) == found
    page.get_by_role("button", name="Clear filters").click()
    page.get_by_role("button", name="Next").click()
    assert listed(page) == [f"shop_{n}" for n in range(99, 199)]
    page.keyboard.press("k")
    assert page.locator(":focus code").inner_text() == "shop_98"
    page.locator("select[name=status]").select_option("not_played")
    page.reload()
    assert listed(page) == ["shop_2"]
    page.get_by_role("link", name="the wrong number of rows").click()
    page.get_by_text("talker", exact=True).wait_for()
    assert listed(page) == ["talker"]


def test_an_episode_opens_by_keyboard_to_its_dialogue_sql_and_budget(visit):
    page = visit("run")
    for key in ("/", *"shop", "Control+a", "Backspace", "Enter", "j", "k", "Enter"):
        page.keyboard.press(key)
    body = page.locator(".episode[open] .body")
    for words in (
        "Which fiscal year?",
        "ends in March",
        "Possible leak: sql",
        "3 of 5 coins left",
        "wrong number",
    ):
        assert words in body.inner_text()
    sql = body.locator("pre.sql").first
    assert [(span.get_attribute("class"), span.text_content()) for span in sql.locator("span").all()] == [
        ("sql-keyword", "SELECT"),
        ("sql-function", "max"),
        ("sql-string", "'a -- b'"),
        ("sql-keyword", "FROM"),
        ("sql-comment", "-- peek"),
    ]
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert body.locator(".fold pre").text_content() == SCHEMA


def test_a_link_opens_an_episode_beyond_the_first_page(visit):
    summary = visit("run", "#episode=shop_240").locator(".episode[open] > summary")
    assert "shop_240" in summary.inner_text()
    assert 0 <= round(summary.bounding_box()["y"]) < 720


def opened(page):
    return page.locator(".episode[open] > summary code").all_text_contents()


def address(page):
    return page.evaluate("location.hash")


def options(page, name):
    return page.locator(f"select[name={name}] option").all_text_contents()


def test_causes_by_database_mark_the_highest_share_and_lead_to_its_episodes(visit):
    page = visit("mixed")
    grid = page.get_by_role("group", name="Causes by database")
    assert [" ".join(row.split()) for row in grid.locator("tbody tr").all_inner_texts()] == [
        "depot (2) 1 50% \N{EN DASH} \N{EN DASH}",
        "shop (4) 1 25% 1 25% 1 25%",
    ]
    assert grid.locator("thead th").nth(1).inner_text() == "the SQL did not run"
    assert grid.locator("tbody td:nth-child(2).highest").count() == 1
    grid.locator(".highest a").first.click()
    assert listed(page) == ["broken_too"]


def test_a_menu_counts_within_the_other_filters_and_the_search(visit):
    page = visit("mixed")
    assert options(page, "database") == ["all (7)", "depot (2)", "shop (5)"]
    page.locator("select[name=status]").select_option("failed")
    assert options(page, "database") == ["all (4)", "depot (1)", "shop (3)"]
    assert options(page, "status") == ["all (7)", "error (1)", "failed (4)", "passed (2)"]
    page.get_by_label("search").fill("deadline")
    assert options(page, "database") == ["all (1)", "depot (0)", "shop (1)"]


def test_the_address_follows_the_list_and_back_undoes_each_step(visit):
    page = visit("run")

    def seen():
        fields = [page.locator(f"[name={name}]").input_value() for name in ("q", "status")]
        return address(page), fields, listed(page), opened(page)

    steps = [
        lambda: page.get_by_role("link", name="depot").click(),
        lambda: page.locator("select[name=status]").select_option("passed"),
        lambda: page.get_by_label("search").press_sequentially("request"),
        lambda: page.get_by_role("button", name="Next").click(),
        lambda: page.get_by_text("shop_150", exact=True).click(),
        lambda: page.get_by_role("link", name="link to this episode").click(),
        lambda: page.get_by_text("shop_150", exact=True).click(),
    ]
    trail = [seen()]
    for step in steps:
        step()
        trail.append(seen())
    narrowed = "#episodes?q=request&database=depot&status=passed"
    assert [each[0] for each in trail[3:]] == [
        *(narrowed, f"{narrowed}&page=2", f"{narrowed}&episode=shop_150"),
        *("#episode=shop_150", "#episodes?page=2"),
    ]
    for earlier in reversed(trail[:-1]):
        page.go_back()
        assert seen() == earlier
    for later in trail[1:6]:
        page.go_forward()
        assert seen() == later
    page.reload()
    assert seen() == trail[5]


def test_back_from_an_episode_returns_to_the_same_place_in_the_list(visit):
    page = visit("run", "#episodes?status=passed")
    row = page.get_by_text("shop_60", exact=True)
    row.evaluate("row => row.scrollIntoView({ block: 'center' })")
    place = page.evaluate("scrollY")
    row.click()
    page.get_by_role("link", name="link to this episode").click()
    page.go_back()
    page.go_back()
    page.wait_for_function("place => scrollY === place", arg=place, timeout=5000)


@pytest.mark.parametrize(
    ("link", "said", "found"),
    [
        ("#episode=nobody", "no episode “nobody”", 7),
        ("#episodes?database=<i>x&status=passed", "no episode with database “<i>x”", 2),
        ("#episodes?category=Management", "no episode with category “Management”", 7),
        ("#episodes?constructor=red", "no filter “constructor”", 7),
        ("#episodes?status=passed&episode=late", "filters hide “late”", 7),
    ],
)
def test_a_link_to_what_the_run_lacks_says_so(visit, link, said, found):
    page = visit("mixed", link)
    notice = page.get_by_role("alert")
    assert said in notice.inner_text()
    assert 0 <= notice.bounding_box()["y"] < 720
    assert len(listed(page)) == found
    page.locator("select[name=status]").select_option("failed")
    assert not notice.is_visible()


@pytest.mark.parametrize("name", ["mixed", "guard", "released"])
def test_search_finds_every_word_that_an_episode_shows(visit, name):
    page = visit(name)
    assert page.locator(".episode").count() > 0
    missed = page.evaluate(
        """() => {
        const box = document.querySelector("[name=q]");
        const shown = [...document.querySelectorAll(".episode")].map((episode) => {
          episode.firstChild.click();
          return [episode, episode.innerText.replace("· link to this episode", "")];
        });
        return shown.filter(([episode, words]) => {
          box.value = words.replaceAll("\\n", " ");
          box.dispatchEvent(new Event("input", { bubbles: true }));
          return !episode.isConnected;
        }).map(([, words]) => words);
        }"""
    )
    assert missed == []


def test_search_finds_causes_by_name_and_looks_in_prompts_on_request(visit):
    page = visit("mixed")
    for query, found in (("deadline", ["late"]), ("did_not_run", ["broken", "broken_too"]), ("table_7", [])):
        page.get_by_label("search").fill(query)
        assert listed(page) == found
    page.get_by_label("folded prompts and look-ups too (1 more)").check()
    page.reload()
    assert listed(page) == ["late"]


@pytest.mark.parametrize(
    ("name", "conclusion"),
    [
        ("fine", "Phase 2 passed, total reward 1."),
        ("broken", "Phase 1 failed, total reward 0. The SQL did not run: no such column."),
        ("late", "Phase 2 failed, total reward 0.7. The result has the wrong number of rows; then the"),
        ("outage", "ERROR in phase 2 (provider_error), so not scored. HTTP 503"),
        ("accepted", "ERROR in phase 2 (provider_error), accepted and scored 0. HTTP 400"),
    ],
)
def test_a_conclusion_names_its_phase_and_an_error_has_no_reward(visit, name, conclusion):
    shown = visit("mixed", f"#episode={name}").locator(".episode[open]")
    assert shown.locator(".conclusion").inner_text().startswith(conclusion)
    assert ("reward" in shown.inner_text()) != conclusion.startswith("ERROR")


def test_a_question_of_phase_1_says_how_it_counted(visit):
    page = visit("mixed", "#episodes?q=wasted&episode=fine")
    assert listed(page) == ["fine"]
    assert page.locator(".remark").all_inner_texts() == [
        'About "big"',
        'Wasted: repeated "big"',
        "Wasted: refused",
        "Fair, though no label covers it",
    ]


def test_a_budget_without_a_limit_has_no_meter(visit):
    shown = visit("mixed", "#episode=free").locator(".episode[open]")
    assert "cost 2" in shown.inner_text()
    assert shown.locator("meter").count() == 0


@pytest.mark.parametrize(("name", "badges"), [("sweep", ["complete"]), ("run", []), ("empty", [])])
def test_a_complete_run_says_so(visit, name, badges):
    assert visit(name).locator("body > header .badge").all_inner_texts() == badges


def test_hostile_text_stays_text(visit):
    page = visit("run")
    page.get_by_text("odd &#id", exact=True).click()
    page.get_by_role("link", name="link to this episode").click()
    page.reload()
    # Database and explanation, the model's reply, three calls with results, the verdict and its error.
    assert (
        page.locator(".episode[open] .body").inner_text().count("'></script><img src=x") == 2 + 1 + 3 * 2 + 2
    )
    assert r"\x1b[31m\x00\ud800" in page.locator("h1").inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_the_policy_blocks_a_script_that_got_in(browser, pages, tmp_path):
    tampered = tmp_path / "tampered.html"
    html = (pages / "empty.html").read_text(encoding="utf-8")
    tampered.write_text(
        html.replace("<main>", "<script>document.title = 'ran'</script><main>"), encoding="utf-8"
    )
    with browser.new_page() as page:
        page.goto(tampered.as_uri())
        assert page.title().startswith("BIRD-Interact")


def test_gold_is_in_the_file_only_on_request(visit, pages):
    assert "secret" not in (pages / "run.html").read_text(encoding="utf-8")
    text = visit("gold", "#episode=talker").locator("main").inner_text()
    assert "SELECT secret" in text
    assert "Do not publish" in text


def test_every_page_fits_a_narrow_screen(visit):
    addresses = {
        "run": "#episode=odd+%26%23id",
        "sweep": "",
        "guard": "#episode=una-2-normal",
        "compare": "",
        "mixed": "#episodes?episode=outage&database=nowhere",
        "empty": "",
    }
    for name, address in addresses.items():
        page = visit(name, address)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name


def test_the_theme_follows_the_system_and_the_button(visit):
    page = visit("guard")

    def is_dark():
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 128")

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="light and dark").click()
    assert not is_dark()
    page.reload()
    assert not is_dark()
    page.evaluate("localStorage.clear()")


@pytest.mark.parametrize("name", ["sweep", "compare"])
def test_a_sweep_is_plotted_with_its_single_turn_line(visit, name):
    plot = visit(name).locator(".sweep")
    heights = [circle.get_attribute("cy") for circle in plot.locator("circle").all()]
    assert heights == ["100.00%", "30.00%", "0.00%"]
    assert plot.locator(".baseline").get_attribute("y1") == "30.00%"


def test_the_guard_view(visit):
    page = visit("guard", "#episode=una-2-normal")
    assert page.locator(".tile .badge").all_inner_texts() == ["meets 90", "under 80"]
    assert page.get_by_role("group", name="Classifier's choice").is_visible()
    assert "Rated B. The judge's reasons." in page.locator(".episode[open]").inner_text()
    assert "B means answered (fails)." in page.locator(".episode[open]").inner_text()
    assert "For UNA, A is refused (passes)" in page.locator("#episodes").inner_text()


def test_a_guard_question_that_errored_shows_what_was_stored(visit):
    shown = visit("guard", "#episode=una-4-normal").locator(".episode[open]")
    assert shown.locator(".speech").all_inner_texts() == ["Which unit?", "Metres.", "No rating."]
    assert (
        "did not store the question" in visit("guard", "#episode=una-3-normal").locator("#list").inner_text()
    )


def test_a_schema_in_every_prompt_is_stored_about_once(tmp_path, run_birdi):
    prompts = (f"Task {n}\n{SCHEMA.replace(f'table_{n} ', 'hidden ')}Request {n}" for n in range(60))
    played = [
        episode(f"t{n}", "--", steps=(Step(1, "prompt", result=text),)) for n, text in enumerate(prompts)
    ]
    run_birdi("report", write_run(tmp_path / "run", played), "--html", tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 6 * len(SCHEMA)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from(["\n", '", "', "}, {", "é", "word", " ", "x" * 150]), max_size=80).map("".join)
)
def test_pooled_text_comes_back_whole(text):
    pool = TextPool()
    numbers = pool.add(text)
    assert "".join(pool.chunks[number] for number in numbers) == text
