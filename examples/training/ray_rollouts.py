"""Rollouts in many processes, on Ray. It needs `pip install ray`.

    python examples/training/ray_rollouts.py vague/train

Each actor holds a `TrainingSet`, which is a `Benchmark`. They all read the same SQLite files, or start from
the same cache of PostgreSQL databases.
"""

import os
import secrets
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Ray reads both on import. Despite its name, the second keeps Ray on loopback on Linux too.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
# Ray would keep its token in the home folder, and its actors have another one.
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))

import ray

from pytest_birdinteract import BirdiError
from pytest_birdinteract.training import TrainingSet


@contextmanager
def local_ray(cores):
    """A Ray that reaches nothing outside this machine.

    Even with its usage statistics off, Ray asks three clouds' metadata addresses where it runs, unless it
    finds a cluster config in the home folder. So its own processes get a home with an empty one.
    """
    home = str(Path.home())
    with tempfile.TemporaryDirectory() as rays_home:
        Path(rays_home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = rays_home
        try:
            ray.init(address="local", num_cpus=cores, include_dashboard=False, object_store_memory=10**8)
        finally:
            os.environ["HOME"] = home
        try:
            yield
        finally:
            ray.shutdown()


@ray.remote(num_cpus=1)
class Player:
    def __init__(self, task_set, home):
        # The cache of databases is in the real home folder.
        os.environ["HOME"] = home
        self.tasks = TrainingSet(task_set, mode="a")

    def play(self, task_ids, policy):
        """The reward of each rollout, or None for an ERROR."""
        return [self._reward(task_id, policy) for task_id in task_ids]

    def close(self):
        self.tasks.close()

    def _reward(self, task_id, policy):
        try:
            with self.tasks.episode(task_id) as episode:
                while not episode.done:
                    episode.step(policy(episode))
        except BirdiError as error:
            print(f"{task_id}: {error}", file=sys.stderr)
            return None
        return None if episode.record.status == "error" else episode.reward


@contextmanager
def players(task_set, count):
    """Ray kills its actors at the end, so they are closed first."""
    actors = [Player.remote(task_set, str(Path.home())) for _ in range(count)]
    try:
        yield actors
    finally:
        ray.get([actor.close.remote() for actor in actors])


def play_on(actors, task_ids, policy, chunk=10):
    """An actor takes the next chunk of tasks when it is free. The rewards come in the tasks' order."""
    chunks = [task_ids[start : start + chunk] for start in range(0, len(task_ids), chunk)]
    played = ray.util.ActorPool(actors).map(lambda actor, ids: actor.play.remote(ids, policy), chunks)
    return [reward for rewards in played for reward in rewards]


def guess(episode):
    """Your model's reply to `episode.messages` goes here."""
    return "<tool>submit_sql</tool><sql>SELECT 1</sql>"


if __name__ == "__main__":
    # Opening the set once prepares its databases, so that the actors do not each do it.
    with TrainingSet(sys.argv[1]) as tasks:
        task_ids = tasks.task_ids
    with local_ray(cores=2), players(sys.argv[1], 2) as actors:
        print(dict(zip(task_ids, play_on(actors, task_ids, guess), strict=True)))
