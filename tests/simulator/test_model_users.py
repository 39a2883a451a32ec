"""What the model-backed users send, and how they read what comes back."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.errors import SimulatorError
from pytest_birdinteract.core.task import Database, Phase, Task
from pytest_birdinteract.episode.simulator.question import Question, Reply
from pytest_birdinteract.episode.simulator.users import built_in_user
from pytest_birdinteract.protocols.words.prompts import load_prompts

PROMPTS = load_prompts(None)
REFUSAL = PROMPTS.render("user_refusal")
LABELED = '<s>labeled("big")</s>'
LABELS = {
    "user_query_ambiguity": {"critical_ambiguity": [{"term": "big"}], "non_critical_ambiguity": []},
    "knowledge_ambiguity": [],
}
TASK = Task(
    "shop_1",
    "shop",
    (
        Phase("List big orders.", gold=("SELECT id FROM orders WHERE net_total > 100",)),
        Phase("Count them.", gold=("SELECT count(*) FROM orders",)),
    ),
    clear_request="List orders above 100.",
    labels=LABELS,
)
SHOP = Database("shop", "postgresql", "CREATE TABLE orders (id integer, net_total numeric);")


def converse(name, *replies, prompts=PROMPTS, text="How big?", task=TASK, phase=1):
    """The user's reply, and the prompts that it sent. A reply that it does not accept is an error."""
    sent = []

    def complete(request):
        (message,) = request.messages
        assert (message["role"], request.role) == ("user", "user")
        sent.append(message["content"])
        content = replies[len(sent) - 1]
        if not re.search(request.accept, content):
            raise SimulatorError("not accepted")
        return ModelReply(content)

    return built_in_user(name, prompts)(Question(text, task, phase, SHOP, complete)), sent


def with_template(name, text):
    return replace(PROMPTS, templates={**PROMPTS.templates, name: text})


@pytest.mark.parametrize(
    "content",
    [
        "<s>Above 100.</s>",
        "Above 100.</s>",
        "<s> Above 100.",
        "Above 100.",
        '<S>"Above 100."</S></s>',
        "The SQL says net_total > 100.\n<s>Above 100.</s>\nI hope that is vague enough.",
        "<think>A draft: <s>net_total > 100</s></think>Above 100.",
        "net_total > 100</think>\n\n- Response:\nAbove 100.</s>",
        "<s><thinking>net_total</thinking> Above 100.</s>",
        "<think>net_total, and I forget to close this. <s>Above 100.</s>",
        "<s>net_total > 100</s> No, that leaks. <s>Above 100.</s>",
        "<s>Above 100.</s> I put it between <s> and </s>.",
    ],
)
def test_only_the_answer_is_passed_on(content):
    assert converse("baseline", content)[0] == Reply("Above 100.")


@pytest.mark.parametrize("answer", ["< 5 days", "$5 or more", "-1", '"Big" means "large"', "五件以上"])
def test_an_answer_is_kept_whole(answer):
    assert converse("baseline", f"<s>{answer}</s>")[0].text == answer


@pytest.mark.parametrize(
    "content",
    ["", " \n", "</s>", "<s></s>", "<s>...</s>", "net_total <s> </s>", "net_total <s>", "<think>net_total"],
)
def test_a_reply_with_no_answer_is_not_accepted(content):
    with pytest.raises(SimulatorError):
        converse("baseline", content)


def test_after_a_prompt_that_opens_a_thought_plain_text_is_that_thought():
    prompts = with_template("user_baseline", "[[clarification_Q]]\n<think>")
    assert converse("baseline", "net_total</think>Above 100.", prompts=prompts)[0].text == "Above 100."
    with pytest.raises(SimulatorError):
        converse("baseline", "The SQL has net_total > 100, so above 100.</s>", prompts=prompts)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(["<s>", "</s>", "<think>", "</think>", "secret", "\n", " and "])))
def test_nothing_before_the_last_tags_reaches_the_agent(pieces):
    assert converse("baseline", "".join(pieces) + "<s>Above 100.</s>")[0].text == "Above 100."


@pytest.mark.parametrize(
    ("content", "kind", "passed_on"),
    [
        (LABELED, "labeled", 'labeled("big")'),
        ("labeled('big')</s>", "labeled", "labeled('big')"),
        ('`labeled("big")`', "labeled", 'labeled("big")'),
        ("<s>Action: **Labelled(“big”)**</s>", "labeled", "Labelled(“big”)"),
        ('Not unanswerable(). <s>labeled("big")</s>', "labeled", 'labeled("big")'),
        ('Not unanswerable(), I think.\nlabeled("big")</s>', "labeled", 'labeled("big")'),
        ('A label covers it, so labeled("big").', "labeled", 'labeled("big")'),
        ('<s>labeled("a"), unlabeled("b")</s>', "labeled", 'labeled("a"), unlabeled("b")'),
        ('<s>labeled("unanswerable calls")</s>', "labeled", 'labeled("unanswerable calls")'),
        ('<s>unlabeled("WHERE (a < 1)\nAND b")</s>', "unlabeled", 'unlabeled("WHERE (a < 1)\nAND b")'),
        ('<think>labeled("big")?</think> unlabeled("LIMIT")', "unlabeled", 'unlabeled("LIMIT")'),
    ],
)
def test_the_action_goes_to_the_second_stage(content, kind, passed_on):
    prompts = with_template("user_answer", "[[Action]]")
    reply, sent = converse("two-stage", content, "Above 100.", prompts=prompts)
    assert (reply.text, reply.action, sent[1]) == ("Above 100.", kind, passed_on)
    assert bool(reply.terms) == (kind == "labeled")


@pytest.mark.parametrize(
    "content", ["<s>unanswerable()</s>", "Unanswerable", 'Not labeled("a").<s>unanswerable']
)
def test_a_refusal_needs_no_second_call(content):
    reply, sent = converse("two-stage", content)
    assert (reply, len(sent)) == (Reply(REFUSAL, "unanswerable"), 1)


@pytest.mark.parametrize(
    "content",
    [
        "<s>Above 100.</s>",
        "It is not unanswerable()",
        "Labeled data is useful.",
        "Unanswerable questions are refused, and this one is fair.",
        '<s>labeled("term") or unlabeled("clause") or unanswerable()</s>',
        'labeled("term")\nunanswerable()',
        '<think>labeled("big")',
    ],
)
def test_an_unclear_action_is_never_guessed(content):
    with pytest.raises(SimulatorError):
        converse("two-stage", content, "Above 100.")


def test_our_prompts_are_filled_once_and_end_on_an_opening_tag():
    _, sent = converse("two-stage", LABELED, "Above 100.", text="What is [[GT_SQL]]?")
    _, (baseline,) = converse("baseline", "Above 100.", text="What is [[GT_SQL]]?")
    for prompt in (*sent, baseline):
        assert re.findall(r".*\[\[.*", prompt) == ["What is [[GT_SQL]]?"]
        assert prompt.endswith("<s>")


def filled(placeholder, **given):
    prompts = with_template("user_baseline", f"[[{placeholder}]]")
    return converse("baseline", "Yes.", prompts=prompts, **given)[1][0]


def test_the_labels_are_quoted_as_officially_and_only_in_phase_1():
    of_request = json.dumps(LABELS["user_query_ambiguity"], indent=4)
    assert filled("amb_json") == f"user_query_ambiguity: \n{of_request}\n\nknowledge_ambiguity: \n[]"
    assert filled("amb_json", phase=2) == "{}"


def test_phase_2_has_its_own_gold_and_the_first_request():
    assert filled("GT_SQL", phase=2) == "SELECT count(*) FROM orders"
    assert filled("clear_query", phase=2) == "List orders above 100."
    assert filled("clear_query", phase=2, task=replace(TASK, clear_request=None)) == "List big orders."


@pytest.mark.parametrize(
    ("gold", "clauses"),
    [
        (
            ["with t as (select 'from x' -- where\n) select a from t left join u on true group\n by a"],
            "SELECT:\nselect 'from x' -- where\n)\n\nSELECT:\nselect a\n\nFROM:\nfrom t left\n\n"
            "JOIN:\njoin u on true\n\nGROUP BY:\ngroup\n by a",
        ),
        (
            ["DROP TABLE t;", "SELECT 'é' WHERE a HAVING b ORDER BY c LIMIT 1 OFFSET 2"],
            "STATEMENT:\nDROP TABLE t;\n===\nSELECT:\nSELECT 'é'\n\nWHERE:\nWHERE a\n\nHAVING:\nHAVING b\n\n"
            "ORDER BY:\nORDER BY c\n\nLIMIT:\nLIMIT 1\n\nOFFSET:\nOFFSET 2",
        ),
        (["SELECT 'unclosed"], "STATEMENT:\nSELECT 'unclosed"),
    ],
)
def test_the_gold_is_cut_into_clauses(gold, clauses):
    assert filled("SQL_Glot", task=replace(TASK, phases=(Phase("?", gold=tuple(gold)),))) == clauses


@pytest.mark.parametrize("fields", [(None,), ("No.", "refused")])
def test_a_reply_that_could_not_be_stored_cannot_be_made(fields):
    with pytest.raises(ValueError, match="A Reply takes text"):
        Reply(*fields)


def test_strict_asks_again_in_other_words():
    reply, sent = converse("strict", LABELED, "Where net_total > 100.", "Above 100.")
    assert reply == Reply("Above 100.", "labeled", ("big",))
    assert sent[2].endswith(sent[1])
    assert "a table or column name" in sent[2]


def test_strict_declines_in_the_end_and_two_stage_does_not():
    leak = "Where net_total > 100."
    assert converse("strict", LABELED, leak, leak, leak)[0] == Reply(REFUSAL, "labeled", ("big",))
    assert converse("two-stage", LABELED, leak)[0].text == leak
