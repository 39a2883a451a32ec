"""Runs ParSEval on a sample of the accepted predictions that `recheck_accuracy.py --out` wrote.

path/to/parseval/venv/bin/python benchmarks/recheck_peer.py path/to/a/set found.jsonl --sample 50

It prints each one in which ParSEval finds a difference and the recheck none.
"""

import argparse
import json
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from parseval import disprove


def verdict_on(found, folder):
    database = folder / f"{found['instance_id'].rpartition('_')[0]}.sqlite"
    with closing(sqlite3.connect(database)) as db:
        listing = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        schema = ";\n".join(sql for (sql,) in db.execute(listing))
    with TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/made.sqlite"
        return disprove(found["gold"][0], found["sql"][0], schema, url, "sqlite", timeout=10).verdict.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("findings", type=Path)
    parser.add_argument("--sample", type=int, default=50)
    args = parser.parse_args()
    lines = map(json.loads, args.findings.read_text().splitlines())
    accepted = [each for each in lines if each["verdict"] == "accepted" and each["kind"] != "same_as_gold"]
    counts, start = Counter(), time.process_time()
    for found in random.Random(0).sample(accepted, min(len(accepted), args.sample)):
        verdict = verdict_on(found, args.set)
        counts[verdict, found["finding"]] += 1
        if verdict == "NEQ" and not found["finding"].startswith("accepted_but"):
            print(found["instance_id"], found["kind"], *found["gold"], *found["sql"], sep="\n", flush=True)
    for (verdict, finding), count in sorted(counts.items()):
        print(f"ParSEval {verdict}, {finding}: {count}")
    print(f"ParSEval's CPU seconds: mean {(time.process_time() - start) / counts.total():.2f}")


if __name__ == "__main__":
    main()
