"""The adapter under TRL's own training loop, with a tiny model whose replies are scripted."""

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from tests.support.trainers import OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

trl = pytest.importorskip("trl")
torch = pytest.importorskip("torch")


def tiny_model(tokenizer):
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **sizes))


def train(folder, tokenizer, policy, *, group=2, model=None, **keywords):
    """One step. Returns the batch that the loss was taken on, and the step's figures."""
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

    model = model or tiny_model(tokenizer)
    config = trl.GRPOConfig(
        output_dir="out",
        max_steps=1,
        learning_rate=0.01,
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


def log_likelihoods(model, batch):
    """Of the tokens that the policy wrote in each rollout."""
    ids, mask = batch["completion_ids"], batch["tool_mask"] * batch["completion_mask"]
    logits = model(torch.cat([batch["prompt_ids"], ids], dim=1), logits_to_keep=ids.shape[1] + 1).logits[
        :, :-1
    ]
    return (logits.log_softmax(dim=2).gather(2, ids[..., None])[..., 0] * mask).sum(dim=1).detach()


def test_a_step_makes_the_better_rollout_likelier_beside_the_worse_one(folder, tokenizer):
    model = tiny_model(tokenizer)
    batch, _ = train(folder, tokenizer, Policy("right", "wrong"), model=model)
    gains = log_likelihoods(model, batch) - log_likelihoods(tiny_model(tokenizer), batch)
    assert gains[batch["advantages"].argmax()] > 1 + gains[batch["advantages"].argmin()]


@pytest.mark.parametrize("plans", [("outage", "outage"), ("half", "outage")])
def test_a_group_with_fewer_than_two_rewards_moves_no_weight(folder, tokenizer, plans):
    model = tiny_model(tokenizer)
    train(folder, tokenizer, Policy(*plans), model=model)
    assert all(map(torch.equal, model.parameters(), tiny_model(tokenizer).parameters()))


def test_replies_that_are_really_sampled_are_played_until_the_episode_ends(folder, tokenizer):
    batch, figures = train(folder, tokenizer, None, max_length=1200)
    assert tokenizer.decode(batch["completion_ids"][0]).count("<|im_end|>\n<|im_start|>user") > 1
    assert batch["prompt_ids"].shape[1] + batch["completion_ids"].shape[1] <= 1200
    assert (figures["reward"], figures["birdi/errors"]) == (0, 0)


def test_a_prompt_that_does_not_fit_stops_the_training(folder, tokenizer):
    with pytest.raises(BirdiError, match="Raise max_length"):
        train(folder, tokenizer, Policy("right"), max_length=200)
