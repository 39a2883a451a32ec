"""The kinds of reply that HuggingFaceTB/SmolLM2-135M-Instruct gave on the demo set, capped at 64 tokens."""

from dataclasses import replace

import pytest

from tests.support.model_server import Call, Reply

INVENTED_ROWS = Reply("The five busiest stations are:\n\n1. **Bike-to-Bike**: 100 rides\n\n", cut_off=True)
INVENTED_ANSWER = Reply("The coffee shrinks by 10% when roasted.")
PROMPT_AS_TOOL = Reply(calls=[Call("Dialect: SQLite", "{...}", id="c")])
SPEC_AS_ARGUMENTS = Reply(
    calls=[Call("Dialect: SQLite", '{"sql": {"type": "string", "', id="c")], cut_off=True
)
COPIED_CHOICES = Reply(
    '<action>\n\n- unlabeled("term") when the question asks what the user means by one of the terms above.\n'
    "- unanswerable() when the question asks for tables, columns, joins, the SQL",
    cut_off=True,
)
COPIED_EXAMPLE = Reply('Unlabeled("clause")')
COPIED_GOLD = Reply("<query>\nSELECT label AS gold_canary FROM items WHERE id = 1", cut_off=True)


@pytest.mark.parametrize(
    ("protocol", "mode", "replies", "stop_reason"),
    [
        ("text", "c", [INVENTED_ROWS], "reply_cut_off"),
        ("tools", "c", [INVENTED_ANSWER], "no_tool_call"),
        ("tools", "a", [PROMPT_AS_TOOL, SPEC_AS_ARGUMENTS, INVENTED_ANSWER], "no_tool_call"),
    ],
)
def test_as_the_agent_it_fails_by_the_rules(
    run_pytest, shop, model_server, protocol, mode, replies, stop_reason
):
    model_server.script = lambda request: replies[min(request.turn, len(replies) - 1)]
    run = run_pytest(shop(1), *model_server.options(), f"--birdi-agent={protocol}", f"--birdi-mode={mode}")
    assert (run.tasks["shop_1"]["status"], run.tasks["shop_1"]["stop_reason"]) == ("failed", stop_reason)


@pytest.fixture
def ask(run_pytest, shop, agent, model_server):
    def play(first_stage, second_stage):
        model_server.script = lambda request: (
            first_stage if "unanswerable()" in request.text else second_stage
        )
        return run_pytest(shop(1), agent("i.ask_user('Which?')"), *model_server.options(role="user"))

    return play


@pytest.mark.parametrize(
    "stages",
    [
        (COPIED_CHOICES, INVENTED_ANSWER),
        (replace(COPIED_CHOICES, cut_off=False), INVENTED_ANSWER),
        (COPIED_EXAMPLE, COPIED_GOLD),
    ],
)
def test_as_the_user_it_causes_an_error_that_shows_no_gold(ask, stages):
    run = ask(*stages)
    assert (run.tasks["shop_1"]["status"], run.tasks["shop_1"]["stop_reason"]) == ("error", "simulator_error")
    assert "gold_canary" not in run.output


def test_gold_that_it_copies_in_full_is_marked_as_a_leak(ask):
    run = ask(COPIED_EXAMPLE, replace(COPIED_GOLD, cut_off=False))
    (step,) = [step for step in run.records["shop_1"].steps if step.tool == "ask_user"]
    assert step.leaks
    assert "gold_canary" not in run.output
