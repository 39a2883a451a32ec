"""The options as pytest sees them: on the command line, and as ini keys."""

from __future__ import annotations

import re
from importlib.util import find_spec

import pytest

from pytest_birdinteract.runs.options.table import POSTGRESQL_EXEC, PYTEST_OPTIONS

# pytest shows node ids relative to the working folder, so a pasted one may begin with "../".
NODE_ID = r"(?:\.\./)*birdi/(?P<set>[^/:]+)(?:::(?P<test>\w+)(?:\[(?P<item>.*)\])?)?"


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("birdinteract", "BIRD-Interact")
    for option in PYTEST_OPTIONS:
        flag, key = f"--birdi-{option.name}", f"birdi_{option.key}"
        ini_help = f"the default of {flag}"
        if option.metavar is None:
            group.addoption(flag, action="store_true", help=option.help)
            parser.addini(key, ini_help, type="bool", default=False)
        elif option.repeatable:
            group.addoption(flag, action="append", metavar=option.metavar, help=option.help)
            parser.addini(key, ini_help, type="linelist")
        else:
            group.addoption(flag, metavar=option.metavar, help=option.help)
            parser.addini(key, ini_help)
    # pytest-postgresql has the same option, may be loaded after us, and pytest refuses a second declaration.
    if not find_spec("pytest_postgresql"):
        flag = f"--{POSTGRESQL_EXEC.name}"
        group.addoption(flag, metavar=POSTGRESQL_EXEC.metavar, help=POSTGRESQL_EXEC.help)
        parser.addini(POSTGRESQL_EXEC.key, f"the default of {flag}")


def is_wanted(config: pytest.Config) -> bool:
    """A set in the ini file does not turn `pytest tests/test_mine.py` into a paid run."""
    if any(config.getoption(name, False) for name in ("help", "version", "markers")):
        return False
    if (named := config.getoption("birdi_set")) is not None:
        return bool(named)
    paths = config.getoption("file_or_dir") or ()
    return bool(config.getini("birdi_set")) and all(re.fullmatch(NODE_ID, path) for path in paths)
