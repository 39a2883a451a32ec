"""A pytest run in the background, for tests that signal or kill it."""

import contextlib
import random
import socket
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.environment import WITHOUT_OTHER_PLUGINS


def free_base_port():
    """Below the ports that the system hands out, so that no outgoing connection takes one meanwhile."""
    while True:
        base = random.SystemRandom().randrange(16_000, 32_000)
        try:
            with contextlib.ExitStack() as stack:
                for port in range(base, base + 3):
                    stack.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            continue
        return base


def wait_until(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Background:
    def __init__(self, folder, arguments):
        self.run_dir = folder / "run"
        self._log = folder / f"output-{time.monotonic_ns()}.txt"
        command = [sys.executable, "-m", "pytest", *WITHOUT_OTHER_PLUGINS, "--birdi-run-dir=run", *arguments]
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    @property
    def output(self):
        return self._log.read_text()

    @property
    def stored(self):
        log = self.run_dir / "episodes.jsonl"
        return log.read_bytes().count(b"\n") if log.exists() else 0

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.output


@pytest.fixture
def start_pytest(pytester):
    """The run is kept in the folder `run`."""
    started = []

    def start(*arguments):
        started.append(Background(pytester.path, arguments))
        return started[-1]

    yield start
    for run in started:
        if run.process.poll() is None:
            for process in (*run.process.children(recursive=True), run.process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            run.process.wait()
