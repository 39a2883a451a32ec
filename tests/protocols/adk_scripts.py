"""Scripted episodes for the `adk` protocol, the set that they are played on, and the model that plays them.

The same scripts were played through the real ADK. `adk_requests.json` has what that sent and paid.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from tests.support.made_sets import write_dump, write_records
from tests.support.model_server import Call, Reply, call

TABLES = (
    "CREATE TABLE items (id integer PRIMARY KEY, label text, price numeric(6, 2), sold date, extra jsonb);\n"
)
ROWS = """INSERT INTO items SELECT n, 'thé ' || n, n * 1.25, date '2024-01-01' + n, jsonb_build_object('n', n)
FROM generate_series(1, 150) n;
"""
KNOWLEDGE = [
    {"id": 3, "knowledge": "Plain", "description": "The first of its name.", "definition": "x"},
    {"id": 4, "knowledge": "Hidden", "description": "The first of its name.", "definition": "y"},
    {"id": 0, "knowledge": "Café price", "description": "Prix {net}", "definition": "≤ 5", "type": "rule"},
    {"id": 1, "knowledge": "Hidden", "description": "Kept back.", "definition": "id < 3"},
    {"id": 2, "knowledge": "Plain", "description": "", "definition": "[[db_name]]\nand more"},
]
MEANINGS = {
    "stall|Items|Label": "Its näme.",
    "stall|Items|Extra": {"column_meaning": "Détails.", "fields_meaning": {"N": "A number."}},
}
FIRST = "SELECT label FROM items WHERE id < 3 ORDER BY id"
SECOND = "SELECT count(*) FROM items JOIN (SELECT 1) one ON true GROUP BY id < 3"
CHANGE = "UPDATE items SET price = 0 WHERE id = 1"
SLOW = "SELECT 1; SET statement_timeout = 20; SELECT pg_sleep(2)"
CHANGED = """def test_case(pred_sqls, sol_sqls, db_name, conn):
    assert execute_queries(["SELECT price FROM items WHERE id = 1"], db_name, conn)[0] == [(0,)]
"""
TASKS = {
    "two": {"sol_sql": [FIRST], "follow_up": {"query": "Now cöunt them.", "sol_sql": [SECOND]}},
    "one": {"sol_sql": [FIRST], "query": "The labels of items 1 and 2."},
    "change": {
        "category": "Management",
        "sol_sql": [CHANGE, "ANALYZE items", "SELECT 1; SELECT 'unclosed"],
        "test_cases": [CHANGED],
        "follow_up": {"query": "Which are free?", "sol_sql": ["SELECT id FROM items WHERE price = 0"]},
    },
}


@dataclass(frozen=True)
class Script:
    """What the agent's model and the simulator's say, in order. After that, each says the same for ever."""

    mode: str
    agent: tuple
    user: tuple = ()
    task: str = "two"
    version: str = "v2"


def submit(sql):
    return call("submit_sql", sql=sql)


def ask(question="Which are “few”?"):
    return call("ask_user", question=question)


def run(sql):
    return call("execute_sql", sql=sql)


def raw(name, arguments, **more):
    return Reply(calls=(Call(name, arguments),), **more)


def together(*replies, **more):
    return Reply(calls=tuple(made for reply in replies for made in reply.calls), **more)


def written(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


RIGHT, NEXT, WRONG, BROKEN = submit(FIRST), submit(SECOND), submit("SELECT 0"), submit("SELECT nö FROM items")
SCHEMA, NAMES = call("get_schema"), call("get_all_external_knowledge_names")
CUT = raw("submit_sql", '{"sql": "SELECT la', cut_off=True)
ODD_USER = (
    *('<think>Hm.</think>\n<s>labeled("few")</s><s>unanswerable()</s>', "<s> One. </s> <s>Two.</s>"),
    *("<s>unanswerable()</s>", "I will not say.</s>"),
    *("No idea.\nAt all.", "An answer with no tags."),
    *(Reply("<think>Let me\nsee", cut_off=True), Reply("<s>Half an <s>ans", cut_off=True)),
    *("", "<s></s>"),
    *(Reply(None), Reply(None)),
    *("  so <s>unlabeled(<s>x)\nmore", "before <s>a <s>b</s>"),
)
_EITHER_MODE = {
    "right": ((RIGHT, NEXT), {}),
    "no_follow_up": ((ask(), RIGHT), {"task": "one"}),
    "no_follow_up_second_try": ((WRONG, RIGHT), {"task": "one"}),
    "questions": ((ask(), RIGHT, ask("And now?"), NEXT), {}),
    "questions_v1": ((ask(), RIGHT, ask("And now?"), NEXT), {"version": "v1"}),
    "odd_user": ((*[ask()] * 7, RIGHT), {"user": ODD_USER}),
    "odd_user_v1": ((*[ask()] * 7, RIGHT), {"user": ODD_USER, "version": "v1", "task": "one"}),
    "second_tries": ((WRONG, RIGHT, BROKEN, NEXT), {}),
    "errors": ((BROKEN, ask(), RIGHT, WRONG, WRONG), {}),
    "always_wrong": ((WRONG,) * 7, {}),
    "blank_sql": ((submit(""), submit("-- nothing"), RIGHT), {}),
    "management": ((WRONG, ask(), submit(CHANGE), submit("SELECT 1")), {"task": "change"}),
    "timed_out": ((submit(SLOW), run(SLOW), RIGHT, NEXT), {}),
    "query_that_writes": ((submit(f"WITH x AS (SELECT 1) {CHANGE}"), submit(CHANGE)), {"task": "change"}),
    "prose": (("I think so.", RIGHT, " \n", NEXT), {}),
    "prose_after_error": ((BROKEN, "Sorry.", RIGHT), {}),
    "prose_after_pass": ((BROKEN, RIGHT, "Done.", NEXT), {}),
    "empty_reply": ((Reply(None), RIGHT, Reply(""), NEXT), {}),
    "words_and_call": ((together(ask(), content=" Let me äsk.\n"), together(RIGHT, content=" "), NEXT), {}),
    "thinking": ((together(ask(), thinking="Hm."), Reply("No.", thinking="So."), RIGHT, NEXT), {}),
    "only_thinking": ((Reply(None, thinking="Hm."), RIGHT, NEXT), {}),
    "cut_off_call": ((CUT, RIGHT, together(CUT, content="Here:", cut_off=True), NEXT), {}),
    "cut_off_prose": ((Reply("I would", cut_off=True), together(RIGHT, cut_off=True), NEXT), {}),
    "broken_json": ((raw("submit_sql", "{sql"), RIGHT, raw("submit_sql", "[1]"), NEXT), {}),
    "broken_beside_good": ((together(raw("ask_user", "{"), WRONG), RIGHT, NEXT), {}),
    "mended_json": (
        (
            raw("ask_user", "{'question': 'Qué?'}"),
            raw("ask_user", '{question: "a, b: c?", more : true}'),
            raw("submit_sql", f'```JSON\n{{sql: "{FIRST}"}}\n```'),
            raw("submit_sql", '{"sql": "SELECT\n1"}'),
        ),
        {},
    ),
    "missing_argument": ((raw("ask_user", ""), call("submit_sql", query=FIRST), RIGHT, NEXT), {}),
    "missing_after_error": ((BROKEN, RIGHT, call("submit_sql"), NEXT), {}),
    "extra_argument": ((call("submit_sql", why="ü", sql=FIRST), NEXT), {}),
    "wrong_types": ((ask(7), submit([FIRST]), RIGHT, submit(None), NEXT), {}),
    "unknown_tool": ((call("look", at=1), SCHEMA, run("SELECT 1"), call("a b.c"), RIGHT, NEXT), {}),
    "parallel_questions": ((together(ask(), ask("Else?")), together(RIGHT, ask("Then?")), NEXT), {}),
    "parallel_wrong_right": ((together(WRONG, RIGHT), NEXT), {}),
    "parallel_both_phases": ((together(RIGHT, NEXT), NEXT), {"task": "two"}),
    "parallel_right_wrong": ((together(RIGHT, BROKEN), WRONG, NEXT), {}),
    "parallel_many_tries": ((together(WRONG, WRONG, BROKEN), RIGHT, NEXT), {}),
    "calls_in_text": (
        (
            written("ask_user", question="Bare?"),
            f"Sure.\n<tool_call>\n{written('ask_user', question='Tagged?')}\n</tool_call> Then more.",
            f"<think>Hm.</think> [{written('submit_sql', sql=FIRST)}] Done.",
            f"Like `<tool_call>{written('submit_sql', sql=SECOND)}</tool_call>` or {written('x')}",
            f"```json\n{written('submit_sql', sql=SECOND)}\n```",
        ),
        {},
    ),
    "calls_in_other_text": (
        (
            f"[TOOL_CALLS] {written('ask_user', question='A?')}\n{written('ask_user', question='B?')}",
            f"<tool_call>```json\n{written('look')}\n```</tool_call><tool_call>{{oops}}</tool_call>",
            f"<tool_call>{written('look')}",
            "So <\uff5ctool\u2581calls\u2581begin\uff5c><\uff5ctool\u2581call\u2581begin\uff5c>function"
            f"<\uff5ctool\u2581sep\uff5c>submit_sql\n```json\n{json.dumps({'sql': FIRST})}\n```"
            "<\uff5ctool\u2581call\u2581end\uff5c><\uff5ctool\u2581calls\u2581end\uff5c>",
            f"```\n<tool_call>{written('look')}</tool_call>\n```\n\n"
            f"    <tool_call>{written('y')}</tool_call>",
            f"<think><tool_call>{written('look')}</tool_call></think>",
        ),
        {},
    ),
    "sixty_calls": ((*[call("look")] * 58, WRONG, RIGHT, NEXT), {}),
}
SCRIPTS = {
    **{
        f"{mode}_{name}": Script(mode, agent, **more)
        for mode in "ca"
        for name, (agent, more) in _EITHER_MODE.items()
    },
    "a_documentation": Script(
        "a",
        (
            *(SCHEMA, NAMES, call("get_all_column_meanings"), call("get_all_knowledge_definitions")),
            *(call("get_column_meaning", table_name="ITEMS", column_name=c) for c in ("label", "extra", "x")),
            *(
                call("get_knowledge_definition", knowledge_name=n)
                for n in ("Café price", "Hidden", "plain", "")
            ),
            *(RIGHT, NEXT),
        ),
    ),
    "a_documentation_odd": Script(
        "a",
        (
            call("get_column_meaning"),
            call("get_column_meaning", table_name=1, column_name="label"),
            *(call("get_knowledge_definition", knowledge_name=name) for name in (None, 0, ["Plain"])),
            *(raw("get_schema", ""), call("get_schema", of="items"), call("execute_sql")),
            *(run(1), run(None), run(["SELECT 'é'"]), run({"text": "SELECT " + "1" * 300})),
        ),
    ),
    "a_results": Script(
        "a",
        tuple(
            map(
                run,
                (
                    *("SELECT * FROM items ORDER BY id LIMIT 2", "SELECT * FROM items ORDER BY id"),
                    *("SELECT id FROM items ORDER BY id", "SELECT id FROM items WHERE false", "SELECT"),
                    "SELECT repeat('a b', 90), NULL, 1.5::float, ARRAY[1], interval '1 day', "
                    "true, E'x\\n\"y'",
                    "SELECT " + ", ".join(f"1 AS {letter * 60}" for letter in "abcd"),
                    *("SELECT 1; SELECT 2", "WITH x AS (SELECT 1) SELECT * FROM x", "EXPLAIN SELECT 1"),
                    "SELECT n, n, n FROM generate_series(1, 99) n",
                    "SELECT timestamp '2024-01-01 10:00', '{\"é\": [1]}'::json, 1e20::numeric",
                ),
            )
        ),
    ),
    "a_refused_sql": Script(
        "a",
        tuple(
            map(
                run,
                (
                    *("SELECT nö FROM items", "SELECT 1 / 0", "selectx 1", CHANGE, "", "(SELECT 1)"),
                    *("-- why\n/* so\n */ select 1", "/* -- */ SELECT 1", "SEL/**/ECT 1", "VALUES (1)"),
                    *("SELECT 1; SET work_mem = '8MB'", "/* x */ SELECT 1; SET work_mem = '8MB'"),
                    "WITH x AS (SELECT 1) DELETE FROM items WHERE false",
                ),
            )
        ),
    ),
    "a_out_of_coins": Script("a", (*[SCHEMA] * 15, NAMES, ask(), SCHEMA, NAMES, NAMES, RIGHT, NEXT)),
    "a_last_coins": Script("a", (*[SCHEMA] * 13, RIGHT, NEXT)),
    "a_half_coin_left": Script("a", (*[SCHEMA] * 12, NAMES, RIGHT, call("execute_sql"), NEXT)),
    "a_parallel_past_the_end": Script("a", (*[SCHEMA] * 14, together(WRONG, SCHEMA, RIGHT, NEXT))),
    "a_last_coins_no_argument": Script("a", (*[SCHEMA] * 14, call("submit_sql"), RIGHT)),
}


def write_scripted_set(folder, scripts=SCRIPTS):
    """One task a script, with the script's name as its id. It has 2 ambiguities, and so 16 coins."""
    labels = {
        "user_query_ambiguity": {
            "critical_ambiguity": [{"term": "fëw", "sql_snippet": "id < 3", "is_mask": False, "type": "x"}],
            "non_critical_ambiguity": [{"term": "order", "sql_snippet": "ORDER BY id"}],
        },
        "knowledge_ambiguity": [{"term": "Hidden", "sql_snippet": "id < 3", "deleted_knowledge": 1}],
    }
    records = [
        {"instance_id": name, "selected_database": "stall", "amb_user_query": f" A fëw {{labels}} <{name}>\n"}
        | {"test_cases": [], **labels, **TASKS[script.task]}
        for name, script in scripts.items()
    ]
    write_records(folder / "bird_interact_data.jsonl", records)
    write_records(folder / "stall/stall_kb.jsonl", KNOWLEDGE)
    write_records(folder / "stall/stall_column_meaning_base.json", [MEANINGS])
    (folder / "stall/stall_schema.txt").write_text(f"{TABLES}-- {{db_name}} é\n\n", encoding="utf-8")
    write_dump(folder / "postgre_table_dumps", "stall", TABLES + ROWS)
    return folder


class ScriptedModels:
    """The script of a `ModelServer`, for episodes that are played one after another.

    `requests` has each script's request bodies.
    """

    def __init__(self, scripts=SCRIPTS):
        self.requests = {}
        self._scripts = scripts
        self._name = None

    def __call__(self, request):
        if request.tools and (name := re.search(r"labels\} <(\w+)>", request.text)[1]) != self._name:
            script = self._scripts[name]
            self._name, self._agent, self._user = name, iter(script.agent), iter(script.user)
        self.requests.setdefault(self._name, []).append(request.body)
        if request.tools:
            return next(self._agent, "That is all.")
        return next(self._user, '<s>labeled("fëw")</s>')


def request_hash(body):
    """Of the whole request. Only the random ids of calls that a model wrote as text are left out."""
    ids = {}
    text = json.dumps(body, sort_keys=True)
    text = re.sub(r"adk_tool_call_[0-9a-f]{32}", lambda found: str(ids.setdefault(found[0], len(ids))), text)
    return hashlib.sha256(text.encode()).hexdigest()[:10]
