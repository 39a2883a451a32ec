"""Picks the subcommand, and turns our errors into a message and an exit code."""

import argparse
import importlib
import io
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from pytest_birdinteract.core.collector import collector_slowed
from pytest_birdinteract.core.errors import BirdiError
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.system import require_supported_system
from pytest_birdinteract.entry.cli.streams import escaped_output
from pytest_birdinteract.reports.text import for_a_log

COMMANDS = {
    "setup": "get an official set ready to run",
    "init": "make a set of your own from a database and your questions",
    "generate": "make ambiguous tasks from a set's plain ones",
    "doctor": "check what a set's score depends on",
    "validate": "check a set's files, and report every problem",
    "audit": "find the phases whose gold or tests are at fault",
    "regrade": "grade a finished run's submissions again",
    "recheck": "find a run's lucky passes, and its right answers that failed",
    "report": "write a run's HTML, JSON, JUnit or Markdown report",
    "show": "print one episode of a run",
    "baseline": "write a run's results as a small file, to hold later runs against",
    "compare": "compare runs task by task",
    "merge": "join shards into one run",
    "export": "write the leaderboard file or the ADK's result JSON",
    "serve": "serve the ADK's three services",
    "play": "play a task yourself in the terminal",
}

_USAGE_ERROR = 2
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    """A parser whose errors hide passwords, since they repeat what was typed, such as a misplaced URL."""

    def error(self, message: str) -> NoReturn:
        super().error(hide_passwords(message))


class _Version(argparse.Action):
    """`--version`. Only it needs `importlib.metadata`, which is slow to import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(importlib.import_module("importlib.metadata").version("pytest-birdinteract"))
        parser.exit()


@collector_slowed()
def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        require_supported_system()
    except BirdiError as error:
        print(f"birdi: {error}", file=sys.stderr)
        return _USAGE_ERROR
    parser = _Parser(prog="birdi", description="Tools around the BIRD-Interact benchmark.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Only the chosen command is imported, because some need optional or heavy packages.
        if words[:1] == [name]:
            command = importlib.import_module(f"{__package__}.{name}")
            command.configure(subparser)
            _add_options(subparser, name)
    args = parser.parse_args(words)
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with escaped_output():
            return int(command.run(args))
    except BirdiError as error:
        print(for_a_log(f"birdi {args.command}: {error}"), file=sys.stderr)
        return _USAGE_ERROR
    except KeyboardInterrupt:
        print(f"birdi {args.command}: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_terminate)


def _add_options(parser: argparse.ArgumentParser, command: str) -> None:
    """The options that the command shares with the plugin, without their `birdi-` prefix."""
    from pytest_birdinteract.runs.options.table import options_of

    for option in options_of(command):
        if option.metavar is None:
            parser.add_argument(f"--{option.name}", action="store_true", help=option.help)
        else:
            action = "append" if option.repeatable else "store"
            parser.add_argument(f"--{option.name}", action=action, metavar=option.metavar, help=option.help)
