"""Plays tasks with the built-in agent in a new process: through pytest, `Benchmark` or `birdi serve`."""

import subprocess
import sys

from pytest_birdinteract.runs.store.log import read_run
from tests.services.adk import AGENT, Served
from tests.support.environment import WITHOUT_OTHER_PLUGINS

_SCRIPT = """
import warnings
from pytest_birdinteract import Benchmark

with warnings.catch_warnings(action="ignore", category=UserWarning):  # Those about the set and the server.
    bench = Benchmark("shop", **{options!r})
with bench:
    idle = [bench.episode(name) for name in {idle!r}]
    for name in {names!r}:
        bench.play(name)
"""


def _words(options, prefix):
    for key, value in options.items():
        values = [f"{name}={each}" for name, each in value.items()] if isinstance(value, dict) else [value]
        yield from (f"{prefix}{key.replace('_', '-')}={each}" for each in values)


def _run(folder, launcher, *arguments):
    done = subprocess.run(
        [*launcher, sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert (folder / "run/episodes.jsonl").exists(), done.stdout + done.stderr
    return done


def through_pytest(folder, launcher, options, names, _idle):
    """A worker plays one episode at a time, so none is idle."""
    nodes = [f"birdi/shop::test_task[{name}]" for name in names]
    words = [*WITHOUT_OTHER_PLUGINS, "-Werror", "--birdi-set=shop", *_words(options, "--birdi-")]
    _run(folder, launcher, "-m", "pytest", *words, *nodes)
    return read_run(folder / "run").records


def through_benchmark(folder, launcher, options, names, idle):
    done = _run(folder, launcher, "-c", _SCRIPT.format(options=options, names=names, idle=idle))
    assert done.returncode == 0, done.stderr
    return read_run(folder / "run").records


def through_serve(folder, launcher, options, names, idle):
    with Served(folder, "shop", *_words(options, "--"), launcher=launcher) as served:
        for name in idle:
            served.init(name)
        for name in names:
            served.init(name)
            session = {"task_id": name, "mode": "a-interact"}
            served.send(AGENT, "/init_session", session | {"state": {}, "reset": True})
            served.send(AGENT, "/run_session", session | {"message": f"User Query:\nTask <{name}>."})
            served.clean_up(name)
    return read_run(folder / "run").records


WAYS_IN = {"pytest": through_pytest, "Benchmark": through_benchmark, "serve": through_serve}
