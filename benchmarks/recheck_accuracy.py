"""Measures `birdi recheck` on right and wrong rewrites of a set's golds.

python benchmarks/recheck_accuracy.py demo demo-pg path/to/a/set --half report
python benchmarks/recheck_accuracy.py path/to/a/set --half both --written rewrites.jsonl

benchmarks/README.md has the method.
"""

import argparse
import json
import os
import random
import time
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import psutil
from rewrites import rewrites, right_changes, wrong_changes

from pytest_birdinteract.core.records import Attempt
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.review.database_pool import open_pool
from pytest_birdinteract.review.judging import judge
from pytest_birdinteract.sets.loading import load_task_set

HALVES = {"tune": (0,), "report": (1,), "both": (0, 1)}
SHARES = {
    "wrong and accepted, found": lambda right, passed: (
        "accepted_but_differs" if passed and not right else None
    ),
    "right and rejected, found": lambda right, passed: (
        "rejected_but_agrees" if right and not passed else None
    ),
    "right and accepted, accused": lambda right, passed: "accepted_but_differs" if right and passed else None,
    "wrong and rejected, excused": lambda right, passed: None if right or passed else "rejected_but_agrees",
}


def cpu_seconds():
    """Of this process and its database server, with the server's processes that have ended."""
    total = time.process_time()
    for process in psutil.Process(os.getpid()).children(recursive=True):
        try:
            total += sum(process.cpu_times()[:4])
        except psutil.Error:
            continue
    return total


def attempts_at(phase, database, pool, rng, most):
    """A few rewrites that run, of each label and official verdict. Accepted ones get twice `most`."""
    for right, changes in ((True, right_changes), (False, wrong_changes)):
        made = list(rewrites(phase.gold, database.dialect, changes))
        rng.shuffle(made)
        room = {True: 2 * most, False: most if right else 1}
        for name, sqls in made[:20]:
            verdict = grade(sqls, phase, database, "official", test_time_limit=pool.test_time_limit)
            if verdict.sql_error is None and room[verdict.passed]:
                room[verdict.passed] -= 1
                yield right, name, Attempt(sqls, verdict)


def written_attempts(lines, place, phase, database, pool):
    for line in (line for line in lines if (line["instance_id"], line["phase"]) == place):
        verdict = grade(line["sql"], phase, database, "official", test_time_limit=pool.test_time_limit)
        if verdict.sql_error is None:
            yield line["right"], line["name"], Attempt(tuple(line["sql"]), verdict)
        else:
            print(f"{place[0]}, {line['name']}: left out, since it does not run: {verdict.sql_error}")


def measure(name, args):
    task_set = load_task_set(name)
    tasks = [
        task for task in task_set.tasks if zlib.crc32(task.instance_id.encode()) % 2 in HALVES[args.half]
    ]
    if args.written:
        lines = list(map(json.loads, args.written.read_text().splitlines()))
        tasks = [task for task in tasks if any(line["instance_id"] == task.instance_id for line in lines)]
    tasks = random.Random(0).sample(tasks, min(len(tasks), args.tasks))
    with open_pool(task_set, tasks, Settings(name)) as pool:
        for task in tasks:
            with pool.state_at(task) as state:
                for number, phase in enumerate(task.phases):
                    earlier = [sql for before in task.phases[:number] for sql in before.gold]
                    if number:
                        state.open_next(task.phases[number - 1].gold)
                    phase, rng = replace(phase, also_right=()), random.Random(task.instance_id)
                    checker = Checker(phase, state.database, pool.access.sql_timeout, earlier)
                    if args.written:
                        place = (task.instance_id, number + 1)
                        attempts = written_attempts(lines, place, phase, state.database, pool)
                    else:
                        attempts = attempts_at(phase, state.database, pool, rng, args.most)
                    for right, change, attempt in attempts:
                        start = cpu_seconds()
                        judged = judge(attempt, checker)
                        yield task, phase, right, change, attempt, judged, cpu_seconds() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--half", choices=HALVES, default="report", help="tasks, split by their ids")
    parser.add_argument("--tasks", type=int, default=1000, help="at most this many of each set")
    parser.add_argument("--most", type=int, default=1, help="rewrites of each kind for each phase")
    parser.add_argument(
        "--written",
        type=Path,
        help="JSON Lines of rewrites: instance_id, phase, name, right, and sql as a list",
    )
    parser.add_argument("--misses", action="store_true", help="print each miss, with its gold")
    parser.add_argument("--each", action="store_true", help="print a line for each rewrite")
    args = parser.parse_args()
    for name in args.sets:
        hits, totals, seconds, unchecked = Counter(), Counter(), [], 0
        for task, phase, right, change, attempt, (finding, agreement), cost in measure(name, args):
            seconds.append(cost)
            unchecked += finding == "not_checked"
            if args.each:
                verdict = "accepted" if attempt.verdict.passed else "rejected"
                print(f"{task.instance_id}, {change}: {verdict}, {agreement.kind}, {cost:.1f} s", flush=True)
            for share, wanted_for in SHARES.items():
                if wanted := wanted_for(right, attempt.verdict.passed):
                    totals[share] += 1
                    hits[share] += finding == wanted
                    if args.misses and (finding == wanted) != share.endswith("found"):
                        print(f"## {task.instance_id}, {share}: {change}, {finding}, {agreement.kind}")
                        print(
                            *phase.gold,
                            "-- rewritten:",
                            *attempt.sql,
                            agreement.example,
                            sep="\n",
                            flush=True,
                        )
        print(f"{name}: {len(seconds)} rewrites, {unchecked} not checked")
        for share in SHARES:
            print(f"  {share}: {hits[share]} of {totals[share]}")
        print(f"  CPU seconds: mean {sum(seconds) / len(seconds):.2f}, most {max(seconds):.2f}", flush=True)


if __name__ == "__main__":
    main()
