"""The model-written scripts that were played through each of the paper's runners."""

from dataclasses import dataclass

from tests.protocols.paper.paper_set import BROKEN, COUNT, FELL, TALL, WRONG, Script, task_test, trees_left
from tests.support.model_server import Reply

QUESTION = "<s>What is tall?</s>"
BACKWARDS = f"{TALL} DESC"
ORDERED = {"conditions": {"distinct": False, "order": True}}
WITH_UPDATE = "WITH one AS (SELECT 1 AS id) DELETE FROM trees WHERE id IN (SELECT id FROM one)"
ALL = "SELECT count(*) FROM trees"
KINDS = "SELECT count( DISTINCT kind) FROM trees"
MANY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 700) SELECT i, 'a b' FROM n"
ODD_USER = [
    *("No tags at all", "Nor here.  "),
    *("<s>unanswerable()</s> <s>labeled('x')</s>", "Hm <s> One. <s>Two.</s> Three.</s>"),
    *(Reply(""), Reply("<s>Cut o", cut_off=True)),
    *("<s></s>", ""),
]


def _tests(*tests):
    return {"test_cases": list(tests)}


def _test_scripts(play):
    """Tasks whose tests lean on one runner's helpers. `play` makes a reply from SQL."""
    tests = {
        "json": [task_test("assert json.dumps(1) == '1'")],
        "ex_base": [task_test(f"assert ex_base([{ALL!r}], [{ALL!r}], db_name, conn) == 1")],
        "string": [task_test(f"assert execute_queries({ALL!r}, db_name, conn)[0] == [(3,)], 'no rows'")],
        "flags": [task_test(f"assert execute_queries([{BROKEN!r}], db_name, conn)[1] is True, 'text'")],
        "no_error": [task_test(f"assert execute_queries([{ALL!r}], db_name, conn)[1] is False")],
        "goes_on": [task_test(f"assert execute_queries([{BROKEN!r}, {ALL!r}], db_name, conn)[0], 'stopped'")],
        "no_conn": [task_test(f"assert execute_queries([{ALL!r}], db_name)[0] == [(3,)]")],
        "logger": [task_test(f"assert execute_queries([{ALL!r}], db_name, conn, None, '')[0] == [(3,)]")],
        "no_rows": [task_test("assert pred_query_result is None, repr(pred_query_result)")],
        "raises": [trees_left(3), task_test("{}['key']")],
        "other_name": ["def check(pred_sqls, sol_sqls, db_name, conn):\n    assert False\n"],
        "earlier_test": [trees_left(3), "unused = 1"],
        "imports_class": [task_test("pass", before="from decimal import Decimal\n")],
        "top_level": [task_test("assert LIMIT", before="LIMIT = 1\n")],
        "bad_import": [trees_left(3), task_test("pass", before="import no_such_module\n")],
        "syntax": [trees_left(3), "def test_case(:"],
        "none": [],
    }
    return [
        Script(f"t_M_{name}", [play(FELL), play(COUNT)], task=_tests(*each)) for name, each in tests.items()
    ]


def conversations(fence):
    def sql(text):
        return f"<t>```{fence}\n{text}\n```</t>"

    def ending(text):
        return f"```{fence} {text} ```</t>"

    right = [sql(TALL), ending(COUNT)]
    rounded = {"sol_sql": ["SELECT ROUND(height, 0) FROM trees"]}
    return [
        Script("at_once", right),
        Script("asks", [QUESTION, f"I wonder. {QUESTION} And <s>this?</s>", *right]),
        Script("every_turn", [QUESTION] * 3 + [ending(TALL), ending(COUNT)]),
        Script("never_answers", [QUESTION]),
        Script("debugs", [sql(WRONG), ending(TALL), ending(BROKEN), ending(COUNT)]),
        Script("error_then_right", [QUESTION, sql(BROKEN), ending(TALL), ending(COUNT)]),
        Script("wrong_twice", [sql(WRONG)]),
        Script("follow_up_fails", [sql(TALL), ending(WRONG)]),
        Script("prose", ["Let me think.", "", f"```{fence}\n{TALL}\n```", "No SQL.", *right]),
        Script("cut_off", [Reply(f"<t>```{fence}\nSELECT", cut_off=True), sql(WRONG), *right]),
        Script("cut_at_the_end", [QUESTION] * 3 + [Reply(f"```{fence} {TALL}", cut_off=True), right[1]]),
        Script("both_tags", [f"{sql(TALL)} {QUESTION}", *right]),
        Script(
            "imagines", [f"Tall?\n### Turn 2 {QUESTION}", f"{sql(TALL)}\n### Turn 3 {QUESTION}", right[1]]
        ),
        Script("other_fence", [f"<t>```sql\n{TALL}\n```</t>", *right]),
        Script("two_blocks", [f"<t>```{fence} {TALL}; ```{fence} {WRONG}```</t>", *right]),
        Script("blank_sql", [sql(""), *right]),
        Script("says_error", ["<s>Error: which?</s>", *right], ["Error: a</s>", "Error: b</s>"]),
        Script("odd_user", [QUESTION] * 3 + right, ODD_USER[:6]),
        Script("silent_user", [QUESTION, *right], ODD_USER[6:]),
        Script("golds", [QUESTION, *right], task={"sol_sql": ["SELECT 'a", "VALUES (1)", TALL]}),
        Script("order", [sql(BACKWARDS), *right], task=ORDERED),
        Script("first_order", [sql(TALL), ending(BACKWARDS)], task=ORDERED, follow_up={"sol_sql": TALL}),
        Script("second_order", [sql(TALL), ending(BACKWARDS)], follow_up={"sol_sql": TALL, **ORDERED}),
        Script("rounds", [sql("SELECT height FROM trees"), right[1]], task=rounded),
        Script("distinct", [sql("SELECT 4"), right[1]], task={"sol_sql": [KINDS]}),
        Script(
            "keeps_distinct",
            [sql("SELECT 4"), right[1]],
            task={"sol_sql": [KINDS], "conditions": {"distinct": True}},
        ),
        Script("two_statements", [sql(f"{WRONG}; {TALL};"), right[1]]),
        Script("empty", [sql(f"{TALL} LIMIT 0")], task={"sol_sql": [f"{TALL} LIMIT 0"]}),
        Script("query_with_test", right, task=_tests(task_test("assert False"))),
        Script(
            "unmarked",
            [sql(FELL)],
            task={"category": "Management", "sol_sql": [FELL], **_tests(trees_left(3))},
        ),
        Script(
            "gold_M_state",
            [sql("DELETE FROM trees WHERE id < 3"), ending("SELECT 3")],
            follow_up={"sol_sql": ALL},
        ),
        Script("with_M_delete", [sql(WITH_UPDATE), ending(FELL), ending(COUNT)]),
        Script("second_M_tests", [sql(FELL), ending("DELETE FROM trees")], follow_up=_tests(trees_left(0))),
        Script(
            "cleans_M_up",
            [sql(FELL), ending("SELECT 5")],
            task={
                "preprocess_sql": ["INSERT INTO trees (id) VALUES (7)"],
                "clean_up_sqls": ["INSERT INTO trees (id) VALUES (8)"],
                **_tests(trees_left(4)),
            },
            follow_up={"sol_sql": ALL},
        ),
        *_test_scripts(sql),
    ]


def beside_a_longer_task(fence):
    """Each has four turns of its own, and plays on to the sixth, which is the last of `longest`."""
    label = {"term": "tall", "sql_snippet": "height > 4", "is_mask": False, "type": "semantic_ambiguity"}
    longer = {"user_query_ambiguity": {"critical_ambiguity": [label] * 2, "non_critical_ambiguity": []}}
    tall, count, wrong = (f"```{fence} {text} ```</t>" for text in (TALL, COUNT, WRONG))
    asks, unclosed = [QUESTION] * 3, tall.removesuffix("</t>")
    return [
        Script("longest", [QUESTION] * 5 + [unclosed, count], task=longer),
        Script("in_time", [*asks, tall, count]),
        Script("cut_then_right", [*asks, Reply(f"```{fence} SELECT", cut_off=True), tall, count]),
        Script("right_then_wrong", [*asks, unclosed, wrong]),
        Script("unclosed_to_the_end", [*asks, *[unclosed] * 3, count]),
        Script("asks_late", [*asks, QUESTION, wrong, tall, count]),
        Script("never_answers", [QUESTION]),
    ]


def act(action, target="Environment", thought="Next."):
    parts = {"thought": thought, "interaction_object": target, "action": action}
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items())


def submit(sql):
    return act(f'submit("{sql}")', "User")


def execute(sql):
    return act(f'execute("{sql}")')


ASK = act("ask('What is tall?')", "User")
SOLVE = [submit(TALL), submit(COUNT)]


def _actions(name, *actions):
    return Script(name, [*map(act, actions), *SOLVE])


def explorations(dialect):
    on_postgresql = [
        Script("array", [submit("SELECT ARRAY[1.5]"), submit("SELECT 1e40::numeric"), *SOLVE]),
        Script("types", [execute("SELECT ARRAY[1.5], '{}'::json, '2020-01-01'::timestamptz"), *SOLVE]),
        Script("one_phase", SOLVE, follow_up=None),
    ]
    return [
        Script("at_once", SOLVE),
        Script("asks", [ASK, submit(TALL), ASK, submit(COUNT)]),
        _actions(
            "documentation",
            *("get_schema()", "get_all_column_meanings()"),
            *("get_all_external_knowledge_names()", "get_all_knowledge_definitions()"),
        ),
        _actions(
            "columns",
            *("get_column_meaning('TREES', 'kind')", 'get_column_meaning("trees", "height")'),
            *("get_column_meaning(trees, kind)", "get_column_meaning('trees', 'x')"),
            *("get_column_meaning('trees')", "get_column_meaning(1, 2)", "get_column_meaning('trees'"),
            *("get_column_meaning(\n'trees',\n'kind')", "get_column_meaning(['a', 'b'])"),
            "get_column_meaning(table_name='trees', column_name='kind')",
        ),
        _actions(
            "knowledge",
            *("get_knowledge_definition('Old (≥ 5)')", "get_knowledge_definition(Young)"),
            *("get_knowledge_definition('Tall')", "get_knowledge_definition('young')"),
            *("get_knowledge_definition(\n'Young')", "get_knowledge_definition('Young');"),
        ),
        Script(
            "results",
            [*map(execute, ("SELECT * FROM trees", COUNT, f"{TALL} LIMIT 0", BROKEN, MANY, "")), *SOLVE],
        ),
        Script("wide", [execute(f"SELECT '{'x' * 120}', NULL"), execute("-- nothing"), *SOLVE]),
        Script(
            "writes",
            [*map(execute, (FELL, ALL, WITH_UPDATE, f"{FELL}; {ALL}", f"{FELL} RETURNING id")), *SOLVE],
        ),
        _actions(
            "quoting",
            *(f'execute("""{COUNT}""")', "execute('SELECT \\'a\\'')", f"execute({COUNT})"),
            *("execute(\"SELECT 'a'\")", f'execute("{COUNT}");', 'execute("SELECT 1', 'execute("SELECT\n1")'),
        ),
        _actions("unknown", "look()", "get_schema", "get_schema( )", "", "ask('Me?')", "invalid"),
        Script(
            "untagged",
            [
                *("Just prose.\nTwo lines.", "", "Thought: look\n  get_schema()\nDone", "I could ask(it)"),
                *("THOUGHT:\nask('Tall?')", act("get_schema()", "User"), act("get_schema()", "Database")),
                *(act("ask('Tall?')", "Nobody"), f"submit('{TALL}')", submit(COUNT)),
            ],
        ),
        Script("unclosed", [act("ask('Tall?'", "User"), act(f'submit("{TALL}"', "User"), *SOLVE]),
        Script("parallel", [f"{execute(COUNT)}\n{submit(WRONG)}", *SOLVE]),
        Script("cut_off", [Reply("<thought>I will", cut_off=True), Reply(ASK[:-12], cut_off=True), *SOLVE]),
        Script("no_content", [Reply(None), ASK, *SOLVE], [Reply(None), Reply(None)]),
        Script("odd_user", [ASK] * 4 + SOLVE, ODD_USER),
        Script("golds", [ASK, *SOLVE], task={"sol_sql": ["SELECT 'a; b", "VALUES (1)", TALL]}),
        Script("no_clear_request", [ASK, *SOLVE], task={"query": None}),
        Script("retries", [submit(WRONG), submit(BROKEN), *SOLVE]),
        Script("second_try", [submit(TALL), submit(WRONG), submit(COUNT)]),
        Script("second_fails", [submit(TALL), submit(WRONG)]),
        Script("no_result", [submit("UPDATE trees SET id = id"), submit(""), *SOLVE]),
        Script("two_statements", [submit(f"{WRONG}; {TALL};"), submit(COUNT)]),
        Script("order", [submit(BACKWARDS), *SOLVE], task=ORDERED),
        Script(
            "rounds",
            [submit("SELECT height FROM trees"), SOLVE[1]],
            task={"sol_sql": ["SELECT ROUND(height, 0) FROM trees"]},
        ),
        Script("overdraws", [execute(COUNT)] * 13 + [ASK, *SOLVE]),
        Script("never_submits", [ASK]),
        Script("last_coins", [execute(COUNT)] * 11 + SOLVE),
        Script("spent_in_phase_2", [submit(TALL), execute(COUNT)]),
        Script("fifths", [execute(COUNT)] * 13 + [act("look()")] * 6 + SOLVE),
        Script("blank_overdraws", [execute(COUNT)] * 13 + [act("")] * 7 + [execute(COUNT), *SOLVE]),
        Script("submits_to_nobody", [ASK] * 7 + [act(f"submit('{TALL}')"), *SOLVE]),
        Script("sixty_turns", [act("")]),
        Script("query_with_test", SOLVE, task=_tests(task_test("assert False"))),
        Script("fails_M_test", [submit(WRONG), submit(WITH_UPDATE), submit(FELL), submit(COUNT)]),
        Script(
            "own_M_state",
            [submit("DELETE FROM trees WHERE id < 3"), execute(ALL), submit("SELECT 2")],
            follow_up={"sol_sql": ALL},
        ),
        Script(
            "query_leaves_nothing",
            [submit(f"{FELL}; {TALL}"), submit("SELECT 4")],
            follow_up={"sol_sql": ALL},
        ),
        *_test_scripts(submit),
        *(on_postgresql if dialect == "postgresql" else ()),
    ]


@dataclass(frozen=True)
class Batch:
    """Scripts that one run plays."""

    mode: str
    dialect: str
    scripts: list
    patience: int = 3
    version: str | None = None
    model: str = "gpt-4.1"


def _some(scripts, *names):
    return [script for script in scripts if script.name in names]


_C, _A = conversations("postgresql"), explorations("postgresql")
BATCHES = {
    "c": Batch("c", "postgresql", _C),
    "c-v2": Batch("c", "postgresql", _some(_C, "asks", "every_turn", "debugs", "odd_user"), version="v2"),
    "c-one-turn": Batch("c", "postgresql", _some(_C, "at_once", "never_answers"), patience=0),
    "c-mini": Batch("c", "sqlite", conversations("sqlite")),
    "c-longer": Batch("c", "postgresql", beside_a_longer_task("postgresql")),
    "c-mini-longer": Batch("c", "sqlite", beside_a_longer_task("sqlite")),
    "a": Batch("a", "postgresql", _A),
    "a-v1": Batch("a", "postgresql", _some(_A, "asks", "odd_user"), patience=5, version="v1"),
    "a-reasoning": Batch("a", "postgresql", _some(_A, "asks"), model="o4-mini"),
    "a-mini": Batch("a", "sqlite", explorations("sqlite")),
    "a-mini-v1": Batch("a", "sqlite", _some(explorations("sqlite"), "asks"), version="v1"),
}
