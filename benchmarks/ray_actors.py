"""Measures rollouts a second on Ray, with one actor and with two. It needs `pip install ray`.

    python -m benchmarks.ray_actors SET [--seconds N] [--rounds N]

A rollout runs its first gold three times, and then submits the gold of each phase. Only tasks with a Query in
every phase are played, and each rollout must earn the whole reward.
"""

import argparse
import time
from functools import partial
from itertools import cycle, islice

from benchmarks.timing import in_turns
from examples.training.ray_rollouts import local_ray, play_on, players
from pytest_birdinteract.sets.loading import load_task_set
from pytest_birdinteract.training import TrainingSet

_QUERIES = 3
_WARM_UP = 40


def _policy(golds: dict[str, list[str]], episode) -> str:
    replies = sum(message["role"] == "assistant" for message in episode.messages)
    tool = "execute_sql" if replies < _QUERIES else "submit_sql"
    return f"<tool>{tool}</tool><sql>{golds[episode.instance_id][episode.phase - 1]}</sql>"


def _rate(actors: list, golds: dict[str, list[str]], count: int) -> float:
    started = time.perf_counter()
    rewards = play_on(actors, list(islice(cycle(golds), count)), partial(_policy, golds))
    if set(rewards) != {1}:
        raise SystemExit(f"The gold did not always earn 1: {set(rewards)}")
    return count / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--seconds", type=float, default=3, help="of one actor's turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    TrainingSet(options.set).close()
    queries = (
        task for task in load_task_set(options.set).tasks if all(p.expects == "rows" for p in task.phases)
    )
    golds = {task.instance_id: [phase.gold[0] for phase in task.phases] for task in islice(queries, _WARM_UP)}
    with local_ray(cores=2), players(options.set, 2) as actors:
        warm = max(_rate([actor], golds, _WARM_UP) for actor in actors)
        count = 20 * max(1, round(warm * options.seconds / 20))
        one, two = in_turns(options.rounds, *(partial(_rate, actors[:n], golds, count) for n in (1, 2)))
    print(f"one actor {one:.0f} rollouts/s, two {two:.0f}: {two / one:.2f} x (goal: at least 1.7)")


if __name__ == "__main__":
    main()
