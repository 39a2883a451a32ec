"""A set to play, and an instant model that plays it under each protocol, in a process of its own."""

import multiprocessing
import re
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from tests.support.made_sets import write_set
from tests.support.model_server import KEY, ModelServer, Reply, Request, call

QUESTION = "What do you mean by busy?"
_COLUMNS = ", ".join(f"measure_{number} real" for number in range(30))
_PAPER_ACTIONS = {"ask_user": "ask", "execute_sql": "execute", "submit_sql": "submit"}


def gold(number: int) -> str:
    return f"SELECT id, label FROM table_0 WHERE id <= {number % 20 + 1}"


def probe(number: int) -> str:
    return f"SELECT id, label, id + 1 AS probe_{number} FROM table_0"


def write_tasks(folder: Path, count: int, tables: int = 10) -> Path:
    """SQLite tasks, shop_0 and on. Ten tables make 5,000 characters of schema."""
    schema = "".join(f"CREATE TABLE table_{n} (id integer, label text, {_COLUMNS});\n" for n in range(tables))
    rows = "".join(f"INSERT INTO table_0 (id, label) VALUES ({n}, 'item {n}');\n" for n in range(1, 41))
    rows += "".join(f"INSERT INTO table_{n} (id) VALUES (1);\n" for n in range(1, tables))
    label = {"term": "busy", "sql_snippet": "id <= 20", "is_mask": False, "type": "intent_ambiguity"}
    records = [
        {
            "instance_id": f"shop_{number}",
            "selected_database": "shop",
            "amb_user_query": f"Request {number}: show the busy items.",
            "user_query_ambiguity": {"critical_ambiguity": [label], "non_critical_ambiguity": []},
            "sol_sql": [gold(number)],
        }
        for number in range(count)
    ]
    write_set(folder, records, script=schema + rows)
    (folder / "shop" / "shop_schema.txt").write_text(schema, encoding="utf-8")
    return folder


def model_args(url: str, model: str) -> dict[str, str]:
    return {"api_base": url + ("/v1" if model.startswith("openai/") else ""), "api_key": KEY}


@contextmanager
def instant_model(queries: int = 0, user_seconds: float = 0) -> Iterator[str]:
    """Yields its URL. As the agent it reads the schema, asks once, runs some queries and submits."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_serve, args=(theirs, queries, user_seconds)
    )
    process.start()
    try:
        yield ours.recv()
    finally:
        process.terminate()
        process.join()


def _serve(line: Connection, queries: int, user_seconds: float) -> None:
    def script(request: Request) -> Reply:
        server.requests.clear()
        text = request.text
        if not (request.tools or "<tool>" in text or "<interaction_object>" in text):
            reply = Reply('<s>labeled("busy")</s>', delay=user_seconds)
        else:
            reply = _agents_reply(request, text, queries)
        reply.input_tokens = len(text) // 3
        return reply

    with ModelServer(script) as server:
        line.send(server.url)
        line.recv()


def _agents_reply(request: Request, text: str, queries: int) -> Reply:
    turn = request.turn or len(re.findall(r"Move \d+\.", text))
    moves: list[tuple[str, dict[str, str]]] = [("get_schema", {}), ("ask_user", {"question": QUESTION})]
    moves += [("execute_sql", {"sql": probe(number)}) for number in range(queries)]
    moves.append(("submit_sql", {"sql": gold(int(re.findall(r"Request (\d+):", text)[0]))}))
    name, arguments = moves[turn]
    if request.tools:
        return call(name, **arguments)
    if "<interaction_object>" not in text:
        return Reply(f"<tool>{name}</tool>" + "".join(f"<{k}>{v}</{k}>" for k, v in arguments.items()))
    target = "User" if name in ("ask_user", "submit_sql") else "Environment"
    action = f"{_PAPER_ACTIONS.get(name, name)}({', '.join(map(repr, arguments.values()))})"
    return Reply(
        f"<thought>Move {turn}.</thought>\n<interaction_object>{target}</interaction_object>\n"
        f"<action>{action}</action>"
    )
