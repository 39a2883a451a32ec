"""A scripted policy and user for the trainers' tests, and what the built-in agent sees."""

import os
import re

import pytest

from pytest_birdinteract import Benchmark
from tests.support.shop import FIRST, SECOND, WRONG

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TRL_EXPERIMENTAL_SILENCE="1", RAY_USAGE_STATS_ENABLED="0")
# Otherwise a trainer's first use of Ray would start it, with defaults that reach outside this machine.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIONS = {"mode": "a", "user": f"{__name__}:user"}


def ask(question):
    return f"<tool>ask_user</tool><question>{question}</question>"


def submit(sql):
    return f"<tool>submit_sql</tool><sql>{sql}</sql>"


PLANS = {
    "right": [submit(WRONG), submit(FIRST), submit(SECOND)],
    "half": [submit(FIRST), *[submit(WRONG)] * 20],
    "wrong": [submit(WRONG)] * 20,
    # It has earned 0.7 when the user fails.
    "outage": [submit(FIRST), ask("Are you down?")],
}


def user(question):
    if "down" in question.text:
        raise ConnectionError("The user is down.")
    return "The usual one."


class Policy:
    """Each new episode takes the next plan, and the last plan repeats. Its first question names the plan."""

    def __init__(self, *plans):
        self._plans, self._last = iter(plans), plans[-1]
        self.seen = []

    def __call__(self, text):
        self.seen.append(text)
        if named := re.search(r"Is it plan (\w+)", text):
            return PLANS[named[1]][text[named.end() :].count("</sql>")]
        return ask(f"Is it plan {next(self._plans, self._last)}?")

    def in_tokens(self, tokenizer, ids):
        return tokenizer.encode(self(tokenizer.decode(ids)) + tokenizer.eos_token, add_special_tokens=False)


def built_in_requests(folder, model_server):
    """The messages of each model call that the built-in agent makes under the plan `right`."""
    policy = Policy("right")
    model_server.script = lambda request: policy(request.text)
    model = {"model": "openai/gpt-4o", "model_arg": model_server.args()}
    with Benchmark(folder, agent="text", **model, **OPTIONS) as bench:
        assert bench.play("shop_1").reward == 1
    sent = [request.messages for request in model_server.requests]
    model_server.requests.clear()
    assert len(sent) == 4
    return sent


def built_in_prompts(folder, model_server, tokenizer):
    return [
        tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        for messages in built_in_requests(folder, model_server)
    ]


def learnt_text(tokenizer, ids, mask):
    return tokenizer.decode([token for token, learnt in zip(ids, mask, strict=True) if learnt])


def right_replies(tokenizer):
    return "".join(reply + tokenizer.eos_token for reply in [ask("Is it plan right?"), *PLANS["right"]])


@pytest.fixture(scope="session")
def tokenizer():
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(MODEL)
