"""Reads `Settings` from pytest's configuration. The command line wins over the ini file."""

import re
from pathlib import Path
from typing import Any

import pytest

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.entry.plugin.options import NODE_ID
from pytest_birdinteract.runs.options import parsers
from pytest_birdinteract.runs.options.reading import parse_settings
from pytest_birdinteract.runs.options.table import PLAYER_KEYS, PYTEST_OPTIONS, Option
from pytest_birdinteract.runs.store.log import MANIFEST_FILE

# Naming one of a group on the command line overrules all that the ini file says about the group.
_ALTERNATIVES = (PLAYER_KEYS, ("show_gold", "hide_gold"))


def read_settings(config: pytest.Config) -> Settings:
    _refuse_stray_words(config)
    typed = {option.key: config.getoption(f"birdi_{option.key}") for option in PYTEST_OPTIONS}
    typed = {key: value for key, value in typed.items() if value is not None and value is not False}
    overruled = {key for group in _ALTERNATIVES if typed.keys() & set(group) for key in group}
    given = {
        option.key: _ini_value(config, option) for option in PYTEST_OPTIONS if option.key not in overruled
    }
    for key, value in typed.items():
        given[key] = [*given[key], *value] if isinstance(value, list) else value
    return parse_settings(given | {"postgresql_exec": _postgresql_exec(config)})


def _refuse_stray_words(config: pytest.Config) -> None:
    """pytest would take a misplaced word for a path, and the run would play and pay for every task."""
    for word in config.getoption("file_or_dir") or ():
        path = config.invocation_params.dir / word.partition("::")[0]
        if _exists(path / MANIFEST_FILE) and config.getoption("birdi_resume"):
            raise pytest.UsageError(f"--birdi-resume takes no value. Write --birdi-run-dir={word}.")
        if not (re.fullmatch(NODE_ID, word) or _exists(path) or config.getoption("pyargs")):
            # Only a word that looks like a task's id is shown, because another may be a key.
            shown = word if re.fullmatch(r"\w{1,24}", word) else "An argument"
            raise pytest.UsageError(
                f"{shown} is neither an option's value, a path nor a node id. "
                "Select tasks with -k or -m, and put quotes around a value that has spaces."
            )


def _ini_value(config: pytest.Config, option: Option) -> Any:
    key = option.key
    try:
        value = config.getini(f"birdi_{key}")
    except TypeError:
        # pytest's TOML table refuses a number for a key that is declared as text.
        raise pytest.UsageError(f'Write birdi_{key} in {config.inipath} as text, such as "3".') from None
    except ValueError as error:
        raise pytest.UsageError(f"birdi_{key} in {config.inipath}: {error}. Use true or false.") from None
    if not (value and isinstance(value, str) and config.inipath):
        return value
    # A path in the ini file means the same from every working folder.
    beside_ini = config.inipath.parent / value
    is_path = option.parse is parsers.path or (option.parse is parsers.name_or_path and _exists(beside_ini))
    return str(beside_ini) if is_path and not value.startswith("~") else value


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # Such as a word that is too long for a name.
        return False


def _postgresql_exec(config: pytest.Config) -> str | None:
    """The option or its ini key, unless that is only pytest-postgresql's guess at a default."""
    if typed := config.getoption("postgresql_exec", None):
        return str(typed)
    declared = config._parser._inidict.get("postgresql_exec")
    value = declared and config.getini("postgresql_exec")
    return str(value) if declared and value != declared[2] else None
