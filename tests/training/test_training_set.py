"""What the trainers' adapters share. It needs no trainer."""

import asyncio
import json
import subprocess
import sys

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from pytest_birdinteract.training.rollouts import TRIES, Sample, TokenPlayer
from tests.support.made_sets import gold_record, task_record, write_set
from tests.support.shop import FIRST, HIDDEN
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies, submit


class Letters:
    """A tokenizer with a token for each character."""

    eos_token, eos_token_id = "\x03", 3

    def encode(self, text, add_special_tokens):
        return list(map(ord, text))

    def decode(self, ids, skip_special_tokens=False):
        return "".join(chr(each) for each in ids if not (skip_special_tokens and each == self.eos_token_id))

    def apply_chat_template(self, messages, tokenize, add_generation_prompt):
        return "".join(f"{each['role']}: {each['content']}\x03\n" for each in messages) + "assistant: "


def play(folder, policy, *, room=10_000, cut_off=False, **options):
    async def generate(ids, _room):
        reply = policy.in_tokens(Letters(), ids)
        return Sample(reply[:-1] if cut_off else reply, None, cut_off)

    player = TokenPlayer(Letters(), {}, 10_000, "the limit", lambda _prompt: room)
    with TrainingSet(folder, **OPTIONS, **options) as tasks:
        return asyncio.run(player.play(tasks, "shop_1", generate))


@pytest.mark.parametrize("cut_off", [False, True])
def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server, cut_off):
    policy = Policy("right")
    rollout = play(folder, policy, cut_off=cut_off)
    assert policy.seen == built_in_prompts(folder, model_server, Letters())
    replies = right_replies(Letters()).replace("\x03", "" if cut_off else "\x03")
    assert (learnt_text(Letters(), rollout.response, rollout.mask), rollout.reward) == (replies, 1)


def test_sql_that_was_cut_off_is_not_submitted(folder):
    class Unfinished(Policy):
        def __call__(self, text):
            return submit(FIRST).removesuffix("</sql>")

    assert [play(folder, Unfinished(""), cut_off=each).reward for each in (False, True)] == [0.7, 0]


def test_an_error_is_played_anew_and_one_that_lasts_has_no_reward(folder):
    assert play(folder, Policy(*["outage"] * (TRIES - 1), "right")).reward == 1
    rollout = play(folder, Policy(*["outage"] * TRIES, "right"))
    assert (rollout.reward, any(rollout.mask)) == (None, False)
    assert "user is down" in rollout.error


def test_a_failure_of_the_policys_server_is_an_error(folder):
    rollout = play(folder, Policy("unknown"))
    assert rollout.reward is None and "policy's server failed: KeyError" in rollout.error


def test_a_rollout_that_runs_out_of_room_keeps_what_it_earned(folder):
    rollout = play(folder, Policy("half"), room=500)
    assert (rollout.reward, rollout.cut_off, rollout.mask[-1]) == (0.7, True, 1)


def test_function_calls_are_refused_where_nothing_reads_them(folder):
    with pytest.raises(BirdiError, match="acts in text"):
        play(folder, Policy("right"), agent="tools")


def test_an_official_set_or_a_part_of_one_is_refused_unless_it_is_meant(tmp_path):
    part = write_set(tmp_path, [task_record(database="alien") | gold_record()])
    for task_set in ("lite", "mini", part):
        with pytest.raises(BirdiError, match=r"official test data.*train_on_official=True"):
            TrainingSet(task_set)
    with pytest.raises(BirdiError, match="True or False"):
        TrainingSet(part, train_on_official="false")
    with TrainingSet(part, train_on_official=True) as tasks:
        assert tasks.task_ids == ["alien_1"]


def test_rows_name_their_set_wherever_they_are_read_and_hold_no_gold(folder):
    with TrainingSet("shop") as tasks:
        tasks.write_rows("rows.jsonl")
    text = (folder.parent / "rows.jsonl").read_text()
    rows = [(row["task_set"], row["task_id"]) for row in map(json.loads, text.splitlines())]
    assert rows == [(str(folder), "shop_1"), (str(folder), "shop_2")]
    assert not [word for word in HIDDEN if word in text]


def test_no_trainer_is_imported():
    blocked = "import sys; sys.modules.update(dict.fromkeys('torch trl verl skyrl verifiers ray'.split()))"
    subprocess.run(
        [sys.executable, "-c", f"{blocked}; import pytest_birdinteract.training.rollouts"], check=True
    )
