"""The adapter under verl's own agent loop worker, config and dataset, with a scripted server."""

import asyncio
from pathlib import Path

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from tests.support.environment import PROJECT
from tests.support.trainers import MODEL, OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

verl = pytest.importorskip("verl")


def roll_out(folder, tokenizer, policy, *overrides):
    import hydra
    from omegaconf import OmegaConf
    from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
    from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
    from verl.workers.rollout.replica import TokenOutput

    class Server:
        async def generate(self, request_id, *, prompt_ids, sampling_params):
            ids = policy.in_tokens(tokenizer, prompt_ids)[: sampling_params["max_tokens"]]
            versions = dict.fromkeys(("min_global_steps", "max_global_steps"), len(policy.seen))
            return TokenOutput(token_ids=ids, log_probs=[-1.0] * len(ids), extra_fields=versions)

    with TrainingSet(folder, tasks=["shop_1"]) as tasks:
        tasks.write_rows("train.jsonl")
    loops = OmegaConf.load(PROJECT / "examples/training/verl_loop.yaml")
    loops[0].options.update(OPTIONS)
    OmegaConf.save(loops, "loops.yaml")
    settings = [
        f"actor_rollout_ref.model.path={MODEL}",
        "actor_rollout_ref.rollout.name=vllm",
        f"actor_rollout_ref.rollout.agent.agent_loop_config_path={Path('loops.yaml').absolute()}",
        "data.max_prompt_length=2000",
        "data.filter_overlong_prompts=false",
    ]
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = hydra.compose("ppo_trainer", [*settings, *overrides])
    rows = RLHFDataset(["train.jsonl"], tokenizer, config.data)

    async def generate():
        worker = AgentLoopWorker(config, Server())
        return await worker.generate_sequences(verl.DataProto.from_single_dict(collate_fn([rows[0]])))

    return asyncio.run(generate())


def test_the_policy_sees_what_the_built_in_agent_sees(folder, model_server, tokenizer):
    policy = Policy("right")
    output = roll_out(folder, tokenizer, policy)
    assert policy.seen == built_in_prompts(folder, model_server, tokenizer)
    [ids], [mask] = output.batch["responses"], output.batch["response_mask"]
    assert learnt_text(tokenizer, ids, mask) == right_replies(tokenizer)
    assert output.batch["rollout_log_probs"][0].tolist() == (-mask).tolist()
    assert output.batch["rm_scores"].sum() == 1
    assert [output.non_tensor_batch[f"{end}_global_steps"][0] for end in ("min", "max")] == [1, 4]


def test_an_error_is_played_anew(folder, tokenizer):
    output = roll_out(folder, tokenizer, Policy("outage", "right"))
    [ids], [mask] = output.batch["responses"], output.batch["response_mask"]
    assert learnt_text(tokenizer, ids, mask) == right_replies(tokenizer)
    assert output.batch["rm_scores"].sum() == 1


def test_an_error_that_lasts_gives_no_rollout(folder, tokenizer):
    with pytest.raises(BirdiError, match=r"shop_1 is an ERROR, and has no reward: .*user is down"):
        roll_out(folder, tokenizer, Policy("outage"))


def test_a_rollout_that_runs_out_of_room_keeps_what_it_earned(folder, tokenizer):
    output = roll_out(folder, tokenizer, Policy("half"), "data.max_response_length=200")
    assert output.batch["responses"].shape == (1, 200)
    assert output.batch["rm_scores"].sum() == pytest.approx(0.7)


def test_a_prompt_is_never_cut(folder, tokenizer):
    with pytest.raises(BirdiError, match=r"Raise data\.max_prompt_length"):
        roll_out(folder, tokenizer, Policy("right"), "data.max_prompt_length=100")
