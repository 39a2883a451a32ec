"""Draws findings of `recheck_accuracy.py --out` to be read without their names, and scores the labels.

python benchmarks/recheck_blind.py found.jsonl > to_read.txt
python benchmarks/recheck_blind.py found.jsonl --differ 0 2 3 7

`--differ` takes the numbers of the pairs that were read as answering the request differently. With several
files, a pair that is drawn from two of them is read once.
"""

import argparse
import hashlib
import json
from pathlib import Path

DRAWN = {"accepted_but_differs": 50, "accepted_but_edge_differs": 25}


def mark_of(found):
    """It shuffles the pairs, and is the same for two that differ only in spaces or case."""
    text = "".join(" ".join([*found["gold"], *found["sql"]]).lower().split()).replace(";", "")
    return hashlib.sha256(text.encode()).hexdigest()


def drawn_from(path, finding):
    lines = map(json.loads, path.read_text().splitlines())
    pairs = {mark_of(each): each for each in lines if each["finding"] == finding}
    return {mark: pairs[mark] for mark in sorted(pairs)[: DRAWN[finding]]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--differ", type=int, nargs="*")
    args = parser.parse_args()
    draws = {(path.name, finding): drawn_from(path, finding) for path in args.files for finding in DRAWN}
    pairs = {mark: each for draw in draws.values() for mark, each in draw.items()}
    # In the order of the draw, the end of the list would hold only the more common finding.
    marks = sorted(pairs, key=lambda mark: mark[::-1])
    if args.differ is None:
        for number, each in enumerate(map(pairs.get, marks)):
            texts = (" ".join(text.split()) for text in (each["request"], *each["gold"], *each["sql"]))
            print("{} ({}) {}\n  gold: {}\n  submitted: {}".format(number, each["instance_id"], *texts))
        return
    differ = {marks[number] for number in args.differ}
    for (name, finding), draw in draws.items():
        print(f"{name}, {finding}: {len(differ & draw.keys())} of {len(draw)} differ in meaning")


if __name__ == "__main__":
    main()
