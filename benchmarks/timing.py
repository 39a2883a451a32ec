"""Times a whole command, and lets measures take turns."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

# The tests' own dependencies bring plugins that a user would not have.
_UNUSED_PLUGINS = ("hypothesispytest", "pytest_postgresql", "cacheprovider")
PYTEST = ("-m", "pytest", "-q", *(f"-pno:{name}" for name in _UNUSED_PLUGINS))


def time_command(command: Sequence[object], folder: Path) -> float:
    """Its seconds on the clock. It must exit 0."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        code = subprocess.call(list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        seconds = time.perf_counter() - started
        if code:
            output.seek(0)
            raise SystemExit(f"A measured command failed:\n{output.read().decode()[-3000:]}")
    return seconds


def in_turns(
    rounds: int, *measures: Callable[[], float], summary: Callable[[Sequence[float]], float] = median
) -> list[float]:
    """The measures take turns, so that a slow spell of the machine hits them all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [summary(column) for column in zip(*samples, strict=True)]
