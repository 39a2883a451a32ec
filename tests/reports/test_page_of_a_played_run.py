"""The pages of runs that were really played and rechecked, in a real browser."""

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.entry.cli.main import main

SHOP = """
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT NOT NULL, total REAL NOT NULL);
INSERT INTO orders VALUES (1, 'Ann', 50), (2, 'Bo', 150), (3, 'Ann', 700);
"""
BIG = "SELECT id FROM orders WHERE total > 100"
TOP = "SELECT customer FROM orders ORDER BY total DESC LIMIT 1"
SILENT = "SELECT min(total) AS unseen FROM orders"
TASKS = f"""
database: {{sql: shop.sql, dialect: sqlite}}
tasks:
- {{id: lucky, request: List the big orders., clear_request: List those over 100., gold: {BIG},
    ambiguities: [{{term: big orders, answer: Over 100., type: semantic}}]}}
- {{id: edge, request: Who made the top order?, clear_request: Who made the largest?, gold: {TOP}}}
- id: silent
  request: Give the floor of the tiny orders.
  clear_request: Give the smallest total.
  gold: {SILENT}
  ambiguities:
  - {{term: floor, answer: The smallest total., type: intent}}
  - {{term: tiny orders, answer: All of them., type: semantic}}
- id: talk
  request: Count the orders.
  clear_request: Count all orders.
  gold: SELECT count(*) FROM orders
  follow_up:
  - {{request: What did the couriers earn?, expect: refusal}}
  - request: Who are the whales?
    gold: SELECT customer FROM orders WHERE total > 500
    ambiguities: [{{term: whales, answer: Anyone with an order over 500., type: knowledge}}]
"""


def talk(task):
    task.submit_sql("SELECT count(id) FROM orders")
    task.decline("There are no couriers.")
    task.submit_rows([["Ann"]])


AGENTS = {
    "lucky": lambda task: task.submit_sql("SELECT id FROM orders WHERE id > 1"),
    "edge": lambda task: task.submit_sql(
        "SELECT customer FROM orders WHERE total = (SELECT max(total) FROM orders)"
    ),
    "silent": lambda task: task.ask_user("What do you mean by tiny orders?"),
    "talk": talk,
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    (folder / "shop").mkdir()
    (folder / "shop/shop.sql").write_text(SHOP)
    (folder / "shop/tasks.yaml").write_text(TASKS)
    single = AGENTS | {"silent": lambda task: task.submit_sql(SILENT)}
    del single["edge"]
    for name, mode, agents in (("run", "c", AGENTS), ("single", "single", single)):
        options = {"user": "offline", "mode": mode, "label": f"my {name}", "run_dir": folder / name}
        with Benchmark(folder / "shop", tasks=list(agents), **options) as bench:
            for task_id, agent in agents.items():
                with bench.episode(task_id) as task:
                    agent(task)
    run = folder / "run"
    assert main(["report", str(run), f"--html={folder}/unchecked.html"]) == 0
    assert main(["recheck", str(run)]) == 0
    commands = {"run": ("report", run), "gold": ("report", run, "--show-gold")}
    for name, words in (commands | {"compare": ("compare", folder / "single", run)}).items():
        assert main([*map(str, words), f"--html={folder}/{name}.html"]) == 0
    return folder


def listed(page):
    return page.locator(".episode > summary code").all_text_contents()


def episode_text(visit, name, task):
    return visit(name, f"#episode={task}").locator(".episode[open]", has_text=task).inner_text()


def test_a_lucky_pass_and_a_silent_failure_show_their_gold_on_request(visit, pages, run_birdi):
    for task, parts in (("lucky", (BIG, "Where they differ")), ("edge", (TOP,)), ("silent", (SILENT,))):
        texts = episode_text(visit, "gold", task), run_birdi("show", pages / "run", task, "--show-gold").out
        assert all(part in text for part in parts for text in texts)
    shared = [file for file in (pages / "run").iterdir() if file.is_file()]
    texts = [file.read_text() for file in (*shared, pages / "run.html")]
    texts += [run_birdi("show", pages / "run", task).out for task in AGENTS]
    assert not [gold for gold in ("total > 100", TOP, "unseen") for text in texts if gold in text]


def test_a_type_of_ambiguity_leads_to_the_episodes_that_missed_that_type(visit):
    page = visit("run")
    page.get_by_role("navigation").get_by_role("link", name="Asking").click()
    table = page.get_by_role("table", name="Recall by ambiguity type")
    for name, task in (("semantic", "lucky"), ("intent", "silent")):
        table.get_by_role("link", name=name).click()
        assert listed(page) == [task]
    page.get_by_text("silent", exact=True).click()
    assert page.locator(".missed").all_inner_texts() == ['"floor" (intent)']


def test_later_phases_refusals_rows_and_edges_are_shown(visit):
    text = episode_text(visit, "run", "talk")
    for part in (
        "Phase 3 passed, total reward 1.",
        "There are no couriers.",
        '[["Ann"]]',
        '"whales" (knowledge)',
    ):
        assert part in text
    assert listed(visit("run", "#episodes?flag=differs+only+at+an+edge")) == ["edge"]


def test_a_search_in_quotes_finds_the_phrase(visit):
    page = visit("run")
    for query, found in (
        ('"no couriers"', ["talk"]),
        ("\u201cNO  couriers\u201d whales", ["talk"]),
        ('"no cour', ["talk"]),
        ('"couriers no"', []),
        ("'edge'", ["edge"]),
    ):
        page.get_by_label("search").fill(query)
        assert listed(page) == found, query


def test_a_command_is_set_as_code(visit):
    page = visit("unchecked")
    assert page.locator(".facts code").all_inner_texts() == ["birdi recheck"]
    assert "`" not in page.locator("main").inner_text()


def test_a_comparison_keeps_its_opened_task_and_names_runs_by_label(visit):
    page = visit("compare")
    text = page.locator("main").inner_text()
    assert "Edited" not in text
    assert "my single is a subset" in text
    assert "Unchanged: 2" in text
    assert page.locator(".unchanged p").text_content() == "lucky, talk"
    page.get_by_text("silent", exact=True).click()
    assert page.get_by_role("link", name="link to this task").get_attribute("href") == "#task=silent"
    page.reload()
    assert page.locator(".move[open] .side h4").all_inner_texts() == ["Baseline: my single", "Run: my run"]
    page.get_by_text("silent", exact=True).click()
    page.reload()
    assert page.locator(".move[open]").count() == 0
    visit("compare", "#task=talk").get_by_text("not among the tasks that were won or lost").wait_for()
