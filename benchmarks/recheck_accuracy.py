"""Measures `birdi recheck` on right and wrong rewrites of a set's golds, or on real predictions.

python benchmarks/recheck_accuracy.py demo demo-pg path/to/a/set --half report
python benchmarks/recheck_accuracy.py path/to/a/set --half both --written predictions.jsonl --out found.jsonl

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
from pytest_birdinteract.grading.recheck import prepared
from pytest_birdinteract.grading.recheck.checking import Checker
from pytest_birdinteract.review.database_pool import open_pool
from pytest_birdinteract.review.judging import judge
from pytest_birdinteract.sets.loading import load_task_set

HALVES = {"tune": (0,), "report": (1,), "both": (0, 1)}
SERVERS = []
LABELS = {True: "right", False: "wrong", None: "unlabelled"}


def cpu_seconds():
    """Of this process and its database server, with the server's processes that have ended."""
    total = time.process_time()
    for process in SERVERS:
        for each in (process, *process.children()):
            try:
                total += sum(each.cpu_times()[:4])
            except psutil.Error:
                continue
    return total


def grading_of(phase):
    """Official grading passes no answer to a Management phase that has no tests."""
    return "strict" if phase.expects == "state" else "official"


def attempts_at(phase, database, pool, rng, args):
    """A few rewrites that run, of each label and verdict. Wrong ones that pass get twice `--most`."""
    for right, changes in ((True, right_changes), (False, wrong_changes)):
        made = list(rewrites(phase.gold, database.dialect, changes))
        rng.shuffle(made)
        room = {True: 1 if right else 2 * args.most, False: 1 if right else args.most}
        for name, sqls in made[: 3 if right else 20]:
            if not any(room.values()):
                break
            verdict = grade(sqls, phase, database, grading_of(phase), test_time_limit=pool.test_time_limit)
            if verdict.sql_error is None and room[verdict.passed]:
                room[verdict.passed] -= 1
                yield right, name, Attempt(sqls, verdict)


def written_attempts(lines, phase, database, pool):
    """Those that do not run are left out."""
    for line in lines:
        verdict = grade(line["sql"], phase, database, grading_of(phase), test_time_limit=pool.test_time_limit)
        if verdict.sql_error is None and not verdict.task_at_fault:
            yield line["right"], line["name"], Attempt(tuple(line["sql"]), verdict)


def measure(name, args):
    task_set = load_task_set(name)
    tasks = [
        task for task in task_set.tasks if zlib.crc32(task.instance_id.encode()) % 2 in HALVES[args.half]
    ]
    written = {}
    for line in map(json.loads, args.written.read_text().splitlines() if args.written else ()):
        written.setdefault((line["instance_id"], line["phase"]), []).append(line)
    tasks = [task for task in tasks if not written or (task.instance_id, 1) in written]
    tasks = random.Random(0).sample(tasks, min(len(tasks), args.tasks))
    with open_pool(task_set, tasks, Settings(name, sql_timeout=args.sql_timeout)) as pool:
        SERVERS[:] = psutil.Process(os.getpid()).children()
        for task in tasks:
            with pool.state_at(task) as state:
                for number, phase in enumerate(task.phases):
                    earlier = [sql for before in task.phases[:number] for sql in before.gold]
                    if number:
                        state.open_next(task.phases[number - 1].gold)
                    phase, rng = replace(phase, also_right=()), random.Random(task.instance_id)
                    checker = Checker(phase, state.database, pool.access.sql_timeout, earlier)
                    if written:
                        lines = written.get((task.instance_id, number + 1), ())
                        attempts = written_attempts(lines, phase, state.database, pool)
                    else:
                        attempts = attempts_at(phase, state.database, pool, rng, args)
                    for right, change, attempt in attempts:
                        if args.cold:
                            prepared._kept.clear()
                        start = cpu_seconds()
                        finding, agreement = judge(attempt, checker)
                        yield {
                            "seconds": cpu_seconds() - start,
                            "instance_id": task.instance_id,
                            "request": phase.request,
                            "gold": phase.gold,
                            "sql": attempt.sql,
                            "name": change,
                            "label": LABELS[right],
                            "verdict": "accepted" if attempt.verdict.passed else "rejected",
                            "finding": finding,
                            "kind": agreement.kind,
                        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--half", choices=HALVES, default="report", help="tasks, split by their ids")
    parser.add_argument("--tasks", type=int, default=1000, help="at most this many of each set")
    parser.add_argument("--most", type=int, default=1, help="wrong rewrites of each kind for each phase")
    parser.add_argument("--sql-timeout", type=float, default=60)
    parser.add_argument(
        "--written",
        type=Path,
        help="JSON Lines of SQL to try: instance_id, phase, name, right (or null), and sql as a list",
    )
    parser.add_argument(
        "--cold", action="store_true", help="prepare a gold's copies anew for each submission"
    )
    parser.add_argument("--out", type=Path, help="write each finding, with its gold, as JSON Lines")
    args = parser.parse_args()
    everything = []
    for name in args.sets:
        everything += (found := list(measure(name, args)))
        print(f"{name}: {len(found)} submissions")
        for key, count in sorted(Counter((f["label"], f["verdict"], f["finding"]) for f in found).items()):
            print("  {} and {}, {}:".format(*key), count)
        for verdict in ("accepted", "rejected"):
            if seconds := [
                f["seconds"] for f in found if f["verdict"] == verdict and f["kind"] != "same_as_gold"
            ]:
                mean = sum(seconds) / len(seconds)
                print(f"  CPU seconds for {len(seconds)} {verdict}, not the gold's text: mean {mean:.3f}")
    if args.out:
        args.out.write_text("".join(json.dumps(each) + "\n" for each in everything))


if __name__ == "__main__":
    main()
