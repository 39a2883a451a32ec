"""Whole pytest commands on Spider's SQLite files, against as many empty tests.

Our commands load the plugins that a plain install brings, and no others. The empty tests load none, but for
xdist where they have workers. Times are those of the whole command, with bytecode.
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import entry_points, requires
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.speed import Bench, LeftOut, Row
from benchmarks.timing import PYTEST, time_command
from tests.support.model_server import ModelServer, Reply, Request, call

Questions = list[dict[str, Any]]

_ORACLE = "--birdi-agent=oracle"


def rows(bench: Bench) -> Iterator[Row]:
    unrelated = partial(_installed, bench, _empty_tests(bench, 1))
    # The first run writes the bytecode.
    unrelated()
    yield bench.compare(
        "an unrelated pytest run, with this package installed",
        unrelated,
        "with no plugin",
        _floor(bench, 1),
        goal=1,
    )
    if not bench.spider:
        raise LeftOut("it needs --spider")
    questions = json.loads(bench.spider.read_text(encoding="utf-8"))
    yield from _usual_size(bench, questions)
    yield from _sixteen_workers(bench, questions[:48])
    yield from _ten_times(bench, questions * 10)


def _usual_size(bench: Bench, questions: Questions) -> Iterator[Row]:
    count, whole, few = len(questions), _made_set(bench, questions), _made_set(bench, questions[:10])
    finished = bench.folder / "finished"
    _installed(bench, whole, _ORACLE, f"--birdi-run-dir={finished}")

    def row(measure: str, tests: int, *options: str, goal: float | None = None) -> Row:
        workers = [option for option in options if option.startswith("-n")]
        return bench.compare(
            measure,
            partial(_installed, bench, _ORACLE, *options),
            "as many empty tests",
            _floor(bench, tests, *workers),
            goal=goal,
        )

    yield row(f"the oracle on {count:,} small SQLite tasks, under pytest", count, whole, goal=4)
    yield row("the same at `-n 2`", count, whole, "-n2")
    yield row("the same, with the gate on lost tasks", count, whole, f"--birdi-against={finished}")
    yield row(
        "the same, resumed when finished", count, whole, f"--birdi-run-dir={finished}", "--birdi-resume"
    )
    yield row("the oracle on 10 tasks", 10, few)


def _sixteen_workers(bench: Bench, questions: Questions) -> Iterator[Row]:
    """A scripted model on loopback submits each gold at once, so that the run also imports litellm."""

    def submit(request: Request) -> Reply:
        asked = (each for each in questions if each["question"].strip() in request.text)
        return call("submit_sql", sql=max(asked, key=lambda each: len(each["question"]))["query"])

    with ModelServer(submit) as model:
        ours = partial(_installed, bench, _made_set(bench, questions), *model.options(), "-n16")
        floor = _floor(bench, len(questions), "-n16")
        measure = f"{len(questions)} tasks of one model call at `-n 16`"
        yield bench.compare(measure, ours, "as many empty tests", floor, goal=2)


def _ten_times(bench: Bench, questions: Questions) -> Iterator[Row]:
    """The whole run is long, so it is measured once."""
    count, large = len(questions), _made_set(bench, questions)
    seconds = _installed(bench, large, _ORACLE)
    yield Row(
        f"the oracle on {count:,} tasks", "as many empty tests", seconds, _floor(bench, count)(), goal=4
    )
    yield bench.compare(
        "one of them, chosen with `-k`",
        partial(_installed, bench, large, _ORACLE, f"-k={questions[0]['db_id']}_1"),
        "one of as many empty tests",
        _floor(bench, count, "-k=[1]"),
    )


def _made_set(bench: Bench, questions: Questions) -> str:
    """The option that names a set which `birdi init` has made, with its defaults."""
    assert bench.spider
    file = bench.folder / f"questions-{len(questions)}.json"
    file.write_text(json.dumps(questions), encoding="utf-8")
    folder, databases = file.with_suffix(""), bench.spider.absolute().parent / "database"
    birdi = Path(sys.executable).with_name("birdi")
    time_command([birdi, "init", folder, f"--db={databases}", f"--questions={file}"], bench.folder)
    return f"--birdi-set={folder}"


def _empty_tests(bench: Bench, count: int) -> Path:
    file = bench.folder / f"empty-{count}" / "test_nothing.py"
    file.parent.mkdir(exist_ok=True)
    test = f"import pytest\n@pytest.mark.parametrize('n', range({count}))\ndef test_nothing(n): pass\n"
    file.write_text(test, encoding="utf-8")
    return file


def _floor(bench: Bench, count: int, *options: str) -> Callable[[], float]:
    xdist = ["-pxdist.plugin"] * any(option.startswith("-n") for option in options)
    return partial(_pytest, bench, _empty_tests(bench, count), "--disable-plugin-autoload", *xdist, *options)


def _installed(bench: Bench, *words: object) -> float:
    """pytest as a plain install has it."""
    return _pytest(bench, *_OTHERS_BLOCKED, *words)


def _pytest(bench: Bench, *words: object) -> float:
    """It must exit 0, so every task must pass."""
    return time_command([sys.executable, *PYTEST, *words], bench.folder)


def _brought_by(name: str, extras: set[str], found: set[tuple[str, str]]) -> set[str]:
    """The packages that installing this one brings, with itself."""
    for extra in {"", *extras}:
        if (key := (canonicalize_name(name), extra)) not in found:
            found.add(key)
            for needed in map(Requirement, requires(name) or ()):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    _brought_by(needed.name, needed.extras, found)
    return {package for package, _ in found}


_BROUGHT = _brought_by("pytest-birdinteract", set(), set())
_OTHERS_BLOCKED = [
    f"-pno:{plugin.name}"
    for plugin in entry_points(group="pytest11")
    if plugin.dist and canonicalize_name(plugin.dist.name) not in _BROUGHT
]
