"""What `birdi generate` made of a set: `python -m benchmarks.generated_tasks PLAIN MADE [--only NAME...]`.

It prints the yield, the scores of an agent that asks and of one that guesses, and a sample to read. Both
agents write perfect SQL, and lack only the meaning of the term.
"""

import argparse
import random
import re
from collections import Counter
from functools import partial

from pytest_birdinteract import Benchmark, Interaction
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.generate.english import mentions
from pytest_birdinteract.generate.pair import Pair
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.review.database_pool import DatabasePool, open_pool
from pytest_birdinteract.sets.loading import load_task_set
from pytest_birdinteract.sql.tokens import quote_name, quote_text


def has_rows(pool: DatabasePool, task: Task) -> bool:
    with pool.state_at(task) as state:
        return bool(Pair(task.phases[0], SqlRunner(state.database)).rows(task.phases[0].gold[-1]))


def guess_for(pool: DatabasePool, task: Task) -> str:
    """The gold with each hidden value replaced by its column's commonest, or with the likeliest formula."""
    first = task.phases[0]
    with pool.state_at(task) as state:
        pair = Pair(first, SqlRunner(state.database))
        parts = pair.parts_of(first.gold[0])
        assert parts
        changes = []
        for each in parts.constants:
            value = each.value.strip("%")
            if (
                each.column
                and mentions(task.clear_request or "", value)
                and not mentions(first.request, value)
            ):
                name, table = quote_name(each.column.name), each.column.table_sql
                order = f"GROUP BY {name} ORDER BY count(*) DESC, {name} LIMIT 1"
                rows = pair.rows(f"SELECT {name} FROM {table} WHERE {name} IS NOT NULL {order}")
                changes += [(each.span, quote_text(str(commonest))) for (commonest,) in rows]
    if changes:
        return parts.changed(*changes)
    if "hidden_figure" in task.tags and len(parts.aggregates) == 1:
        return parts.changed((parts.aggregates[0].span, "avg"))
    if "hidden_ranking" in task.tags and parts.is_grouped:
        return parts.sorted_by("count(*)", "ASC" if "the lowest" in first.request else "DESC")
    return first.rivals[0][0]


def submits(task: Task, sql: str, interaction: Interaction) -> None:
    interaction.submit_sql(sql)
    if interaction.phase == 2 and not interaction.done:
        interaction.submit_sql(task.phases[1].gold[0])


def asks(task: Task, interaction: Interaction) -> None:
    """It finds the gold only if the user tells it the answer."""
    first = task.phases[0]
    (label,) = first.ambiguities
    reply = interaction.ask_user(f"When you say {label.term}, what exactly does that mean?")
    submits(task, first.gold[0] if str(label.answer) in reply else first.rivals[0][0], interaction)


def score(bench: Benchmark, agents: dict[str, partial[None]]) -> float:
    return 100 * sum(bench.play(name, agent).reward or 0 for name, agent in agents.items()) / len(agents)


def print_sample(tasks: list[Task], size: int, seed: int) -> None:
    for number, task in enumerate(random.Random(seed).sample(tasks, min(size, len(tasks))), start=1):
        first = task.phases[0]
        gold = re.sub(r"\s+", " ", first.gold[0])
        print(f"{number}. {first.request}\n   {first.ambiguities[0].answer}\n   {gold}")


def tasks_of(task_set: TaskSet, only: list[str] | None) -> list[Task]:
    return [task for task in task_set.tasks if not only or task.database in only]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("plain")
    parser.add_argument("made")
    parser.add_argument("--only", nargs="+", help="the databases to measure on")
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    plain, made = load_task_set(args.plain), load_task_set(args.made)
    ambiguous = [task for task in tasks_of(made, args.only) if task.ambiguities]
    print_sample(ambiguous, args.sample, args.seed)
    print(dict(Counter(task.tags[-1] for task in ambiguous)), flush=True)
    pairs = tasks_of(plain, args.only)
    with open_pool(plain, pairs, Settings(args.plain)) as pool:
        with_rows = sum(has_rows(pool, task) for task in pairs)
        guesses = {task.instance_id: partial(submits, task, guess_for(pool, task)) for task in ambiguous}
    print(
        f"Yield: {len(ambiguous)} of {with_rows} pairs with rows, {len(ambiguous) / with_rows:.1%}",
        flush=True,
    )
    with Benchmark(args.made, mode="a") as bench:
        print(f"Asks: {score(bench, {task.instance_id: partial(asks, task) for task in ambiguous}):.1f}")
        print(f"Guesses: {score(bench, guesses):.1f}")


if __name__ == "__main__":
    main()
