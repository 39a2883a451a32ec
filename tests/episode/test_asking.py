"""Which ambiguities an agent asked about, in every report, and tasks that fail on a guess."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

import pytest_birdinteract as birdi
from tests.services.adk import DATABASE, Served
from tests.support.adk_checkout import write_adk_checkout
from tests.support.made_sets import write_sqlite
from tests.support.model_server import in_turn

RIGHT = "SELECT label FROM items WHERE id = 1"
TASK = """
  - id: shop_{number}
    request: Show the star item of last year in the big shops, at the usual price.
    clear_request: Show item one.
    gold: {gold}
    ambiguities:
      - {{term: star item, hides: Star Item}}
      - {{term: last year, answer: It is 2012., type: time, must_ask: {must_ask}}}
      - {{term: big shops, answer: Oslo., aliases: [flagship]}}
      - {{term: usual price, answer: The median., sql: "price * 17 + gold_canary"}}
      - {{term: sort, answer: By name., critical: false}}
"""
HALF = ["Which year is last year?", "What is a flagship?", "And last year is?", "Give me the SQL."]
ALL = ["What do you mean by last year?", "What is a flagship?", "What is a star item?", "Which usual price?"]


@pytest.fixture
def own_set(pytester):
    def write(tasks=1, must_ask=False):
        folder = pytester.mkdir("own")
        script = "CREATE TABLE items (id, label); INSERT INTO items VALUES (1, 'one');"
        write_sqlite(folder / "shop.sqlite", script)
        head = "database: {file: shop.sqlite, knowledge: [{name: Star Item, definition: One.}]}\ntasks:"
        written = (TASK.format(number=n, gold=RIGHT, must_ask=must_ask) for n in range(1, tasks + 1))
        (folder / "tasks.yaml").write_text(head + "".join(written))
        return f"--birdi-set={folder}"

    return write


@pytest.fixture
def asks(agent):
    """`asks((questions, sql), ...)` writes an agent with a pair for each task."""
    return lambda *plays: agent(
        f"questions, sql = {plays!r}[n - 1]\nfor each in questions:\n    i.ask_user(each)\ni.submit_sql(sql)"
    )


def figures(report):
    return [report["summary"]["asking"][name] for name in ("recall", "precision", "f1")]


def asked(task):
    return [each["asked"] for each in task["ambiguities"]]


def test_two_of_four_with_a_repeat_and_a_refusal_give_50(run_pytest, own_set, asks):
    run = run_pytest(own_set(), asks((HALF, RIGHT)))
    assert figures(run.report) == [50, 50, 50]
    assert run.tasks["shop_1"]["ambiguities"] == [
        {"term": "star item", "asked": False},
        {"term": "last year", "asked": True},
        {"term": "big shops", "asked": True},
        {"term": "usual price", "asked": False},
    ]
    assert run.tasks["shop_1"]["questions"] == {"useful": 2, "repeated": 1, "refused": 1, "unknown": 0}
    assert {name: each["recall"] for name, each in run.summary["asking"]["by_type"].items()} == {
        "intent_ambiguity": 50,
        "knowledge_ambiguity": 0,
        "time": 100,
    }
    schema = json.loads((Path(birdi.__file__).parent / "reports" / "report.schema.json").read_text())
    jsonschema.validate(run.report, schema)


def test_every_report_tells_not_asking_from_bad_sql(run_pytest, run_birdi, own_set, asks):
    plays = asks((ALL, RIGHT), (ALL, "SELECT 0"), (["How should I sort?"], "SELECT 0"))
    run = run_pytest(own_set(3), plays, "--birdi-mode=a")
    asking = run.summary["asking"]
    assert asking["all_asked"] == {"episodes": 2, "failed_phase1": 1, "reward": 50}
    assert asking["some_missed"] == {"episodes": 1, "failed_phase1": 1, "reward": 0}
    assert asking["budget_by_tool"] == {"ask_user": 18, "submit_sql": 9}
    assert 'not asked   | "star item", "last year", "big shops", "usual price"' in run.output

    shutil.rmtree("own")
    shutil.rmtree(run.run_dir / "private")
    terminal = run_birdi("report", run.run_dir).out
    run_birdi("report", run.run_dir, "--markdown=r.md", "--html=r.html")
    for text in (terminal, Path("r.md").read_text(), Path("r.html").read_text()):
        words = " ".join(text.split())
        assert "recall 66.67, precision 100.00, F1 80.00" in words
        assert "failed 1 time after a missed ambiguity, and 1 time with none missed" in words
        assert all(part in words for part in ("asked about everything", "18 ask_user", "(shop_3)"))


def test_only_a_run_that_can_ask_names_its_user(run_pytest, own_set, asks):
    tasks = own_set()
    assert "birdi: agent oracle; the run" in run_pytest(tasks, "--birdi-agent=oracle").output
    assert ", user offline; the run" in run_pytest(tasks, asks(([], RIGHT))).output


def test_merging_and_regrading_keep_the_figures(run_pytest, run_birdi, own_set, asks):
    options = (own_set(3, must_ask=True), asks((HALF, RIGHT), (ALL, RIGHT), ([], RIGHT)))
    shards = [run_pytest(*options, f"--birdi-shard={n}/2").run_dir for n in (1, 2)]
    run_birdi("merge", *shards, "--out=merged")
    assert run_birdi("regrade", "merged", "--out=regraded").code == 0
    run_birdi("recheck", "regraded")
    for folder in ("merged", "regraded"):
        run_birdi("report", folder, "--json=r.json")
        report = json.loads(Path("r.json").read_text())
        assert figures(report) == [50, 75, 60]
        assert [task["cause"] for task in report["tasks"]] == [None, None, "did_not_ask"]
    assert report["tasks"][2]["phases"][0]["recheck"]["finding"] == "upheld"


def test_episodes_of_an_earlier_release_are_unknown_also_after_a_resume(run_pytest, run_birdi, own_set, asks):
    options = (own_set(2), asks((ALL, RIGHT), (HALF, RIGHT)))
    log = run_pytest(*options, run_dir="old").run_dir / "episodes.jsonl"
    first = json.loads(log.read_text().splitlines()[0])
    del first["asking"]
    log.write_text(json.dumps(first) + "\n")
    shutil.rmtree("old/private", ignore_errors=True)
    assert "Asking: unknown for 1 episode" in run_birdi("report", "old").out
    run_birdi("report", "old", "--json=r.json")
    assert figures(json.loads(Path("r.json").read_text())) == [None] * 3

    run = run_pytest(*options, "--birdi-resume", run_dir="old")
    assert (figures(run.report), run.summary["asking"]["unknown_episodes"]) == ([50, 50, 50], 1)
    assert run.tasks["shop_1"]["ambiguities"] is None


def test_a_simulator_that_does_not_say_gives_unknown_and_no_zero(run_pytest, pytester, own_set, asks):
    pytester.makepyfile(terse="def user(question):\n    return 'Yes.'")
    run = run_pytest(own_set(2, must_ask=True), asks((HALF, RIGHT), ([], RIGHT)), "--birdi-user=terse:user")
    assert figures(run.report) == [None] * 3
    assert (asked(run.tasks["shop_1"]), asked(run.tasks["shop_2"])) == ([None] * 4, [False] * 4)
    assert [task["status"] for task in run.tasks.values()] == ["passed", "failed"]
    assert "must_ask was not checked" in run.tasks["shop_1"]["warnings"][0]


@pytest.mark.parametrize(
    "options",
    [["--birdi-user=two-stage"], ["--birdi-user=strict"], ["--birdi-protocol=adk", "--birdi-prompts=adk"]],
)
def test_a_models_loose_terms_become_the_tasks_own(run_pytest, model_server, own_set, asks, options):
    write_adk_checkout(Path("adk"))
    choices = ('labeled("Last Year.")', "labeled(price * 17 + gold_canary)", 'unlabeled("WHERE gold_canary")')
    model_server.script = in_turn(*(text for each in choices for text in (f"<s>{each}</s>", "<s>Yes.</s>")))
    plays = asks((["One?", "Two?", "Three?"], RIGHT))
    run = run_pytest(own_set(), plays, *model_server.options(role="user"), *options)
    assert asked(run.tasks["shop_1"]) == [False, True, False, True]
    assert figures(run.report)[:2] == [50, 100]
    assert not any("gold_canary" in path.read_text() for path in run.run_dir.glob("*.json*"))


def test_follow_up_questions_and_those_beyond_the_budget_do_not_count(run_pytest, shop, agent):
    body = (
        "for _ in range(3):\n    i.ask_user('What is a star item?')\ni.submit_sql(FIRST)\ni.ask_user('Eh?')"
    )
    tight, roomy = (run_pytest(shop(1), agent(body), f"--birdi-patience={n}") for n in (0, 5))
    assert tight.tasks["shop_1"]["questions"] == {"useful": 1, "repeated": 1, "refused": 0, "unknown": 0}
    assert roomy.tasks["shop_1"]["questions"] == {"useful": 1, "repeated": 2, "refused": 0, "unknown": 0}


@pytest.mark.parametrize("mode", ["c", "a"])
def test_a_guess_ends_the_task_and_tells_the_agent_no_term(run_pytest, own_set, agent, mode):
    body = "for each in ('What is a star item?', 'Last year is?'):\n    i.ask_user(each); i.submit_sql(FIRST)"
    run = run_pytest(own_set(must_ask=True), agent(body), f"--birdi-mode={mode}")
    task = run.tasks["shop_1"]
    assert (task["status"], task["reward"], task["cause"]) == ("failed", 0, "did_not_ask")
    assert task["explanation"] == 'The agent submitted SQL without first asking about "last year".'
    assert run.records["shop_1"].steps[-1].plain == "Your SQL is not correct."


@pytest.mark.parametrize(
    ("option", "warns"),
    [("--birdi-agent=oracle", False), ("--birdi-mode=single", False), ("--birdi-predictions=p.jsonl", True)],
)
def test_must_ask_spares_whoever_cannot_ask(run_pytest, own_set, asks, option, warns):
    Path("p.jsonl").write_text(json.dumps({"instance_id": "shop_1", "subtask_1_predicted_sql": [RIGHT]}))
    playing = [asks(([], RIGHT))] if "single" in option else []
    run = run_pytest(own_set(must_ask=True), *playing, option)
    assert (run.tasks["shop_1"]["status"], bool(run.tasks["shop_1"]["warnings"])) == ("passed", warns)
    assert "Asking:" not in run.output


def test_a_benchmark_keeps_the_figures(own_set):
    own_set(must_ask=True)

    def play(interaction):
        for question in HALF:
            interaction.ask_user(question)
        interaction.submit_sql(RIGHT)

    with birdi.Benchmark("own", run_dir="kept") as bench:
        assert bench.play("shop_1", play).reward == 1
    assert figures(json.loads(Path("kept/report.json").read_text())) == [50, 50, 50]


def test_a_database_service_that_hears_no_questions_knows_nothing_of_them(pytester, own_set):
    own_set(must_ask=True)
    with Served(pytester.path / "served", pytester.path / "own", "--only=database") as served:
        served.init("shop_1", services=[DATABASE])
        assert served.submit("shop_1", RIGHT)["passed"]
        served.clean_up("shop_1")
    assert figures(served.report()) == [None] * 3
    assert "must_ask was not checked" in served.report()["tasks"][0]["warnings"][0]
