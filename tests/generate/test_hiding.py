"""What the rules hide, and what the proof drops."""

import re

import pytest

NAMES = "SELECT name FROM customers"
ORDERED = "SELECT customer_id FROM orders"
BUYERS = "SELECT name FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY name"


@pytest.mark.parametrize(
    ("request_", "gold", "expected", "answer"),
    [
        (
            "Who lives in the city of Lyon?",
            f"{NAMES} WHERE city = 'Lyon'",
            r"Who lives in our \w+ city\?",
            '"Lyon"',
        ),
        ("Who lives in Lyon?", f'{NAMES} WHERE city = "Lyon"', r"Who lives in our \w+ city\?", '"Lyon"'),
        (
            "What did we take in 2021?",
            "SELECT sum(total) FROM orders WHERE year = 2021",
            r"What did we take in our \w+ year\?",
            "2021",
        ),
        (
            "Whose name contains the word Marsh?",
            f"{NAMES} WHERE name LIKE '%Marsh%'",
            r"Whose name contains our \w+ keyword\?",
            '"Marsh"',
        ),
        (
            "Who has a credit above 500?",
            f"{NAMES} WHERE credit > 500",
            r"Who has a credit above the \w+ (threshold|cutoff)\?",
            "500",
        ),
        (
            "Who has at least three orders?",
            f"{BUYERS} HAVING count(*) >= 3",
            r"Who has at least the \w+ number of orders\?",
            "is 3",
        ),
        (
            "Show the top 3 customers by credit.",
            f"{NAMES} ORDER BY credit DESC LIMIT 3",
            r"Show the top few customers by credit\.",
            "exactly 3",
        ),
        (
            "List the names of customers who never ordered.",
            f"{NAMES} WHERE id NOT IN (SELECT customer_id FROM orders)",
            r"List the names of \w+ customers\.",
            "are the customers who never ordered",
        ),
        (
            "Which customer has the most orders?",
            f"{BUYERS} ORDER BY count(*) DESC LIMIT 1",
            r"Which customer has (the highest|first place in our) \w+ (score|index|ranking)\?",
            "the most orders",
        ),
        (
            "What is the average credit?",
            "SELECT avg(credit) FROM customers",
            r"What is the \w+ credit\?",
            "the average credit",
        ),
        (
            "How many customers are in each city?",
            "SELECT city, count(*) FROM customers GROUP BY city",
            r"How many customers are in each \w+ (segment|group|category)\?",
            "we mean the city",
        ),
        (
            "What is the name and city of each customer?",
            "SELECT name, city FROM customers",
            r"What are the \w+ details of each customer\?",
            "the name and city",
        ),
        (
            "Name the customers in descending order of age.",
            f"{NAMES} ORDER BY age DESC",
            r"Name the customers in our \w+ order\.",
            "descending order of age",
        ),
        (
            "Name the customers. Sort them by age.",
            f"{NAMES} ORDER BY age",
            r"Name the customers\. Sort the results in our \w+ order\.",
            "sorted by age",
        ),
        (
            "Who lives in Lyon or Cork?",
            f"{NAMES} WHERE city IN ('Lyon', 'Cork')",
            r"Who lives in one of our \w+ cities\?",
            "Lyon or Cork",
        ),
        (
            "Who has a credit between 200 and 650?",
            f"{NAMES} WHERE credit BETWEEN 200 AND 650",
            r"Who has a credit within our \w+ range\?",
            "between 200 and 650",
        ),
        (
            "What is the ratio of credit to age for each customer?",
            "SELECT name, 1.0 * credit / age FROM customers",
            r"What is our \w+ ratio for each customer\?",
            "the ratio of credit to age",
        ),
        (
            "Top 3 customers by credit",
            f"{NAMES} ORDER BY credit DESC LIMIT 3",
            r"Top few customers by credit",
            "exactly 3",
        ),
        (
            "Which customer has spent the least?",
            f"{BUYERS} ORDER BY sum(total) LIMIT 1",
            r"Which customer has (the lowest|first place in our) \w+ (score|index|ranking)\?",
            "has spent the least",
        ),
        (
            "Revenue by status",
            "SELECT status, sum(total) FROM orders GROUP BY status",
            r"Revenue by \w+ (segment|group|category)",
            "we mean the status",
        ),
        (
            "Who buys here? Return the name and number of orders.",
            BUYERS.replace("name", "name, count(*)", 1),
            r"Who buys here\? Return the \w+ details\.",
            "the name and number of orders",
        ),
    ],
)
def test_a_part_is_hidden_behind_a_term(plain_set, generate, run_birdi, request_, gold, expected, answer):
    made = generate(plain_set((request_, gold)))
    (task,) = made.ambiguous
    (ambiguity,) = task["ambiguities"]
    assert re.fullmatch(expected, task["request"])
    assert ambiguity["term"] in task["request"]
    assert answer in ambiguity["answer"]
    assert (task["clear_request"], task["gold"]) == (request_, gold)
    assert len(task["rivals"]) >= 2
    # It runs the golds, and fails if a rival passes.
    assert run_birdi("validate", made.folder).code == 0


@pytest.mark.parametrize(
    ("request_", "gold", "reason"),
    [
        ("Who lives in Rome?", f"{NAMES} WHERE city = 'Rome'", "has no rows"),
        ("How many live in Rome?", "SELECT count(*) FROM customers WHERE city = 'Rome'", "has no rows"),
        ("Who lives in Lyon?", "SELECT name FROM clients WHERE city = 'Lyon'", "does not run"),
        ("Name one who lives in Lyon.", f"{NAMES} WHERE city = 'Lyon' LIMIT 1", "depends on a tie"),
        ("Who lives in Lyon?", f"{NAMES} WHERE city = 'Lyon' ORDER BY random()", "on chance"),
        ("Who lives in Lyon?", f"{NAMES} WHERE city = 'Lyon' GROUP BY city", "on chance"),
        ("Who lives in Lyon?", "SELECT name, date('now') FROM customers WHERE city = 'Lyon'", "today's date"),
        ("Who lives in Lyon?", f"{NAMES} WHERE city = 'Porto'", "does not state"),
        ("Who has the highest credit?", f"{NAMES} ORDER BY credit LIMIT 1", "does not state"),
        ("Who lives in Oslo?", f"{NAMES} WHERE city = 'Oslo'", "the commonest value"),
        (
            "Who lives in Cork, aged sixty-plus?",
            f"{NAMES} WHERE city = 'Cork' AND age / 60",
            "fewer than two",
        ),
        ("Who has a credit above 480?", f"{NAMES} WHERE credit >= 480", "no rule can hide"),
        ("Who lives in Lyon? I mean Lyon.", f"{NAMES} WHERE city = 'Lyon'", "no rule can hide"),
    ],
)
def test_a_task_that_cannot_be_proved_is_dropped_and_counted(plain_set, generate, request_, gold, reason):
    made = generate(plain_set((request_, gold)))
    assert re.search(rf"^ +1 .*{reason}", made.output, re.MULTILINE)
    assert made.code == 1
    assert not made.folder.exists()


@pytest.mark.parametrize(
    "documentation",
    [
        {"columns": {"customers": {"city": "Where they live. We mostly care about Lyon."}}},
        {"knowledge": [{"name": "Home market", "definition": "Customers in LYON."}]},
    ],
)
def test_nothing_is_hidden_that_the_documentation_shows(plain_set, generate, documentation):
    made = generate(plain_set(("Who lives in Lyon?", f"{NAMES} WHERE city = 'Lyon'"), **documentation))
    assert "1 what is hidden shows in the request or the documentation" in made.output


def test_tasks_with_one_secret_hide_one_entry(plain_set, generate):
    source = plain_set(
        ("Who lives in Lyon?", f"{NAMES} WHERE city = 'Lyon'"),
        (
            "What is the total credit of customers in Lyon?",
            "SELECT sum(credit) FROM customers WHERE city = 'Lyon'",
        ),
        ("List the names of customers who never ordered.", f"{NAMES} EXCEPT {BUYERS}"),
        ("Give the names of customers without any order.", f"{NAMES} EXCEPT {BUYERS}"),
        ("How many customers are there?", "SELECT count(*) FROM customers"),
    )
    chains = 0
    for seed in range(3):
        made = generate(source, "--seed", seed, out=f"made{seed}")
        hidden = [task["ambiguities"][0]["hides"] for task in made.ambiguous]
        assert (hidden[0], hidden[2]) == (hidden[1], hidden[3])
        assert [name for name, entry in made.knowledge.items() if "Lyon" in entry["definition"]] == hidden[:1]
        if link := made.knowledge[made.ambiguous[1]["ambiguities"][0]["term"]].get("depends_on"):
            assert link == hidden[0]
            chains += 1
    assert chains


def test_a_pinned_clock_is_no_chance_and_is_kept(plain_set, generate):
    pair = ("Who lives in Lyon?", "SELECT name, date('now') FROM customers WHERE city = 'Lyon'")
    made = generate(plain_set(pair), "--clock", "2024-05-01")
    assert len(made.ambiguous) == 1
    assert str(made.document["clock"]) == "2024-05-01"


def test_a_period_is_hidden_under_a_pinned_clock(plain_set, generate):
    gold = "SELECT sum(total) FROM orders WHERE year || '-06-01' > date('now', '-2 years')"
    made = generate(plain_set(("What did we take in the last two years?", gold)), "--clock", "2023-12-01")
    (task,) = made.ambiguous
    assert re.fullmatch(r"What did we take in our \w+ (window|period)\?", task["request"])
    assert task["ambiguities"][0]["answer"].endswith("is the last two years.")
    assert gold.replace("-2", "-3") in task["rivals"]


@pytest.mark.parametrize(("asked", "reverses"), [("", False), (" Sort them by age.", True)])
def test_a_follow_up_reverses_only_an_order_that_was_asked_for(plain_set, generate, asked, reverses):
    # The rows repeat, so no follow-up counts them.
    pair = (
        f"List the tiers of customers who ordered.{asked}",
        f"SELECT tier FROM customers WHERE id IN ({ORDERED}) ORDER BY age",
    )
    made = generate(plain_set(pair))
    assert made.ambiguous
    assert ("opposite order" in str(made.tasks)) == reverses


def test_a_rival_that_matches_another_gold_is_left_out(plain_set, generate):
    task = {"request": "Who lives in Lyon?", "gold": f"{NAMES} WHERE city = 'Lyon'"}
    (made,) = generate(plain_set(task | {"also_right": [f"{NAMES} WHERE city = 'Cork'"]})).ambiguous
    assert made["rivals"] == [f"{NAMES} WHERE city = 'Oslo'", f"{NAMES} WHERE city = 'Porto'"]
