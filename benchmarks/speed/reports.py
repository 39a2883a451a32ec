"""Times the HTML report of a Full-sized run in Chromium: `python -m benchmarks.report_opening`.

The run is generated. Each episode has a 90 KB prompt (its database's schema, and the knowledge base less one
entry) and about 12 KB of dialogue, model replies, rows and SQL that no other episode shares.
"""

import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.records import EpisodeRecord, Step, Usage
from pytest_birdinteract.entry.cli.main import main as birdi
from pytest_birdinteract.runs.store.log import EPISODES_FILE
from tests.support.browser import chromium
from tests.support.made_runs import episode, write_run

TASKS, REPEATS, DATABASES = 600, 3, 22
OPENINGS = 5
GOAL_SECONDS = 2

_random = random.Random(0)
_VOCABULARY = ["".join(_random.choices("etaoinshrdlu", k=_random.randint(2, 9))) for _ in range(3000)]


def words(count: int) -> str:
    return " ".join(_random.choices(_VOCABULARY, k=count))


def lines(count: int, width: int) -> str:
    return "\n".join(words(width) for _ in range(count))


def played_episodes() -> list[tuple[Item, EpisodeRecord]]:
    schemas = [lines(900, 10) for _ in range(DATABASES)]
    knowledge = [[{"id": n, "definition": words(80)} for n in range(55)] for _ in range(DATABASES)]
    played = []
    for task in range(TASKS):
        database = task % DATABASES
        visible = [entry for entry in knowledge[database] if entry["id"] != task % 55]
        prompt = Step(1, "prompt", result=f"{schemas[database]}\n{json.dumps(visible)}")
        for repeat in range(REPEATS):
            item, record = episode(
                f"db{database}_{task}",
                _random.choice(["+ +", "-+ --", "+ --", "--", "--"]),
                item={"repeat": repeat, "database": f"db{database}"},
                usage={"agent": Usage(10, 250_000, 2_000, cost_usd=0.2)},
            )
            played.append((item, with_transcript(record, prompt)))
    return played


def with_transcript(record: EpisodeRecord, prompt: Step) -> EpisodeRecord:
    steps = [prompt]
    for _ in range(4):
        steps += [
            Step(1, "model", result=words(100)),
            Step(1, "ask_user", {"question": words(30)}, words(45), cost=1),
            Step(1, "execute_sql", {"sql": f"SELECT {lines(5, 6)}"}, lines(20, 8)),
        ]
    phases = [
        replace(phase, attempts=tuple(replace(a, sql=(f"SELECT {lines(18, 7)}",)) for a in phase.attempts))
        for phase in record.phases
    ]
    return replace(record, steps=(*steps, *record.steps), phases=tuple(phases))


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def time_the_page(file: Path) -> dict[str, float]:
    def shown(page, address, selector):
        page.goto(file.as_uri() + address)
        page.locator(selector).first.wait_for()

    last = f"#episode=db{(TASKS - 1) % DATABASES}_{TASKS - 1}-r{REPEATS - 1}"
    times: dict[str, list[float]] = {"open": [], "first search": [], "open at the last episode": []}
    with chromium() as browser:
        for _ in range(OPENINGS):
            with browser.new_page() as page:
                times["open"].append(seconds(shown, page, "", ".episode"))
                times["first search"].append(seconds(page.locator("[name=q]").fill, words(2)))
            with browser.new_page() as page:
                times["open at the last episode"].append(seconds(shown, page, last, ".episode[open] .turn"))
    return {name: statistics.median(taken) for name, taken in times.items()}


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        run, file = write_run(Path(scratch, "run"), played_episodes()), Path(scratch, "report.html")
        writing = seconds(birdi, ["report", str(run), "--html", str(file)])
        log_size, page_size = ((path.stat().st_size / 1e6) for path in (run / EPISODES_FILE, file))
        print(
            f"{TASKS * REPEATS} episodes: log {log_size:.0f} MB, page {page_size:.0f} MB in {writing:.1f} s"
        )
        medians = time_the_page(file)
    for name, median in medians.items():
        print(f"{name}: {median:.2f} s, the median of {OPENINGS}")
    return int(max(medians.values()) > GOAL_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
