"""The commands that read runs, on generated ones.

A run of 10,000 episodes has 8 KB for each. In the Full-sized one, each has a prompt of 90 KB (its database's
schema, and the knowledge base less one entry) and 12 KB that no other episode shares.
"""

import json
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.speed import Bench, Row
from benchmarks.speed._commands import NEW, birdi, floor
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.records import EpisodeRecord, Step, Usage
from tests.support.browser import chromium
from tests.support.made_runs import episode, write_run

_DATABASES = 22

_random = random.Random(0)
_VOCABULARY = ["".join(_random.choices("etaoinshrdlu", k=_random.randint(2, 9))) for _ in range(3000)]


def rows(bench: Bench) -> Iterator[Row]:
    folder = bench.folder

    def row(measure: str, command: str, runs: str, least: str = "parse") -> Row:
        against = {"parse": "parsing the JSON", "rewrite": "parsing and writing the JSON"}[least]
        return bench.compare(measure, birdi(folder, command), against, floor(folder, f"{least} {runs}"))

    write_run(folder / "small", _played(tasks=60, repeats=5))
    write_run(folder / "other", _played(tasks=2000, repeats=5))
    write_run(folder / "large", played := _played(tasks=2000, repeats=5))
    for number in range(2):
        write_run(folder / f"shard{number}", played[number::2], set_size=2000)
    yield row("`birdi report`, 300 episodes", "report small", "small")
    yield row("`birdi report`, 10,000 episodes", "report large", "large")
    yield row("the same, as HTML", "report large --html page.html", "large", "rewrite")
    yield row("`birdi show`, one of them", "show large db0_0-r0", "large")
    yield row("`birdi compare`, two such runs", "compare large other", "large other")
    yield row("`birdi merge`, its two halves", f"merge shard0 shard1 --out {NEW}", "shard0 shard1", "rewrite")
    yield _opening(bench)


def _opening(bench: Bench) -> Row:
    """The floor is the same page with scripts switched off."""
    write_run(bench.folder / "full", _played(tasks=600, repeats=3, full_sized=True))
    birdi(bench.folder, "report full --html full.html")()
    with chromium() as browser:

        def seconds(file: Path, *, scripts: bool) -> float:
            with browser.new_page(java_script_enabled=scripts) as page:
                started = time.perf_counter()
                page.goto(file.as_uri())
                page.locator(".episode" if scripts else "h1").first.wait_for()
                return time.perf_counter() - started

        return bench.compare(
            "Chromium opens a report of 1,800 Full-sized episodes",
            lambda: seconds(bench.folder / "full.html", scripts=True),
            "loading it with no scripts",
            lambda: seconds(bench.folder / "full.html", scripts=False),
        )


def _played(*, tasks: int, repeats: int, full_sized: bool = False) -> list[tuple[Item, EpisodeRecord]]:
    schemas = [_lines(900 if full_sized else 30, 10) for _ in range(_DATABASES)]
    entries = range(55 * full_sized)
    knowledge = [[{"id": n, "definition": _words(80)} for n in entries] for _ in range(_DATABASES)]
    played = []
    for task in range(tasks):
        database = task % _DATABASES
        visible = [entry for entry in knowledge[database] if entry["id"] != task % 55]
        prompt = Step(1, "prompt", result=f"{schemas[database]}\n{json.dumps(visible)}")
        for repeat in range(repeats):
            item, record = episode(
                f"db{database}_{task}",
                _random.choice(["+ +", "-+ --", "+ --", "--", "--"]),
                item={"repeat": repeat, "database": f"db{database}"},
                usage={"agent": Usage(10, 250_000, 2_000, cost_usd=0.2)},
            )
            played.append((item, _with_transcript(record, prompt, turns=4 if full_sized else 1)))
    return played


def _with_transcript(record: EpisodeRecord, prompt: Step, turns: int) -> EpisodeRecord:
    steps = [prompt]
    for _ in range(turns):
        steps += [
            Step(1, "model", result=_words(100)),
            Step(1, "ask_user", {"question": _words(30)}, _words(45), cost=1),
            Step(1, "execute_sql", {"sql": f"SELECT {_lines(5, 6)}"}, _lines(20, 8)),
        ]
    phases = [
        replace(phase, attempts=tuple(replace(a, sql=(_lines(4 * turns, 7),)) for a in phase.attempts))
        for phase in record.phases
    ]
    return replace(record, steps=(*steps, *record.steps), phases=tuple(phases))


def _words(count: int) -> str:
    return " ".join(_random.choices(_VOCABULARY, k=count))


def _lines(count: int, width: int) -> str:
    return "\n".join(_words(width) for _ in range(count))
