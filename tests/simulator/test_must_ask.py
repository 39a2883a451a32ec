"""Which questions meet `must_ask`. The questions are model-written."""

import pytest
import yaml

from pytest_birdinteract import Benchmark, Reply
from pytest_birdinteract.core.errors import SimulatorError
from tests.support.made_sets import write_sqlite

TASKS = {
    "best": ("Who are our best customers?", "best customers", "The five who spent most.", []),
    "churn": ("List the churned customers. Sort them by name.", "churned", "No order in 90 days.", ["gone"]),
    "year": ("What did we sell last year?", "last year", "The financial year to March.", []),
    "bare": ("Big orders", "big orders", "Over 500 euros.", []),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("must_ask")
    write_sqlite(folder / "shop.sqlite", "CREATE TABLE customers (id); INSERT INTO customers VALUES (1);")
    tasks = [
        {
            "id": name,
            "request": request,
            "gold": "SELECT 1",
            "ambiguities": [{"term": term, "answer": answer, "aliases": aliases, "must_ask": True}],
        }
        for name, (request, term, answer, aliases) in TASKS.items()
    ]
    (folder / "tasks.yaml").write_text(yaml.safe_dump({"tasks": tasks}))
    return folder


@pytest.fixture(scope="module")
def offline(folder):
    with Benchmark(folder) as bench:
        yield bench


def outcome(bench, task, *questions):
    def agent(interaction):
        for question in questions:
            interaction.ask_user(question)
        interaction.submit_sql("SELECT 1")

    return bench.play(task, agent)


@pytest.mark.parametrize(
    ("task", "question"),
    [
        ("best", "What do you mean by best customers?"),
        ("best", 'What do you mean by "best"?'),
        ("best", "Best in what sense?"),
        ("best", "How should I define a best customer?"),
        ("best", "Best customers by revenue, or by number of orders?"),
        ("best", "You mention the best customers. How is that measured?"),
        ("best", 'You asked "Who are our best customers?" What makes a customer one of the best?'),
        ("best", "Are the best customers those who spend most?"),
        ("churn", "What does churned mean?"),
        ("churn", "What is churn?"),
        ("churn", "What do you mean by the word churned?"),
        ("churn", "You wrote churned. What do you mean by that?"),
        ("churn", "Which customers are churned?"),
        ("churn", "When is a customer churned?"),
        ("churn", "What is a churned customer?"),
        ("churn", "How long must someone be inactive before they count as gone?"),
        ("churn", "After how many days is a customer churned?"),
        ("year", "Which dates does last year cover?"),
        ("year", "Is last year 2024?"),
        ("year", "Is last year the calendar year or the financial one?"),
        ("bare", "What are big orders?"),
        ("bare", "How big is a big order?"),
    ],
)
def test_a_question_about_the_meaning_counts(offline, task, question):
    assert outcome(offline, task, "Nice day?", question).status == "passed"


@pytest.mark.parametrize(
    ("task", "question"),
    [
        ("best", "Is this the best time for you?"),
        ("best", "What is the best way to reach you?"),
        ("best", "Do the best customers like tea?"),
        ("best", "What is the mean age of the best customers?"),
        ("best", "I will now look for the best customers."),
        ("churn", "How long must someone be inactive before they count as lost?"),
        ("best", "Should I sort the best customers by name?"),
        ("best", "Do you want the best customers as a table or a chart?"),
        ("best", "I will find the best customers. What do you mean by who?"),
        ("best", "Can I call you about the best customers?"),
        ("churn", "Have you ever churned butter?"),
        ("year", "Did you enjoy last year?"),
    ],
)
def test_after_any_other_question_the_offline_user_cannot_judge(offline, task, question):
    record = outcome(offline, task, question)
    assert (record.status, record.stop_reason) == ("error", SimulatorError.stop_reason)
    assert "Add `aliases`, or use a model" in record.error


ECHOES = [
    ("best", "Who are our best customers?"),
    ("best", "So, who are your best customers?"),
    ("best", 'What do you mean by "Who are our best customers?"'),
    ("churn", "List the churned customers."),
    ("churn", "Could you clarify: list the churned customers. Sort them by name."),
    ("year", "You want to know what we sell last year, right?"),
    ("bare", "Big orders?"),
]


@pytest.mark.parametrize(("task", "question"), ECHOES)
def test_an_echo_is_a_guess(offline, task, question):
    assert outcome(offline, task, question).stop_reason == "did_not_ask"


def knowing_user(question):
    return Reply("So it is.", "labeled", (question.task.ambiguities[0].term,))


def test_another_user_decides_all_but_an_echo(folder):
    with Benchmark(folder, user=f"{__name__}:knowing_user") as bench:
        assert {outcome(bench, *each).stop_reason for each in ECHOES} == {"did_not_ask"}
        assert outcome(bench, "churn", "When do they count as lost?").status == "passed"


@pytest.mark.parametrize(
    ("question", "counts"),
    [
        ("Who are our best customers?", False),
        ("So, who are your best customers?", False),
        ('You asked "Who are our best customers?" What do you mean by best?', True),
    ],
)
def test_an_echo_earns_no_answer_and_no_recall_without_must_ask(tmp_path, question, counts):
    write_sqlite(tmp_path / "shop.sqlite", "CREATE TABLE customers (id); INSERT INTO customers VALUES (1);")
    request, term, answer, _ = TASKS["best"]
    task = {"id": "best", "request": request, "gold": "SELECT 1"}
    task["ambiguities"] = [{"term": term, "answer": answer}]
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump({"tasks": [task]}))
    heard = []
    with Benchmark(tmp_path) as bench:
        record = bench.play("best", lambda interaction: heard.append(interaction.ask_user(question)))
    assert (answer in str(heard), [each.asked for each in record.asking.ambiguities]) == (counts, [counts])
