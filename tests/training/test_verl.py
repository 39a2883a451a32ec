"""The adapter under verl's own agent loop worker, config and dataset, with a scripted server."""

import asyncio
import runpy
import sys
from pathlib import Path
from unittest.mock import AsyncMock, Mock

import pytest

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet
from tests.support.environment import PROJECT
from tests.support.trainers import MODEL, OPTIONS, Policy, built_in_prompts, learnt_text, right_replies

verl = pytest.importorskip("verl")


def set_up(folder, tokenizer, policy, *overrides):
    """The config, the server and a batch of one row."""
    import hydra
    from omegaconf import OmegaConf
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
    return config, Server(), collate_fn([rows[0]])


def roll_out(*arguments):
    from verl.experimental.agent_loop.agent_loop import AgentLoopWorker

    config, server, batch = set_up(*arguments)

    async def generate():
        worker = AgentLoopWorker(config, server)
        return await worker.generate_sequences(verl.DataProto.from_single_dict(batch))

    return asyncio.run(generate())


@pytest.fixture
def advantages(folder, tokenizer, monkeypatch):
    """GRPO's advantages in a group that the default trainer's worker plays. Only its queue is a stand-in."""
    import torch
    from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage
    from verl.utils.tensordict_utils import get_tensordict

    queue = Mock(async_kv_put=AsyncMock(), async_kv_batch_put=AsyncMock())
    monkeypatch.setitem(sys.modules, "transfer_queue", queue)
    # Its package imports the whole trainer.
    module = runpy.run_path(str(Path(verl.__file__).parent / "trainer/ppo/v1/agent_loop_tq.py"))

    def play(*plans):
        size = f"actor_rollout_ref.rollout.n={len(plans)}"
        config, server, batch = set_up(folder, tokenizer, Policy(*plans), size)

        async def generate():
            worker = module["AgentLoopWorkerTQ"].__ray_actor_class__(config, server)
            await worker.generate_sequences(get_tensordict({**batch, "uid": ["g"], "global_steps": [1]}))
            await asyncio.gather(*worker.background_tasks)

        asyncio.run(generate())
        stored = [call.kwargs["fields"] for call in queue.async_kv_batch_put.call_args_list]
        rewards = torch.tensor([fields["rm_scores"][0].sum() for fields in stored]).reshape(-1, 1)
        found, _ = compute_grpo_outcome_advantage(rewards, torch.ones_like(rewards), ["g"] * len(stored))
        return sorted(found.flatten().tolist())

    return play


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


@pytest.mark.parametrize(
    ("plans", "expected"),
    [
        (["right", "half"], [-0.707, 0.707]),
        (["right", "half", "outage"], [-0.707, 0.707]),
        (["half", "outage"], []),
        (["outage", "outage"], []),
        (["half"], [0.7]),
    ],
)
def test_an_error_moves_no_advantage(advantages, plans, expected):
    assert advantages(*plans) == pytest.approx(expected, abs=0.001)


def test_a_rollout_that_runs_out_of_room_keeps_what_it_earned(folder, tokenizer):
    output = roll_out(folder, tokenizer, Policy("half"), "data.max_response_length=200")
    assert output.batch["responses"].shape == (1, 200)
    assert output.batch["rm_scores"].sum() == pytest.approx(0.7)


def test_a_prompt_is_never_cut(folder, tokenizer):
    with pytest.raises(BirdiError, match=r"Raise data\.max_prompt_length"):
        roll_out(folder, tokenizer, Policy("right"), "data.max_prompt_length=100")
