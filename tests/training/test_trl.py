"""The adapter under TRL's own training loop, with a tiny model whose replies are scripted."""

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

trl = pytest.importorskip("trl")


def train(folder, tokenizer, policy, *, group=2, **keywords):
    """One step. Returns the batch that the loss was taken on, and the step's figures."""
    from transformers import LlamaConfig, LlamaForCausalLM

    from pytest_birdinteract.training.trl import EpisodeTrainer

    batches = []

    class Scripted(EpisodeTrainer):
        def _generate_single_turn(self, prompts, *others):
            if policy is None:
                return super()._generate_single_turn(prompts, *others)
            return [policy.in_tokens(tokenizer, ids) for ids in prompts], None, None

        def _generate_and_score_completions(self, inputs):
            batches.append(super()._generate_and_score_completions(inputs))
            return batches[-1]

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))
    config = trl.GRPOConfig(
        output_dir="out",
        max_steps=1,
        num_generations=group,
        per_device_train_batch_size=group,
        max_completion_length=64 if policy else 4,
        use_cpu=True,
        bf16=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    with TrainingSet(folder, tasks=["shop_1"], **OPTIONS) as tasks:
        trainer = Scripted(model, tasks, args=config, processing_class=tokenizer, **keywords)
        trainer.train()
    return batches[0], trainer.state.log_history[0]


def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server, tokenizer):
    policy = Policy("right")
    batch, figures = train(folder, tokenizer, policy)
    assert policy.seen[::2] == policy.seen[1::2] == built_in_prompts(folder, model_server, tokenizer)
    mask = batch["tool_mask"][0] * batch["completion_mask"][0]
    assert learnt_text(tokenizer, batch["completion_ids"][0], mask) == right_replies(tokenizer)
    assert figures["reward"] == 1


@pytest.mark.parametrize("others", [[], [lambda completions, **_: [0.0] * len(completions)]])
def test_an_error_is_neither_learnt_nor_in_the_baseline(folder, tokenizer, others):
    batch, figures = train(folder, tokenizer, Policy("right", "half", "outage"), group=3, reward_funcs=others)
    learnt = (batch["tool_mask"] * batch["completion_mask"]).sum(dim=1).bool().tolist()
    advantages, learnt = zip(*sorted(zip(batch["advantages"].tolist(), learnt, strict=True)), strict=True)
    assert advantages == pytest.approx((-0.707, 0, 0.707), abs=0.001)
    assert learnt == (True, False, True)
    assert (figures["reward"], figures["birdi/errors"]) == pytest.approx((0.85, 1 / 3))
    assert figures["grad_norm"] > 0


def test_replies_that_are_really_sampled_are_played_until_the_episode_ends(folder, tokenizer):
    batch, figures = train(folder, tokenizer, None, max_length=1200)
    assert tokenizer.decode(batch["completion_ids"][0]).count("<|im_end|>\n<|im_start|>user") > 1
    assert batch["prompt_ids"].shape[1] + batch["completion_ids"].shape[1] <= 1200
    assert (figures["reward"], figures["birdi/errors"]) == (0, 0)


def test_a_prompt_that_does_not_fit_stops_the_training(folder, tokenizer):
    with pytest.raises(BirdiError, match="Raise max_length"):
        train(folder, tokenizer, Policy("right"), max_length=200)
