"""`birdi generate --model`, through the real client against a scripted server."""

import json
import os
import re
import signal

import pytest

from tests.support.model_server import Fault, Reply

NAMES = "SELECT name FROM customers"
LYON = ("Who lives in Lyon?", f"{NAMES} WHERE city = 'Lyon'")
NO_RULE = ("Name everybody who is not yet 30.", f"{NAMES} WHERE age < 30")
PROPOSAL = {
    "hidden": "not yet 30",
    "term": "a youngster",
    "request": "Name everybody who is a youngster.",
    "answer": "Somebody who is not yet 30.",
    "rivals": [f"{NAMES} WHERE age < 25", f"{NAMES} WHERE age < 40"],
}
MANY = [(f"Who has a credit above {n}?", f"{NAMES} WHERE credit > {n}") for n in range(160, 172)]


def helpful(request):
    if not (term := re.search("^Term: (.*)", request.last, re.MULTILINE)):
        return f"Sure!\n```json\n{json.dumps(PROPOSAL)}\n```"
    return json.dumps(
        {"request": f"Which of our people live in the {term[1]}?", "answer": "That would be Lyon."}
    )


@pytest.fixture
def with_model(generate, model_server, tmp_path):
    def run(source, script, *options, out="made"):
        model_server.script = script
        connection = [option.replace("--birdi-", "--") for option in model_server.options()]
        return generate(source, *connection, "--cache", tmp_path / "cache", *options, out=out)

    return run


def test_it_rewords_and_proposes_and_a_second_run_pays_nothing(
    plain_set, with_model, model_server, run_birdi
):
    source = plain_set(LYON, NO_RULE, ("How many orders are there?", "SELECT count(*) FROM orders"))
    made = with_model(source, helpful)
    reworded, proposed = made.ambiguous
    assert reworded["request"].startswith("Which of our people live in the ")
    assert reworded["ambiguities"][0]["answer"] == "That would be Lyon."
    assert (proposed["request"], proposed["rivals"]) == (PROPOSAL["request"], PROPOSAL["rivals"])
    assert "Asking: 100%" in made.output
    assert run_birdi("validate", made.folder).code == 0
    assert with_model(source, helpful, out="again").tasks == made.tasks
    assert len(model_server.requests) == 3


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot do that.",
        "[" * 100_000,
        '{"request": 5, "answer": null}',
        '{"request": "Who lives in our TERM, Lyon?", "answer": "Lyon."}',
        '{"request": "Who lives there?", "answer": "Lyon."}',
        '{"request": "Who lives in our TERM?", "answer": "Paris."}',
        '{"request": "Name 5 who live in our TERM.", "answer": "Lyon."}',
        '{"request": "Who lives in our TERM?", "answer": "SELECT 1 FROM customers WHERE city = \'Lyon\'"}',
        '{"request": "Who lives in our TERM? \\u001b[2J\\ud800", "answer": "Lyon."}',
    ],
    ids=lambda reply: reply[:50],
)
def test_a_bad_rewording_leaves_the_rules_wording(plain_set, with_model, reply):
    made = with_model(plain_set(LYON), lambda r: reply.replace("TERM", re.search("Term: (.*)", r.last)[1]))
    assert re.fullmatch(r"Who lives in our \w+ city\?", made.ambiguous[0]["request"])
    assert "reworded 0 tasks" in made.output


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"rivals": "none"}, "no usable reply"),
        ({"hidden": "under 30"}, "no usable reply"),
        ({"rivals": [NO_RULE[1], f"{NAMES} WHERE age < 25"]}, "fewer than two"),
        (
            {"rivals": ["DELETE FROM customers RETURNING name", "SELEKT", f"{NAMES} WHERE age < 25"]},
            "fewer than two",
        ),
        ({"rivals": [f"{NAMES} WHERE random() > 0 OR id < 3", f"{NAMES} WHERE age < 25"]}, "fewer than two"),
        ({"answer": "You know."}, "does not answer"),
    ],
)
def test_a_proposal_must_pass_the_same_proof(plain_set, with_model, change, reason):
    made = with_model(plain_set(NO_RULE), lambda _: json.dumps(PROPOSAL | change))
    assert (made.code, reason in made.output) == (1, True)


def test_the_cost_cap_stops_the_calls_and_keeps_the_tasks(plain_set, with_model, model_server):
    source, dear = plain_set(*MANY), Reply("{}", input_tokens=1_000_000)
    made = with_model(source, lambda _: dear, "--max-cost", "0.01")
    assert (made.code, "The model did not see every task" in made.output) == (1, True)
    assert len(model_server.requests) < len(made.tasks) == 12
    assert with_model(source, lambda _: dear, out="again").code == 0
    assert len(model_server.requests) == 12


def test_ctrl_c_loses_no_reply(plain_set, with_model, model_server):
    def interrupting(request):
        if request.number == 8:
            os.kill(os.getpid(), signal.SIGINT)
        return Reply("{}", delay=0.3)

    source = plain_set(*MANY)
    stopped = with_model(source, interrupting)
    assert (stopped.code, stopped.folder.exists()) == (130, False)
    assert with_model(source, lambda _: "{}").code == 0
    assert len(model_server.requests) == 12


def test_a_refused_key_writes_nothing(plain_set, with_model):
    made = with_model(plain_set(LYON), lambda _: Fault(401, "Incorrect API key provided."))
    assert (made.code, made.folder.exists()) == (2, False)
