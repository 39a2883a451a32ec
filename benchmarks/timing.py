"""Times a whole command, and watches the memory of its processes."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

# The tests' own dependencies bring plugins that a user would not have.
PYTEST = ("-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:cacheprovider")

_SECONDS_BETWEEN_SAMPLES = 0.25


@dataclass
class Timing:
    """What one command took.

    Memory is resident megabytes: the peak of all processes together, and the first worker's over time.
    """

    seconds: float = 0.0
    peak_total: float = 0.0
    worker: list[float] = field(default_factory=list)


def time_command(command: Sequence[object], folder: Path, *, watch_memory: bool = False) -> Timing:
    timing = Timing()
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        while watch_memory and process.poll() is None:
            _sample(process, timing)
            with suppress(psutil.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
        code = process.wait()
        timing.seconds = time.perf_counter() - started
        if code:
            output.seek(0)
            raise SystemExit(f"A measured command failed:\n{output.read().decode()[-3000:]}")
    return timing


def in_turns(
    rounds: int, *measures: Callable[[], float], summary: Callable[[Sequence[float]], float] = median
) -> list[float]:
    """The measures take turns, so that a slow spell of the machine hits them all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [summary(column) for column in zip(*samples, strict=True)]


def _sample(process: psutil.Process, timing: Timing) -> None:
    with suppress(psutil.Error):
        sizes = [each.memory_info().rss / 1e6 for each in (process, *process.children(recursive=True))]
        timing.peak_total = max(timing.peak_total, sum(sizes))
        timing.worker += sizes[1:2]
