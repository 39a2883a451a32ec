"""The least that a command could do, as a program: `python _floors.py FUNCTION PATH...`."""

import gc
import sys


def parse(*runs):
    """Reads each run's plan and episodes with `json`."""
    import json

    for run in runs:
        with open(f"{run}/run.json") as plan, open(f"{run}/episodes.jsonl") as lines:  # noqa: PTH123
            yield json.load(plan), [json.loads(line) for line in lines]


def rewrite(*runs):
    """Also writes the episodes out again."""
    import json
    import tempfile

    with tempfile.TemporaryFile("w") as file:
        for _, episodes in parse(*runs):
            yield file.writelines(f"{json.dumps(episode)}\n" for episode in episodes)


def sheet(questions, database):
    """Reads the sheet with `csv`, copies the database, runs each gold on both, and writes YAML."""
    import csv
    import sqlite3

    import yaml

    with open(questions, newline="") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    source, copy = sqlite3.connect(database), sqlite3.connect("")
    source.backup(copy)
    for row in rows:
        yield source.execute(row["sql"]).fetchall() == copy.execute(row["sql"]).fetchall()
    yield yaml.dump(rows, Dumper=yaml.CSafeDumper)


def golds(task_file, database, times):
    """Reads the YAML with libyaml, and runs each gold so many times."""
    import sqlite3

    import yaml

    with open(task_file) as file:  # noqa: PTH123
        tasks = yaml.load(file, yaml.CSafeLoader)["tasks"]
    connection = sqlite3.connect(database)
    for task in tasks * int(times):
        yield connection.execute(task["gold"]).fetchall()


if __name__ == "__main__":
    gc.disable()
    for _ in globals()[sys.argv[1]](*sys.argv[2:]):
        pass
