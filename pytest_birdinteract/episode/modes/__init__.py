"""The modes. Each file here has a `RULESET`, whose name is a value of `--birdi-mode`."""

import pkgutil
from functools import cache
from importlib import import_module

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.episode.prompts.library import BUILT_IN
from pytest_birdinteract.episode.rewards import REQUIRED_ROWS
from pytest_birdinteract.episode.ruleset import UNREADABLE, Ruleset
from pytest_birdinteract.episode.tools import TOOLS

_DEFAULT = "c"


@cache
def _rulesets() -> dict[str, Ruleset]:
    found = [_load(module.name) for module in pkgutil.iter_modules(__path__)]
    names = [ruleset.name for ruleset in found]
    if twice := {name for name in names if names.count(name) > 1}:
        raise UsageError(f"Two files in {__path__[0]} name their mode {min(twice)!r}. Rename one.")
    return {each.name: each for each in sorted(found, key=lambda each: each.name != _DEFAULT)}


def _load(module: str) -> Ruleset:
    """The module's ruleset, checked for slips that would make a tool free or end an episode half way."""
    ruleset: Ruleset = import_module(f"{__name__}.{module}").RULESET
    costed = {UNREADABLE, *TOOLS, *(tool.name for tool in ruleset.tools)}
    problems = [f"costs names {name!r}, which is no tool" for name in ruleset.costs if name not in costed]
    if not callable(table := ruleset.rewards):
        problems += [f"rewards lacks the key {key}" for key in REQUIRED_ROWS if not table.get(key)]
    if not (ruleset.instructions in ruleset.templates or (BUILT_IN / f"{ruleset.instructions}.txt").exists()):
        problems.append(f"instructions names {ruleset.instructions!r}, which is no template")
    if problems:
        raise UsageError(f"Correct the mode in {__path__[0]}/{module}.py: {'; '.join(problems)}.")
    return ruleset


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
