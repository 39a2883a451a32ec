"""How often the gate on lost tasks fails an unchanged flaky agent, and how often it catches a real loss.

An agent is a chance of passing for each task. A flaky task's is drawn between 0.2 and 0.9. Of the others,
three in four always pass and the rest never do. Each comparison draws a new agent and plays it twice.
"""

import argparse
import random
from collections.abc import Callable

from pytest_birdinteract.reports.comparison.luck import beyond_luck

Agent = list[float]
Change = Callable[[Agent, random.Random], Agent]
LOSS = 0.1


def unchanged(agent: Agent, _: random.Random) -> Agent:
    return agent


def some_tasks_break(agent: Agent, rng: random.Random) -> Agent:
    """Tasks that are picked at random stop passing, until ten points are gone."""
    changed, left = list(agent), LOSS * len(agent)
    for task in rng.sample(range(len(agent)), len(agent)):
        taken = min(agent[task], left)
        changed[task], left = agent[task] - taken, left - taken
    return changed


def all_tasks_weaken(agent: Agent, _: random.Random) -> Agent:
    """Every task loses the same share of its passes, ten points in all."""
    return [chance * (1 - LOSS * len(agent) / sum(agent)) for chance in agent]


def failure_rate(change: Change, flaky: float, comparisons: int, tasks: int = 50, repeats: int = 3) -> float:
    """`flaky` is the share of the tasks that are flaky."""
    rng = random.Random(0)

    def play(agent: Agent) -> list[list[int]]:
        return [[int(rng.random() < chance) for _ in range(repeats)] for chance in agent]

    failures = 0
    for _ in range(comparisons):
        agent = [
            rng.uniform(0.2, 0.9) if task < round(flaky * tasks) else float(rng.random() < 0.75)
            for task in range(tasks)
        ]
        failures += beyond_luck([list(zip(play(agent), play(change(agent, rng)), strict=True))])[0]
    return failures / comparisons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=2000)
    parser.add_argument("--tasks", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--flaky", type=float, nargs="+", default=[0.1, 0.2, 0.3, 0.5, 1])
    args = parser.parse_args()
    print("| flaky tasks | unchanged | some tasks break | all tasks weaken |\n|---|---|---|---|")
    for flaky in args.flaky:
        rates = (
            failure_rate(change, flaky, args.comparisons, args.tasks, args.repeats)
            for change in (unchanged, some_tasks_break, all_tasks_weaken)
        )
        print(f"| {flaky:.0%} |", *(f"{rate:.1%} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
