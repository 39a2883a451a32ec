"""The adapter under SkyRL's own generator, config and dataset, with a scripted engine."""

import asyncio
from contextvars import ContextVar

import pytest

from pytest_birdinteract.training import TrainingSet
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

pytest.importorskip("skyrl")


def roll_out(folder, tokenizer, policies, group=1):
    """One batch, with a group for each task that has a policy."""
    from skyrl.train.config import GeneratorConfig, SkyRLGymConfig
    from skyrl.train.dataset import PromptDataset
    from skyrl.train.generators.utils import prepare_generator_input
    from skyrl.train.utils.trainer_utils import validate_generator_output

    from pytest_birdinteract.training.skyrl import EpisodeGenerator

    playing = ContextVar("playing")

    class Engine:
        async def generate(self, request, model):
            ids = policies[playing.get()].in_tokens(tokenizer, *request["prompt_token_ids"])
            return {"response_ids": [ids], "stop_reasons": ["stop"], "response_logprobs": [[-1.0] * len(ids)]}

        async def finish_session(self, session):
            pass

    class Generator(EpisodeGenerator):
        async def agent_loop(self, prompt, env_class, env_extras, *others, **keywords):
            playing.set(env_extras["task_id"])
            return await super().agent_loop(prompt, env_class, env_extras, *others, **keywords)

    with TrainingSet(folder, tasks=policies) as tasks:
        tasks.write_rows("train.jsonl")
    rows = PromptDataset("train.jsonl", tokenizer, max_prompt_length=512, num_workers=1)
    batch, _ = prepare_generator_input(
        rows.collate_fn([rows[number] for number in range(len(rows))]),
        group,
        {"logprobs": 1},
        "gsm8k",
        "train",
        1,
    )
    config = GeneratorConfig(max_input_length=4000)
    assert config.max_turns == 1
    generator = Generator(config, SkyRLGymConfig(), Engine(), tokenizer, options=OPTIONS)
    output = asyncio.run(generator.generate(batch))
    validate_generator_output(group * len(rows), output)
    return output


def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server, tokenizer):
    policy = Policy("right")
    output = roll_out(folder, tokenizer, {"shop_1": policy})
    assert policy.seen == built_in_prompts(folder, model_server, tokenizer)
    [ids], [mask] = output["response_ids"], output["loss_masks"]
    assert learnt_text(tokenizer, ids, mask) == right_replies(tokenizer)
    assert output["rollout_logprobs"] == [[-each for each in mask]]
    assert sum(*output["rewards"]) == 1


def test_an_error_is_played_anew(folder, tokenizer):
    output = roll_out(folder, tokenizer, {"shop_1": Policy("outage", "right")}, group=2)
    assert list(map(sum, output["rewards"])) == [1, 1]


def test_nothing_is_learnt_from_a_group_with_an_error_and_the_batch_goes_on(folder, tokenizer):
    plans = {"shop_1": ("right", "half", "outage"), "shop_2": ("right", "half", "half")}
    output = roll_out(folder, tokenizer, {name: Policy(*own) for name, own in plans.items()}, group=3)
    rewards = list(map(sum, output["rewards"]))
    assert [*sorted(rewards[:3]), *sorted(rewards[3:])] == pytest.approx([0.7, 0.85, 1, 0.7, 0.7, 1])
    assert list(map(any, output["loss_masks"])) == [False] * 3 + [True] * 3
    assert output["rollout_metrics"]["environment/birdi_errors"] == pytest.approx(1 / 6)


def test_a_group_of_errors_is_no_pass(folder, tokenizer):
    from skyrl.train.generators.utils import get_metrics_from_generator_output

    output = roll_out(folder, tokenizer, {"shop_1": Policy("outage"), "shop_2": Policy("right")})
    assert get_metrics_from_generator_output(output, ["shop_1", "shop_2"])["pass_at_n"] == 0.5


def test_a_batch_of_one_failed_group_does_not_stop_the_training(folder, tokenizer):
    """SkyRL's asynchronous trainer asks for each group alone."""
    output = roll_out(folder, tokenizer, {"shop_1": Policy("outage")}, group=2)
    assert output["loss_masks"] == [[0], [0]]
