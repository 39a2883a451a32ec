"""Loads the Python code that a user names, and shows its faults."""

import importlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_birdinteract.values.errors import UsageError

_PACKAGE = str(Path(__file__).parents[1])


def load_callable(reference: str, what: str) -> Callable[..., Any]:
    """Find MODULE:NAME, where MODULE is importable from the working folder, or is a `.py` file."""
    module_name, _, name = reference.rpartition(":")
    try:
        module = _import(module_name)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"Cannot import {module_name} for the {what} {reference}: {type(error).__name__}: {error}. "
            "Give MODULE:NAME, where MODULE imports from this folder, or PATH.py:NAME."
        ) from None
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise UsageError(f"{module_name} has no callable named {name!r}. Name the {what} as MODULE:NAME.")
    return found


def users_traceback(error: BaseException) -> str:
    """The traceback from the user's first frame on, without ours."""
    summary = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in summary.stack if not frame.filename.startswith(_PACKAGE)]
    while frames and "asyncio" in Path(frames[0].filename).parts:
        del frames[0]
    summary.stack = traceback.StackSummary.from_list(frames)
    return "".join(summary.format()).rstrip()


def _import(name: str) -> ModuleType:
    folder = Path.cwd()
    if name.endswith(".py"):
        file = Path(name).resolve(strict=True)
        folder, name = file.parent, file.stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    return importlib.import_module(name)
