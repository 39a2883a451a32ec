"""An agent with its own database connection and its own model client."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy

from pytest_birdinteract import Benchmark
from tests.services.test_examples import EXAMPLES, LOSS, TASK
from tests.support.model_server import KEY, Raw, call, in_turn

SET = """
database:
  name: shop
  dialect: {dialect}
  sql: shop.sql
tasks:
  - id: shop_1
    request: Add item two.
    category: Management
    gold: INSERT INTO items VALUES (2)
    tests:
      - "def test_case(a, b, c, d): pass"
    follow_up:
      request: How many are there?
      gold: SELECT count(*) FROM items
"""


def rows(url, sql):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        result = connection.execute(sqlalchemy.text(sql))
        return result.fetchall() if result.returns_rows else None


@pytest.mark.parametrize("dialect", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def test_database_url_reads_the_current_state_and_cannot_write(dialect, tmp_path, run_birdi):
    (tmp_path / "shop.sql").write_text("CREATE TABLE items (id int); INSERT INTO items VALUES (1);")
    (tmp_path / "set.yaml").write_text(SET.format(dialect=dialect))
    writes = ["DELETE FROM items", "CREATE TABLE more (id int)", "DROP TABLE items"]
    if dialect == "postgresql":
        writes += [f"SET TRANSACTION READ WRITE; {sql}" for sql in writes]

    with Benchmark(tmp_path / "set.yaml", run_dir=tmp_path / "run") as bench:
        with bench.episode("shop_1") as episode:
            url = episode.database_url
            for sql in writes:
                with pytest.raises(sqlalchemy.exc.DBAPIError, match=r"read-?only|permission denied|be owner"):
                    rows(url, sql)
            assert rows(url, "SELECT id FROM items") == [(1,)]
            assert episode.submit_sql("INSERT INTO items VALUES (7)").passed
            assert rows(url, "SELECT id FROM items") == [(1,), (7,)]
            assert episode.database_url == url
        with pytest.raises(sqlalchemy.exc.OperationalError):
            rows(url, "SELECT id FROM items")
        bench.play("shop_1", lambda task: None)

    report = json.loads((tmp_path / "run/report.json").read_text())
    assert [task["used_database_url"] for task in report["tasks"]] == [True, False]
    summary = " ".join(run_birdi("report", tmp_path / "run").out.split())
    assert "1 episode read the database through database_url" in summary


def test_an_open_sqlite_connection_sees_what_the_first_phase_changed(tmp_path):
    (tmp_path / "shop.sql").write_text("CREATE TABLE items (id int); INSERT INTO items VALUES (1);")
    (tmp_path / "set.yaml").write_text(SET.format(dialect="sqlite"))

    with (
        Benchmark(tmp_path / "set.yaml") as bench,
        bench.episode("shop_1") as episode,
        closing(sqlite3.connect(episode.database_url.removeprefix("sqlite:///"))) as kept,
    ):
        assert kept.execute("SELECT * FROM items").fetchall() == [(1,)]
        assert episode.submit_sql("ALTER TABLE items ADD n DEFAULT 5; UPDATE items SET id = 7").passed
        assert kept.execute("SELECT * FROM items").fetchall() == [(7, 5)]
        assert kept.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_own_spending_is_reported_and_stops_the_run_at_its_limit(run_pytest, shop, agent):
    plays = agent("i.add_usage(100, 10, 0.25), i.add_usage(input_tokens=1, cost_usd=0.5, calls=2)")

    run = run_pytest(shop(3), plays, "--birdi-max-cost=1")

    usage = run.records["shop_1"].usage["agent"]
    assert (usage.calls, usage.input_tokens, usage.output_tokens, usage.cost_usd) == (3, 101, 10, 0.75)
    assert (run.summary["scored"], run.summary["usage"]["agent"]["cost_usd"]) == (2, 1.5)


def test_spending_with_no_price_is_unknown_and_cannot_slip_past_a_limit(run_pytest, shop, agent):
    run = run_pytest(shop(3), agent("i.add_usage(100, 10)"), "--birdi-max-cost=1")

    assert run.records["shop_1"].usage["agent"].cost_usd is None
    assert run.summary["scored"] == 1


@pytest.mark.parametrize("given", [{"input_tokens": -1}, {"calls": "2"}, {"cost_usd": float("nan")}])
def test_add_usage_refuses_what_is_no_amount(given):
    with Benchmark("demo") as bench, bench.episode("roastery_1") as episode:
        with pytest.raises(ValueError, match="add_usage takes"):
            episode.add_usage(**given)
        assert not episode.close().usage


@pytest.mark.parametrize(
    ("status", "reason", "reward"),
    [(200, "out_of_submissions", 0.7), (503, "agent_outage", 0), (500, "agent_exception", 0)],
)
def test_the_http_chat_example(status, reason, reward, run_pytest, model_server, monkeypatch):
    heard = set()

    def chat(request):
        heard.update(each["content"] for each in request.messages[1:] if each["role"] == "user")
        reply = {"question": "What does shrink mean?"} if len(request.messages) == 1 else {"sql": LOSS}
        return Raw(reply | {"usage": {"input_tokens": 10, "cost_usd": 0.01}}, status)

    model_server.script = chat
    monkeypatch.setenv("CHAT_URL", f"{model_server.url}/chat")
    run = run_pytest(*TASK, f"--birdi-agent={EXAMPLES}/agents/http_chat.py:agent")

    record = run.records["roastery_2"]
    assert (record.stop_reason, record.reward, bool(record.usage)) == (reason, reward, status == 200)
    assert record.status == ("error" if status == 503 else "failed")
    if status == 200:
        answer = next(step.plain for step in record.steps if step.tool == "ask_user")
        assert heard == {answer, record.phases[1].request, "That is not what I meant. Please try again."}


def test_the_pydantic_ai_example(run_pytest, model_server, monkeypatch):
    look = call("query", sql="SELECT count(*) AS n FROM coffees")
    model_server.script = in_turn(look, call("submit_sql", sql=LOSS), "That is all.")
    monkeypatch.setenv("OPENAI_BASE_URL", model_server.args("openai")["api_base"])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    run = run_pytest(*TASK, f"--birdi-agent={EXAMPLES}/agents/pydantic_ai_agent.py:agent")

    record = run.records["roastery_2"]
    assert (record.agent_traceback, record.reward, record.used_database_url) == (None, 0.7, True)
    assert record.usage["agent"].calls == 3
    first, second, _ = (request.body for request in model_server.requests)
    described = {tool["function"]["name"]: tool["function"]["description"] for tool in first["tools"]}
    assert described["ask_user"] == "Ask the user one question about what the request means."
    assert second["messages"][-1]["content"].startswith("[(")
