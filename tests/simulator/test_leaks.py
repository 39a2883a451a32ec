import json
import re
from collections import defaultdict

import pytest
import yaml

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.task import Database, Phase, Task
from pytest_birdinteract.episode.simulator import leaks, offline
from pytest_birdinteract.episode.simulator.leaks import LEAK_KINDS, find_leaks
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.sets.loading import load_task_set
from tests.support.environment import PROJECT, SHARED

LABELS = PROJECT / "tests/data/leaks"

SHOP = Database(
    "shop",
    "postgresql",
    schema='CREATE TABLE public."Orders" (\n  id integer, total numeric(8,2), status text,\n'
    "  shipdate date, PRIMARY KEY (id)\n);",
    column_meanings={
        "shop|Orders|NetAmount": "The amount of the order on the date when we ship it.",
        "shop|Orders|extra": {"column_meaning": "More.", "fields_meaning": {"gift": {"wrap_fee": "A fee."}}},
    },
)
GOLD = """SELECT o.id, o.total * 1.0 AS big_total FROM "Orders" o WHERE o.status = 'paid'"""
TASK = Task("shop_1", "shop", (Phase("List the big orders.", gold=(GOLD,)), Phase("Add the wrap_fee.")))


def read_labels(name):
    return yaml.safe_load((LABELS / name).read_text(encoding="utf-8"))


def question_on(task_set, task, text, agent_words=""):
    return Question(text, task, 1, task_set.databases[task.database], None, agent_words)


def assert_documented(title, judged):
    """`judged` pairs each label with the check's verdict."""
    leaking, flagged = (sum(map(bool, column)) for column in zip(*judged, strict=True))
    right = sum(bool(label and verdict) for label, verdict in judged)
    row = f"| {title} | {len(judged)} | {right} of {flagged} | {right} of {leaking} |"
    assert row in (PROJECT / "benchmarks/README.md").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize(
    ("reply", "agent_words", "phase", "kinds"),
    [
        ("Orders with a total above 100, whose status is paid.", "", 1, ()),
        ("select * from x", "", 1, ("sql",)),
        ("Use COUNT(*).", "Is it COUNT(*)?", 1, ("sql",)),
        ("Those with \"Status\"='paid'.", "", 1, ("gold_fragment",)),
        ("Those with status = 'paid'.", "SELECT 1 FROM orders o WHERE o.status='paid'", 1, ()),
        ("Start with SELECT id, total FROM orders.", "", 1, ("sql",)),
        ("End with from orders o where status > 1.", "", 1, ("sql", "gold_fragment")),
        ("Call it big_total.", "", 1, ("gold_fragment",)),
        ("Go by netamount.", "", 1, ("schema_name",)),
        ("Go by NetAmount.", "Is it netamount?", 1, ()),
        ("Go by shipdate.", "", 1, ("schema_name",)),
        ("Go by the ship date.", "", 1, ()),
        ("See the Orders table.", "", 1, ("schema_name",)),
        ("See the Orders table.", "SELECT 1 FROM orders", 1, ()),
        ("Mind the wrap_fee.", "", 1, ("schema_name",)),
        ("Mind the wrap\\_fee.", "", 1, ("schema_name",)),
        ("Mind the wrap_fee.", "", 2, ()),
        ("The Ground\u2011Truth says so.", "", 1, ("ground_truth",)),
        (f"The ground truth is {GOLD} AND shipdate IS NULL", "", 1, tuple(LEAK_KINDS)),
    ],
)
def test_each_kind_is_named(reply, agent_words, phase, kinds):
    assert find_leaks(reply, Question("Which ones?", TASK, phase, SHOP, None, agent_words)) == kinds


def test_a_user_is_shown_the_submissions_before_a_question_once_and_in_order():
    said = ["SELECT first", "Is it second?", "SELECT third", "SELECT fourth", "Or fifth?"]
    shown = []

    def user(question):
        shown.append(re.findall("first|second|third|fourth|fifth", question.agent_words))
        return "Yes."

    with (
        Benchmark("demo", mode="a", budget="free", user=user) as bench,
        bench.episode(bench.task_ids[0]) as episode,
    ):
        for text in said:
            (episode.ask_user if text.endswith("?") else episode.submit_sql)(text)
    assert shown == [["first", "second"], ["first", "second", "third", "fourth", "fifth"]]


@pytest.mark.parametrize("name", ["demo", "demo-pg"])
def test_what_the_demos_users_know_is_fair(name):
    task_set = load_task_set(name)
    flagged = []
    for task in task_set.tasks:
        question = question_on(task_set, task, "What do you mean?")
        replies = [label.answer for label in task.ambiguities if label.answer]
        replies += [f"{entry.description} {entry.definition}" for entry in question.database.knowledge]
        flagged += [(task.instance_id, reply) for reply in replies if find_leaks(reply, question)]
    assert flagged == []


def test_the_documented_figures_for_the_demo():
    demo = load_task_set("demo")
    tasks = {task.instance_id: task for task in demo.tasks}
    judged = [
        (label == "leaking", find_leaks(reply, question_on(demo, tasks[case["task"]], case["question"])))
        for case in read_labels("demo_replies.yaml")
        for label in ("fair", "leaking")
        for reply in case[label]
    ]
    assert_documented("Demo replies", judged)


@pytest.mark.shared
def test_the_documented_figures_for_real_replies():
    mini = load_task_set(str(SHARED / "mini-interact"))
    tasks = {task.instance_id: task for task in mini.tasks}
    lines = (SHARED / "recorded/simulator_replies.jsonl").read_text(encoding="utf-8").splitlines()
    asked = defaultdict(str)
    judged = []
    for number, labels in read_labels("recorded_labels.yaml").items():
        record = json.loads(lines[number - 1])
        task_id = record["instance_id"]
        # Mini-Interact lacks the Management tasks, but has their database.
        task = tasks.get(task_id) or Task(task_id, "alien", (Phase(""),))
        question = question_on(mini, task, record["question"], asked[task_id])
        asked[task_id] += f"\n{question.text}"
        judged.append((labels, find_leaks(record["reply"], question)))
    assert_documented("Real replies", judged)
    for kind in LEAK_KINDS:
        by_kind = [(kind in labels, kind in found) for labels, found in judged]
        assert_documented(f"Real replies, `{kind}` alone", by_kind)


@pytest.mark.parametrize("module", [leaks, offline])
def test_importing_compiles_no_pattern(module):
    assert not [name for name, value in vars(module).items() if isinstance(value, re.Pattern)]
