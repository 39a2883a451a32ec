"""Runs ParSEval on a sample of the accepted predictions that `recheck_accuracy.py --out` wrote.

path/to/parseval/venv/bin/python benchmarks/recheck_peer.py path/to/a/set found.jsonl --sample 50

It prints each one in which ParSEval finds a difference and the recheck none, with both results. ParSEval
rewrites the two first, and drops a LIMIT that both have. So its rows are tried again on the SQL as written.
"""

import argparse
import json
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from parseval import disprove

SECONDS_FOR_ONE = 4


class OutOfTime(BaseException):
    """ParSEval catches every ordinary exception."""


def give_up(*_):
    raise OutOfTime


def verdict_on(found, folder):
    """ParSEval's verdict, and the rows that it got from each side."""
    database = folder / f"{found['instance_id'].rpartition('_')[0]}.sqlite"
    with closing(sqlite3.connect(database)) as db:
        listing = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        schema = ";\n".join(sql for (sql,) in db.execute(listing))
    with TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/made.sqlite"
        try:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_ONE, 1)
            result = disprove(found["gold"][0], found["sql"][0], schema, url, "sqlite", timeout=10)
        except OutOfTime:
            return "OUT_OF_TIME", ()
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if result.verdict.name != "NEQ" or not result.generation.rows_generated:
            return result.verdict.name, ()
        with closing(sqlite3.connect(f"{scratch}/made.sqlite")) as db:
            rows = [rows_of(db, found[side][0]) for side in ("gold", "sql")]
    return "NEQ" if Counter(rows[0]) != Counter(rows[1]) else "NEQ_ONLY_AS_REWRITTEN", rows


def rows_of(db, sql):
    return db.execute(sql.strip("; \n").rpartition(";")[2]).fetchall()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("findings", type=Path)
    parser.add_argument("--sample", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, after which it takes no more")
    args = parser.parse_args()
    signal.signal(signal.SIGPROF, give_up)
    lines = map(json.loads, args.findings.read_text().splitlines())
    accepted = [each for each in lines if each["verdict"] == "accepted" and each["kind"] != "same_as_gold"]
    counts, start = Counter(), time.process_time()
    for found in random.Random(0).sample(accepted, min(len(accepted), args.sample)):
        verdict, rows = verdict_on(found, args.set)
        counts[verdict, found["finding"]] += 1
        if verdict.startswith("NEQ") and not found["finding"].startswith("accepted_but"):
            shown = (str(each)[:200] for each in rows)
            print(
                f"{found['instance_id']}: {verdict}, {found['kind']}",
                *found["gold"],
                *found["sql"],
                *shown,
                sep="\n  ",
                flush=True,
            )
        if time.process_time() - start > args.seconds:
            break
    for (verdict, finding), count in sorted(counts.items()):
        print(f"ParSEval {verdict}, {finding}: {count}")
    mean = (time.process_time() - start) / counts.total()
    print(f"ParSEval's CPU seconds for {counts.total()}: mean {mean:.2f}")


if __name__ == "__main__":
    main()
