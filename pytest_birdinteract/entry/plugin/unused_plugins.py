"""Keeps the plugins that our install brings, or once brought, out of workers, where they can serve nobody.

They slow each worker's start.
"""

import os

import pytest

# Each plugin's name, and the word that its options and ini keys contain.
_BROUGHT_ALONG = {
    "pytest_postgresql": "postgresql",
    "anyio": "anyio",
    "huggingface_hub": "huggingface",
    "platformdirs": "platformdirs",
}


def options_that_block_them(config: pytest.Config) -> list[str]:
    """None if the project has code of its own in the workers, since that may use their fixtures."""
    named = config.getoption("plugins")
    if (
        config.pluginmanager._conftest_plugins
        or os.environ.get("PYTEST_PLUGINS")
        or any(not name.startswith("no:") for name in named)
    ):
        return []
    options = [word.partition("=")[0] for word in map(str, config.invocation_params.args) if word[:2] == "--"]
    overrides = config.getoption("override_ini") or []
    ini_text = config.inipath.read_text("utf-8", "replace") if config.inipath else ""
    settings = " ".join([*options, *overrides, ini_text, os.environ.get("PYTEST_ADDOPTS", "")])
    return [f"-pno:{name}" for name, word in _BROUGHT_ALONG.items() if word not in settings]
