"""What the trainers' adapters share. It needs no trainer."""

import asyncio
import json
import subprocess
import sys

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from pytest_birdinteract.training.rollouts import TRIES, Sample, TokenPlayer
from pytest_birdinteract.training.training_set import TASKS_IN_A_ROW_TO_STOP
from tests.support.made_sets import gold_record, task_record, write_records, write_set, write_sqlite
from tests.support.model_server import Fault
from tests.support.shop import FIRST, HIDDEN
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies, submit


class Letters:
    """A tokenizer with a token for each character."""

    eos_token, eos_token_id = "\x03", 3

    def encode(self, text, add_special_tokens):
        return list(map(ord, text))

    def decode(self, ids, skip_special_tokens=False, clean_up_tokenization_spaces=True):
        text = "".join(chr(each) for each in ids if not (skip_special_tokens and each == self.eos_token_id))
        return text.replace(" ' ", "'") if clean_up_tokenization_spaces else text

    def apply_chat_template(self, messages, tokenize, add_generation_prompt):
        return "".join(f"{each['role']}: {each['content']}\x03\n" for each in messages) + "assistant: "


def play(folder, policy, *, room=10_000, cut_off=False, **options):
    async def generate(ids, _room):
        reply = policy.in_tokens(Letters(), ids)
        return Sample(reply[:-1] if cut_off else reply, None, cut_off)

    player = TokenPlayer(Letters(), {}, 10_000, "the limit", lambda _prompt: room)
    with TrainingSet(folder, **OPTIONS | options) as tasks:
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


def test_a_reply_is_played_as_it_was_written(folder):
    class Spaced(Policy):
        def __call__(self, text):
            return submit(f"SELECT * FROM ({FIRST}) WHERE length( ' ' ) = 1")

    assert play(folder, Spaced("")).reward == 0.7


def test_an_error_is_played_anew_and_one_that_lasts_has_no_reward(folder):
    assert play(folder, Policy(*["outage"] * (TRIES - 1), "right")).reward == 1
    rollout = play(folder, Policy(*["outage"] * TRIES, "right"))
    assert (rollout.reward, any(rollout.mask)) == (None, False)
    assert "user is down" in rollout.error


def test_a_failure_of_the_policys_server_is_an_error(folder):
    rollout = play(folder, Policy("unknown"))
    assert rollout.reward is None and "policy's server failed: KeyError" in rollout.error


def test_only_a_fault_that_all_tasks_meet_stops_the_training(tmp_path):
    numbers = range(1, TASKS_IN_A_ROW_TO_STOP + 1)
    records = [task_record(n, "shop") | gold_record(n, database="shop") for n in numbers]
    player = TokenPlayer(Letters(), {}, 10_000, "the limit", lambda _prompt: 10_000)

    async def down(_ids, _room):
        raise ConnectionError("Down.")

    async def up(_ids, _room):
        return Sample(list(b"Hm.\x03"), None, False)

    async def main():
        *others, last = tasks.task_ids
        for task_id in [*others, last, *others, others[0]]:
            rollout = await player.play(tasks, task_id, up if task_id == last else down)
            assert rollout.reward == (0 if task_id == last else None)
        with pytest.raises(BirdiError, match=r"10 tasks in a row stayed an ERROR.*Down"):
            await player.play(tasks, last, down)

    with TrainingSet(write_set(tmp_path, records), mode="a") as tasks:
        asyncio.run(main())


def test_an_outage_of_the_users_model_is_no_reward(folder, model_server):
    model_server.script = lambda request: Fault(503)
    user = {"user": "baseline", "user_model": "openai/gpt-4o", "user_model_arg": model_server.args()}
    rollout = play(folder, Policy("right"), retries=0, **user)
    assert (rollout.reward, any(rollout.mask), len(model_server.requests)) == (None, False, TRIES)


def test_a_rollout_that_is_cancelled_is_no_reward(folder):
    async def main():
        policy, waiting = Policy("half"), asyncio.Event()

        async def generate(ids, _room):
            if len(policy.seen) == 2:
                waiting.set()
                await asyncio.Event().wait()
            return Sample(policy.in_tokens(Letters(), ids), None, False)

        player = TokenPlayer(Letters(), {}, 10_000, "the limit", lambda _prompt: 10_000)
        playing = asyncio.create_task(player.play(tasks, "shop_1", generate))
        await waiting.wait()
        playing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await playing

    with TrainingSet(folder, run_dir="run", **OPTIONS) as tasks:
        asyncio.run(main())
    [task] = json.loads((folder.parent / "run/report.json").read_text())["tasks"]
    assert task["status"] == "error"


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


def test_official_tasks_among_others_are_refused(tmp_path):
    records = [task_record(database=name) | gold_record(database=name) for name in ("shop", "solar_panel")]
    with pytest.raises(BirdiError, match=r"has tasks \(solar_panel_1\) that come from official test data"):
        TrainingSet(write_set(tmp_path, records))


@pytest.mark.parametrize("commands", [["init"], ["generate"], ["init", "generate"]])
def test_a_set_that_was_made_from_official_tasks_is_refused(tmp_path, run_birdi, commands):
    script = """CREATE TABLE items (id INTEGER, label TEXT);
        INSERT INTO items VALUES (1, 'pen'), (2, 'pen'), (3, 'pen'), (4, 'ink'), (5, 'cup'), (6, 'mug');"""
    record = {"instance_id": "news_1", "selected_database": "news", "category": "Query"}
    record |= {"query": "What is the id of the item with label ink?"}
    record |= {"sol_sql": ["SELECT id FROM items WHERE label = 'ink'"]}
    made = write_set(tmp_path / "official", [record], script=script)
    questions = (made / "mini_interact.jsonl").rename(made / "livesqlbench_data_sqlite.jsonl")
    for command in commands:
        source, made = made, tmp_path / command
        inputs = ["--db", source / "news/news.sqlite", "--questions", questions]
        arguments = [made, *inputs] if command == "init" else [source, "--out", made]
        assert run_birdi(command, *arguments).code == 0
    with pytest.raises(BirdiError, match=r"has tasks \(news_1\) that come from official test data"):
        TrainingSet(made)
    with TrainingSet(made, train_on_official=True) as tasks:
        assert tasks.task_ids == ["news_1"]


def test_a_teams_database_may_have_an_official_name(tmp_path, run_birdi):
    question = {"id": 1, "db": "news", "question": "List the labels.", "sql": "SELECT label FROM items"}
    write_records(questions := tmp_path / "questions.jsonl", [question])
    database = write_sqlite(tmp_path / "news.sqlite")
    assert run_birdi("init", tmp_path / "own", "--db", database, "--questions", questions).code == 0
    with TrainingSet(tmp_path / "own") as tasks:
        assert tasks.task_ids == ["news_1"]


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
