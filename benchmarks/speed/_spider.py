"""The same rollouts on Spider, in this package and in skyrl-gym's own SQL environment.

A rollout looks at a table's first rows, counts them, tries its answer, and submits it. The answer wraps the
gold in a subquery, so that both must be run. The policy reads the conversation each turn.
"""

import asyncio
import json
import random
import re
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import Any

from pytest_birdinteract import Benchmark

QUESTIONS = 250
AT_ONCE = 1000


@dataclass(frozen=True)
class Rollout:
    """One of Spider's questions, and the SQL that the policy writes for it."""

    id: str
    database: str
    question: str
    gold: str
    is_right: bool = True

    @property
    def answer(self) -> str:
        return f"SELECT {'*' if self.is_right else '*, 1'} FROM ({self.gold})"

    @property
    def queries(self) -> list[str]:
        table = re.findall(r"(?i)\bFROM\s+([^\s(),]+)", self.gold)[0]
        return [f"SELECT * FROM {table} LIMIT 5", f"SELECT COUNT(*) FROM {table}", self.answer]

    @property
    def replies(self) -> list[str]:
        return [f"<tool>{tool}</tool><sql>{sql}</sql>" for tool, sql in self._calls]

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return [
            {"id": f"call{n}", "function": {"name": tool, "arguments": json.dumps({"sql": sql})}}
            for n, (tool, sql) in enumerate(self._calls)
        ]

    @property
    def _calls(self) -> list[tuple[str, str]]:
        return [*(("execute_sql", sql) for sql in self.queries), ("submit_sql", self.answer)]


def draw(questions: Path) -> list[Rollout]:
    drawn = random.Random(0).sample(json.loads(questions.read_bytes()), QUESTIONS)
    return [
        Rollout(f"q{number}", each["db_id"], each["question"], each["query"].rstrip("; "))
        for number, each in enumerate(drawn)
    ]


def write_set(rollouts: Sequence[Rollout], databases: Path, folder: Path) -> None:
    by_database = sorted(rollouts, key=lambda each: each.database)
    for name, own in groupby(by_database, lambda each: each.database):
        database = {"name": name, "dialect": "sqlite", "file": f"{name}.sqlite"}
        tasks = [{"id": each.id, "request": each.question, "gold": each.gold} for each in own]
        (home := folder / "set" / name).mkdir(parents=True)
        (home / f"{name}.sqlite").write_bytes((databases / name / f"{name}.sqlite").read_bytes())
        (home / "tasks.yaml").write_text(json.dumps({"database": database, "tasks": tasks}), encoding="utf-8")


def open_ours(folder: Path, **options: Any) -> Benchmark:
    with warnings.catch_warnings(action="ignore"):  # Some of SpiderMan's tables are empty.
        return Benchmark(folder / "set", mode="a", user="offline", grading="strict", **options)


def through_step(bench: Benchmark, rollouts: Sequence[Rollout]) -> list[float]:
    def play(rollout: Rollout) -> float:
        with bench.episode(rollout.id) as episode:
            for reply in rollout.replies:
                assert episode.messages
                episode.step(reply)
        return episode.reward

    return [play(rollout) for rollout in rollouts]


def through_tool_calls(bench: Benchmark, rollouts: Sequence[Rollout]) -> list[float]:
    def play(rollout: Rollout) -> float:
        with bench.episode(rollout.id) as episode:
            for call in rollout.tool_calls:
                assert episode.messages and episode.step_tools
                episode.step({"role": "assistant", "content": None, "tool_calls": [call]})
        return episode.reward

    return [play(rollout) for rollout in rollouts]


def through_astep(bench: Benchmark, rollouts: Sequence[Rollout]) -> list[float]:
    async def play(rollout: Rollout) -> float:
        async with bench.aepisode(rollout.id) as episode:
            for reply in rollout.replies:
                assert episode.messages
                await episode.astep(reply)
        return episode.reward

    async def play_all() -> list[float]:
        return await asyncio.gather(*map(play, islice(cycle(rollouts), AT_ONCE)))

    return asyncio.run(play_all())


def open_peer(folder: Path) -> Callable[[Sequence[Rollout]], list[float]]:
    """It plays one rollout after another, on the files that `write_set` wrote."""
    from skyrl_gym.envs.sql.env import SQLEnv, Text2SQLEnvConfig

    (folder / "spider").mkdir()
    (folder / "spider" / "database").symlink_to(folder / "set")

    def play(rollout: Rollout) -> float:
        extras = {"db_id": rollout.database, "data": "spider", "reward_spec": {"ground_truth": rollout.gold}}
        environment = SQLEnv(Text2SQLEnvConfig(str(folder)), extras)
        for sql in rollout.queries:
            environment.step(f"<think>Look.</think><sql>{sql}</sql>")
        return environment.step(f"<think>Done.</think><solution>{rollout.answer}</solution>")["reward"]

    return lambda rollouts: [play(rollout) for rollout in rollouts]


def cpu_ms(play: Callable[[Sequence[Rollout]], list[float]], rollouts: Sequence[Rollout]) -> float:
    """The CPU time of a rollout, in all of this process's threads."""
    started = time.process_time()
    rewards = play(rollouts)
    seconds = time.process_time() - started
    if rollouts[0].is_right and (lost := sum(reward != 1 for reward in rewards)):
        raise SystemExit(f"{lost} of {len(rewards)} rollouts did not earn the whole reward.")
    return 1000 * seconds / len(rewards)
