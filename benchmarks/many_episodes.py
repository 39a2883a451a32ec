"""Measures 1,000 episodes at once on each engine, and the cost of a late question and a late episode.

    python benchmarks/many_episodes.py [--episodes N]

Each episode asks a user who takes 2 s, and then submits the gold. Threads and memory are this process's.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import threading
import time
from statistics import median

import psutil

from pytest_birdinteract import Benchmark
from pytest_birdinteract.episode.interaction import episode_of

USER_SECONDS = 2


async def at_once(task_set: str, episodes: int) -> str:
    waiting = most_waiting = threads = 0

    async def user(_question):
        nonlocal waiting, most_waiting
        waiting += 1
        most_waiting = max(most_waiting, waiting)
        await asyncio.sleep(USER_SECONDS)
        waiting -= 1
        return "The usual one."

    async def agent(task):
        await task.acall("ask_user", {"question": "Which one do you mean?"})
        await task.acall("submit_sql", {"sql": episode_of(task).task.phases[0].gold})

    with Benchmark(task_set, user=user) as bench:
        ids = [task.instance_id for task in bench.tasks if task.category == "Query"]
        process, started, memory = psutil.Process(), time.perf_counter(), 0
        playing = asyncio.gather(*(bench.aplay(ids[n % len(ids)], agent) for n in range(episodes)))
        while not playing.done():
            threads, memory = max(threads, threading.active_count()), max(memory, process.memory_info().rss)
            await asyncio.wait([playing], timeout=0.02)
        seconds = time.perf_counter() - started
    passed = sum(record.reward > 0 for record in playing.result())
    return (
        f"{task_set}: {most_waiting} of {episodes} waited together, {passed} passed, in {seconds:.1f} s, "
        f"with at most {threads} threads and {memory / 1e6:.0f} MB"
    )


def late_question() -> str:
    """The median of the 20 questions up to the 300th, against that of the 20 up to the 100th."""
    ratios = []
    with Benchmark("demo", patience=400) as bench:
        for _ in range(5):
            with bench.episode("roastery_2") as episode:
                seconds = []
                for number in range(300):
                    started = time.process_time()
                    episode.ask_user(
                        f"What do you mean by shrink, in case {number} of the lot_{number} roasts?"
                    )
                    seconds.append(time.process_time() - started)
            ratios.append(median(seconds[280:]) / median(seconds[80:100]))
    return f"ask_user after 300 questions, against 100: {median(ratios):.2f} times"


def late_episode(episodes: int = 10_000) -> str:
    """The median of the last 200 episodes of a kept run, against that of the first 200."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder, Benchmark("demo", run_dir=f"{folder}/run") as bench:
        for _ in range(episodes):
            started = time.perf_counter()
            with bench.episode("roastery_2") as episode:
                episode.submit_sql("SELECT 1")
            seconds.append(time.perf_counter() - started)
    first, last = median(seconds[:200]), median(seconds[-200:])
    return (
        f"episode {episodes:,} against the first, with run_dir: {last / first:.2f} times {first * 1e3:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--set", help="measure only this set, in this process")
    args = parser.parse_args()
    if args.set:
        print(asyncio.run(at_once(args.set, args.episodes)))
        return
    for name in ("demo", "demo-pg"):
        subprocess.run([sys.executable, __file__, f"--set={name}", f"--episodes={args.episodes}"], check=True)
    print(late_question())
    print(late_episode())


if __name__ == "__main__":
    main()
