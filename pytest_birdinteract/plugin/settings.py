"""Reads `Settings` from pytest's configuration. The command line wins over the ini file."""

from pathlib import Path
from typing import Any

import pytest

from pytest_birdinteract.support.parse_settings import PATH_KEYS, PLAYER_KEYS, parse_settings
from pytest_birdinteract.values.options import OPTIONS
from pytest_birdinteract.values.settings import Settings

# Naming one of a group on the command line overrules all that the ini file says about the group.
_ALTERNATIVES = (PLAYER_KEYS, ("show_gold", "hide_gold"))


def read_settings(config: pytest.Config) -> Settings:
    typed = {option.key: config.getoption(f"birdi_{option.key}") for option in OPTIONS}
    typed = {key: value for key, value in typed.items() if value is not None and value is not False}
    overruled = {key for group in _ALTERNATIVES if typed.keys() & set(group) for key in group}
    given = {option.key: _ini_value(config, option.key) for option in OPTIONS if option.key not in overruled}
    for key, value in typed.items():
        given[key] = [*given[key], *value] if isinstance(value, list) else value
    return parse_settings(given | {"postgresql_exec": _postgresql_exec(config)})


def _ini_value(config: pytest.Config, key: str) -> Any:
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
    beside_ini = config.inipath.parent / Path(value).expanduser()
    is_path = key in PATH_KEYS or (key in ("set", "guard_tasks") and beside_ini.exists())
    return str(beside_ini) if is_path else value


def _postgresql_exec(config: pytest.Config) -> str | None:
    """pytest-postgresql's option, unless it is that plugin's guess at a default."""
    if typed := config.getoption("postgresql_exec", None):
        return str(typed)
    declared = config._parser._inidict.get("postgresql_exec")
    value = declared and config.getini("postgresql_exec")
    return str(value) if declared and value != declared[2] else None
