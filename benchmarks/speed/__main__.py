"""Prints the speed table, with each floor or peer run beside ours: `python -m benchmarks.speed`."""

import argparse
import os
import pkgutil
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks import speed

_FOUND = [each.name for each in pkgutil.iter_modules(speed.__path__) if not each.name.startswith("_")]
TOPICS = list(dict.fromkeys(["rollouts", "plugin", "postgres", *_FOUND]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(TOPICS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is the median of this many")
    parser.add_argument("--spider", type=_path, help="Spider's questions, beside its database folder")
    parser.add_argument(
        "--postgres-set", type=_path, help="an official-layout set, or a script that writes one"
    )
    args = parser.parse_args()
    if unknown := set(args.topics) - set(TOPICS):
        parser.error(f"no topic is named {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"BIRDI_HOME": home, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        warnings.filterwarnings("ignore", "The databases' collation")
        # An installed package has its bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        print("| measure | ours | against | theirs | ratio | goal |\n|---|---|---|---|---|---|", flush=True)
        for topic in args.topics or TOPICS:
            with tempfile.TemporaryDirectory() as folder:
                _print_rows(topic, speed.Bench(Path(folder), args.rounds, args.spider, args.postgres_set))


def _print_rows(topic: str, bench: speed.Bench) -> None:
    try:
        for row in import_module(f"{speed.__name__}.{topic}").rows(bench):
            print(row, flush=True)
    except speed.LeftOut as reason:
        print(f"Some rows of {topic} are left out: {reason}", file=sys.stderr)


def _path(text: str) -> Path:
    return Path(text).resolve()


if __name__ == "__main__":
    main()
