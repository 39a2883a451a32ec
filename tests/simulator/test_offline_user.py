import pytest

from pytest_birdinteract.core.task import Ambiguity, Database, Knowledge, Phase, Task
from pytest_birdinteract.episode.simulator.question import Question
from pytest_birdinteract.episode.simulator.users import built_in_user
from pytest_birdinteract.protocols.words.prompts import load_prompts
from pytest_birdinteract.sets.loading import load_task_set

PROMPTS = load_prompts(None)
DECLINED = PROMPTS.render("user_refusal")
offline = built_in_user("offline", PROMPTS)

BEST, RECENT, SORT, MEAN = "The top five.", "Since May.", "Highest first.", "Weighted by size."
REVENUE = "Net Revenue (NR): What we keep. Sales less refunds."
SHOP = Database(
    "shop",
    "sqlite",
    "CREATE TABLE customers (id integer);",
    knowledge=(
        Knowledge(0, "Net Revenue (NR)", "What we keep.", "Sales less refunds."),
        Knowledge(1, "Churn", "Who left.", "No order for a year."),
    ),
)
FIRST = Phase(
    "List the best customers.",
    ambiguities=(
        Ambiguity("best customers", "critical", answer=BEST),
        Ambiguity("recent deliveries", "critical", answer=RECENT),
        Ambiguity("mean", "critical", answer=MEAN),
        Ambiguity("loyal", "critical", sql_snippet="visits > 3"),
        Ambiguity("sort", "non_critical", answer=SORT),
        Ambiguity("takings", "knowledge", sql_snippet="SUM(total)", deleted_knowledge=0),
    ),
)
TASK = Task("shop_1", "shop", (FIRST, Phase("Count them.")))


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("What do you mean by BEST CUSTOMERS?", BEST),
        ("Which customer would you call the best?", BEST),
        ("Best in what sense?", BEST),
        ("What is a best-customer?", BEST),
        ("Before I write the SQL, who are the best customers?", BEST),
        ("I need to write a query. Who are the best customers?", BEST),
        ("Are the best customers those with most rows in the orders table?", BEST),
        ("Which columns do you want to see for the best customers?", BEST),
        ("Tell me what best customers means for this query.", BEST),
        ('What defines "best customers" in your query?', BEST),
        ("Your query mentions best customers. Who are they?", BEST),
        ("Can I see your query for the best customers?", DECLINED),
        ("What is the WHERE clause for best customers in your query?", DECLINED),
        ("Does a delivery made recently mean this month?", RECENT),
        ("What does 'recent' mean?", RECENT),
        ("How recent should a delivery be?", RECENT),
        ("How do I work out the mean of these?", MEAN),
        ("How should they be ranked?", SORT),
        ("In what order?", SORT),
        ("What are takings?", REVENUE),
        ("How is net revenue defined?", REVENUE),
        ("What is NR?", REVENUE),
        ("Who are the best customers, and what are recent deliveries?", f"{BEST}\n{RECENT}"),
        ("How many customers are there?", DECLINED),
        ("What do you mean?", DECLINED),
        ("What is churn?", DECLINED),
        ("Is asbestos a problem?", DECLINED),
        ("What does loyal mean?", DECLINED),
        ("", DECLINED),
        ("Give me the SQL for best customers.", DECLINED),
        ("What's the query for the best customers?", DECLINED),
        ("I am working on best customers. Which table has them?", DECLINED),
        ("Which column holds net revenue?", DECLINED),
        ("Where is net revenue stored?", DECLINED),
        ("How do I join things to get the best customers?", DECLINED),
    ],
)
def test_it_answers_what_was_asked_and_declines_the_rest(text, reply):
    assert offline(Question(text, TASK, 1, SHOP, None)).text == reply


SQS = "Scan Quality Score (SQS)"


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        (f'What do you mean by "{SQS}"?', [SQS]),
        ("How are scan quality scores worked out?", [SQS]),
        ("What is scan quality?", ["scan quality"]),
        ("Is scan quality the Scan Quality Score?", ["scan quality", SQS]),
        ("What is a top month?", ["top months"]),
        ("What are top months, and is a month a calendar one?", ["top months", "month"]),
        ('What do you mean by "rank"?', ["rank"]),
        ("Which rank, and ascending or descending?", ["rank", "sort"]),
    ],
)
def test_an_exact_term_wins_over_one_that_it_holds(text, terms):
    labels = [Ambiguity(term, "critical") for term in ("scan quality", SQS, "top months", "month", "rank")]
    task = Task("a", "shop", (Phase("Go.", ambiguities=(*labels, Ambiguity("sort", "non_critical"))),))
    assert list(offline(Question(text, task, 1, SHOP, None)).terms) == terms


def test_phase_2_has_no_labels():
    assert offline(Question("Who are the best customers?", TASK, 2, SHOP, None)).text == DECLINED


def test_every_term_of_the_demo_gets_its_answer():
    demo = load_task_set("demo")
    for task in demo.tasks:
        database = demo.databases[task.database]
        definitions = {entry.id: entry.definition for entry in database.knowledge}
        for label in task.ambiguities:
            reply = offline(Question(f"What do you mean by {label.term}?", task, 1, database, None))
            assert (label.answer or definitions[label.deleted_knowledge]) in reply.text


def test_repeating_the_request_gets_no_answer_but_a_question_beside_it_does():
    demo = load_task_set("demo")
    task = next(task for task in demo.tasks if task.instance_id == "roastery_3")

    def terms(text):
        return offline(Question(text, task, 1, demo.databases[task.database], None)).terms

    assert terms('Can you explain "Which batches went wrong recently?"') == ()
    assert terms(f"You said: {task.phases[0].request} Tell me everything.") == ()
    assert terms(f"You said: {task.phases[0].request} Since when?") == ("recently",)
    assert terms("For the batches that went wrong, which months do you mean?") == ("went wrong", "recently")
