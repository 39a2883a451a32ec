"""No shared file of a set with hidden gold has a whole gold, or what was said after a leak."""

import json
import sqlite3
from contextlib import closing

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.runs.store.log import WITHHELD, read_run

GOLD = "SELECT label FROM orders WHERE total > 777 AND status = 'Zürich'"
LAST_GOLD = "SELECT max(total) FROM orders WHERE total < 999"
TASKS = f"""
tasks:
  - id: big
    request: Big ones?
    gold: "-- The big ones\\n{GOLD}"
    ambiguities: [{{term: big, answer: Large.}}]
    follow_up:
      - {{request: Why?, expect: refusal}}
      - {{request: The top?, gold: "{LAST_GOLD}", also_right: ["SELECT 31337 + 0"]}}
"""


@pytest.fixture
def played(tmp_path, run_birdi):
    """Plays the task, and gives its shared record and the text of all that can be shared."""
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE orders AS SELECT 'row_canary' label, 900 total, 'Zürich' status")
    (tmp_path / "tasks.yaml").write_text(TASKS)
    folder, out = tmp_path / "run", tmp_path / "out"

    def play(agent, replies=(), hidden=True):
        said = iter(replies)
        options = {"hide_gold": hidden, "user": lambda _: next(said)}
        with Benchmark(tmp_path / "tasks.yaml", mode="a", patience=9, run_dir=folder, **options) as bench:
            bench.play("big", agent)
        out.mkdir()
        commands = [
            ("recheck", folder, f"--json={out}/recheck"),
            ("report", folder, *(f"--{kind}={out}/{kind}" for kind in ("html", "markdown", "junit"))),
            ("baseline", folder, f"--out={out}/baseline"),
            ("compare", folder, folder, f"--html={out}/compared"),
            ("regrade", folder, f"--out={out}/regraded", "--grading=corrected"),
            ("export", folder, "--format=chat", f"--out={out}/chat"),
        ]
        results = [run_birdi(*command) for command in commands]
        assert [result.code for result in results] == [0] * len(commands), results
        files = [file for top in (folder, out) for file in top.rglob("*") if "private" not in file.parts[-3:]]
        texts = [result.out + result.err for result in results]
        texts += [file.read_text() for file in files if file.is_file()]
        return read_run(folder).records["big"], "".join(texts)

    return play


def finds_the_gold(task):
    task.record_chat([{"role": "assistant", "content": f"Voilà {json.dumps([GOLD, 'énd'])}"}])
    task.execute_sql(GOLD.lower().replace("zürich", "Zürich"))
    task.submit_sql(GOLD.replace(" ", "\n  ") + ";")
    task.decline(f"I only know {LAST_GOLD}")
    task.submit_sql("select 31337+0 where 0")
    task.submit_sql("SELECT 900 AS my_own")


def test_a_whole_gold_is_withheld_whoever_wrote_it(played):
    record, text = played(finds_the_gold)

    assert record.status == "passed"
    assert [
        word for word in ("> 777", "< 999", "31337+0", "row_canary", "same_as_gold") if word in text
    ] == []
    assert record.phases[2].attempts[1].sql == ("SELECT 900 AS my_own",)
    assert record.chat.messages[0]["content"] == f'Voilà ["{WITHHELD}\'", "\\u00e9nd"]'


def test_an_agents_right_sql_stays_where_the_gold_is_not_hidden(played):
    record, text = played(finds_the_gold, hidden=False)

    assert "777" in record.phases[0].attempts[0].sql[0] and "same_as_gold" in text


def test_rows_that_pass_are_the_golds(played):
    record, text = played(lambda task: (task.submit_rows(["wrong_row"]), task.submit_rows(["row_canary"])))

    assert record.phases[0].passed and "wrong_row" in text and "row_canary" not in text


@pytest.mark.parametrize(
    "replies",
    [
        ["SELECT o.label FROM orders o WHERE 777 < o.total", "Yes."],
        ["First select label from orders.", "Then those above 777."],
    ],
    ids=["another alias", "two halves"],
)
def test_nothing_is_shared_of_what_follows_a_leak(played, replies):
    def agent(task):
        task.submit_sql("SELECT 'own_guess'")
        task.ask_user("What is big?")
        task.ask_user("So the echo_canary?")
        task.submit_sql("SELECT echo_canary FROM orders")
        task.execute_sql("SELECT x.label FROM orders x WHERE x.total >= 778")
        task.submit_sql("SELECT x.label AS echo_canary FROM orders x")
        task.decline("The echo_canary does not say.")
        task.submit_rows(["echo_canary"])
        task.record_chat([{"role": "assistant", "content": "echo_canary"}])
        raise ValueError("echo_canary")

    record, text = played(agent, replies)

    assert [len(phase.attempts) for phase in record.phases] == [3, 1, 1]
    assert "own_guess" in text and "What is big?" in text
    assert [word for word in ("777 ", " 777", "_canary") if word in text] == []
