"""The modes. Each file here has a `RULESET`, whose name is a value of `--birdi-mode`."""

import pkgutil
from functools import cache
from importlib import import_module

from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.values.errors import UsageError

_DEFAULT = "c"


@cache
def _rulesets() -> dict[str, Ruleset]:
    found = [import_module(f"{__name__}.{module.name}").RULESET for module in pkgutil.iter_modules(__path__)]
    names = [ruleset.name for ruleset in found]
    if twice := {name for name in names if names.count(name) > 1}:
        raise UsageError(f"Two files in {__path__[0]} name their mode {min(twice)!r}. Rename one.")
    return {each.name: each for each in sorted(found, key=lambda each: each.name != _DEFAULT)}


def mode_names() -> tuple[str, ...]:
    """The default comes first."""
    return tuple(_rulesets())


def find_ruleset(mode: str) -> Ruleset:
    if mode not in _rulesets():
        raise UsageError(
            f"This installation has no mode {mode!r}, only {', '.join(mode_names())}. "
            "Use the release of pytest-birdinteract that has it."
        )
    return _rulesets()[mode]
