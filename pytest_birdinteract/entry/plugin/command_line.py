"""The command line without its secrets: for workers, and for the command that resumes a run."""

import json
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_birdinteract.core.secrets import MASK, Scrubber, hide_passwords, hide_secret_args
from pytest_birdinteract.runs.options.reading import json_or_text
from pytest_birdinteract.runs.options.table import PYTEST_OPTIONS

_TAKE_A_VALUE = {f"--birdi-{option.name}" for option in PYTEST_OPTIONS if option.metavar}
_NOT_FOR_RESUMING = ("--birdi-run-dir", "--birdi-resume", "--lf", "--last-failed")
_HINTS = {
    MASK: f"(Put your key or password in place of {MASK}.)",
    "--birdi-max-cost=": "(--birdi-max-cost includes what the run has cost so far. Raise it if need be.)",
}


def without_secrets(arguments: Iterable[object]) -> list[str]:
    return [_masked(argument) for argument in _joined(map(str, arguments))]


def resume_command(arguments: Iterable[object], folder: Path) -> str:
    kept = [word for word in without_secrets(arguments) if word.partition("=")[0] not in _NOT_FOR_RESUMING]
    command = shlex.join(["pytest", *map(Scrubber(), kept), f"--birdi-run-dir={folder}", "--birdi-resume"])
    return "\n".join([command, *(hint for sign, hint in _HINTS.items() if sign in command)])


def _joined(arguments: Iterator[str]) -> Iterator[str]:
    """Writes `--birdi-set lite` as one word, so that xdist does not take the value for a path to copy."""
    for argument in arguments:
        yield f"{argument}={next(arguments, '')}" if argument in _TAKE_A_VALUE else argument


def _masked(argument: str) -> str:
    option, _, pair = argument.partition("=")
    if option.endswith(("model-arg", "model_arg")):
        key, _, value = pair.partition("=")
        parsed = json_or_text(value)
        if (hidden := hide_secret_args(parsed, key)) != parsed:
            return f"{option}={key}={hidden if isinstance(hidden, str) else json.dumps(hidden)}"
    return hide_passwords(argument)
