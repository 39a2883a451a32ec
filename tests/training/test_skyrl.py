"""The adapter under SkyRL's own generator, config and dataset, with a scripted engine."""

import asyncio

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

pytest.importorskip("skyrl")


def roll_out(folder, tokenizer, policy, group=1):
    from skyrl.train.config import GeneratorConfig, SkyRLGymConfig
    from skyrl.train.dataset import PromptDataset
    from skyrl.train.generators.utils import prepare_generator_input
    from skyrl.train.utils.trainer_utils import validate_generator_output

    from pytest_birdinteract.training.skyrl import EpisodeGenerator

    class Engine:
        async def generate(self, request, model):
            ids = policy.in_tokens(tokenizer, *request["prompt_token_ids"])
            return {"response_ids": [ids], "stop_reasons": ["stop"], "response_logprobs": [[-1.0] * len(ids)]}

        async def finish_session(self, session):
            pass

    with TrainingSet(folder, tasks=["shop_1"]) as tasks:
        tasks.write_rows("train.jsonl")
    rows = PromptDataset("train.jsonl", tokenizer, max_prompt_length=512, num_workers=1)
    batch, _ = prepare_generator_input(
        rows.collate_fn([rows[0]]), group, {"logprobs": 1}, "gsm8k", "train", 1
    )
    config = GeneratorConfig(max_input_length=4000)
    assert config.max_turns == 1
    generator = EpisodeGenerator(config, SkyRLGymConfig(), Engine(), tokenizer, options=OPTIONS)
    output = asyncio.run(generator.generate(batch))
    validate_generator_output(group, output)
    return output


def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server, tokenizer):
    policy = Policy("right")
    output = roll_out(folder, tokenizer, policy)
    assert policy.seen == built_in_prompts(folder, model_server, tokenizer)
    [ids], [mask] = output["response_ids"], output["loss_masks"]
    assert learnt_text(tokenizer, ids, mask) == right_replies(tokenizer)
    assert output["rollout_logprobs"] == [[-each for each in mask]]
    assert sum(*output["rewards"]) == 1


def test_an_error_is_played_anew(folder, tokenizer):
    output = roll_out(folder, tokenizer, Policy("outage", "right"), group=2)
    assert list(map(sum, output["rewards"])) == [1, 1]


def test_an_error_that_lasts_is_not_learnt_and_leaves_the_baseline(folder, tokenizer):
    output = roll_out(folder, tokenizer, Policy("right", "half", "outage"), group=3)
    rewards, learnt = zip(
        *sorted(zip(map(sum, output["rewards"]), map(any, output["loss_masks"]), strict=True)), strict=True
    )
    assert rewards == pytest.approx((0.7, 0.85, 1))
    assert learnt == (True, False, True)
    assert output["rollout_metrics"]["environment/birdi_errors"] == pytest.approx(1 / 3)


def test_a_batch_of_errors_stops_the_training(folder, tokenizer):
    with pytest.raises(BirdiError, match="Every rollout of the batch is an ERROR"):
        roll_out(folder, tokenizer, Policy("outage"), group=2)
