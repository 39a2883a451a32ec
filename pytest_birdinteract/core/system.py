"""The operating systems that a run needs."""

import sys

from pytest_birdinteract.core.errors import UsageError


def require_supported_system() -> None:
    """Call it before importing what runs episodes, which needs modules that Windows lacks."""
    if sys.platform == "win32":
        raise UsageError("pytest-birdinteract does not run on Windows, so use WSL, Linux or macOS.")
