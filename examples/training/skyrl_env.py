"""The benchmark as a SkyRL environment. It needs `pip install skyrl-gym`.

    python examples/training/skyrl_env.py

plays one rollout with a fixed policy. In a trainer, call `register` once in each process, and give each row
of the dataset `env_class="birdi"` and a `task_id`.
"""

import skyrl_gym
from skyrl_gym.envs.base_text_env import BaseTextEnv, BaseTextEnvStepOutput

from pytest_birdinteract import Benchmark


def open_benchmark(task_set="demo", **options):
    """SkyRL's policies act in text. Official grading pays for some wrong SQL, which a policy would find."""
    return Benchmark(task_set, mode="a", agent="text", grading="strict", **options)


class BirdiEnv(BaseTextEnv):
    """One rollout. `bench` is shared by all rollouts of the process."""

    bench = None

    def __init__(self, env_config=None, extras=None):
        super().__init__()
        self.episode = self.bench.episode(extras["task_id"])
        self.max_turns = extras.get("max_turns", 60)

    def init(self, prompt):
        """The dataset's prompt is only a placeholder, since the episode writes the real one."""
        return self.episode.messages, {}

    def step(self, action):
        self.turns += 1
        before = self.episode.reward
        observations = self.episode.step(action)
        reward = round(self.episode.reward - before, 6)
        done = self.episode.done or self.turns >= self.max_turns
        if done and (record := self.episode.close()).status == "error":
            # A fault that is not the policy's must not be learnt as a reward of 0.
            raise RuntimeError(record.error)
        return BaseTextEnvStepOutput(
            observations=[] if done else observations, reward=reward, done=done, metadata={}
        )

    def get_metrics(self):
        return {"reward": self.episode.reward, "budget_left": self.episode.budget_left}

    def close(self):
        self.episode.close()


def register(bench):
    BirdiEnv.bench = bench
    if "birdi" not in skyrl_gym.registry:
        skyrl_gym.register(id="birdi", entry_point=BirdiEnv)


ACTIONS = (
    "<tool>ask_user</tool><question>What do you mean by shrink?</question>",
    """<tool>submit_sql</tool><sql>SELECT name, ROUND(100 - 100 * SUM(roasted_kg) / SUM(green_kg), 2)
    FROM roasts JOIN green_lots USING (lot_id) JOIN coffees USING (coffee_id)
    GROUP BY name ORDER BY 2 DESC</sql>""",
)

if __name__ == "__main__":
    with open_benchmark() as bench:
        register(bench)
        env = skyrl_gym.make("birdi", env_config={}, extras={"task_id": "roastery_2"})
        prompt, _ = env.init([])
        print(prompt[-1]["content"])
        for action in ACTIONS:
            output = env.step(action)
            print(f"Step reward: {output['reward']}")
        env.close()
