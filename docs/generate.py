"""Writes the reference pages that come from the code. Run it as `python docs/generate.py`.

To change such a page, change the help text or the docstring that it shows.
"""

import argparse
import dataclasses
import importlib
import inspect
import re
import textwrap
import typing
from pathlib import Path

import pytest_birdinteract
from pytest_birdinteract.entry.cli.main import COMMANDS
from pytest_birdinteract.entry.plugin import fixtures
from pytest_birdinteract.runs.options.table import OPTIONS, options_of

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. -->"
ON_RESUME = {"value": "†", "effect": "†", "on resume": "†", "warning": "‡", "never": ""}

# Members with public names that only the harness uses.
INTERNAL = {
    "EpisodeRecord": {
        "guard",
        "used_database_url",
        "asking",
        "chat",
        "heard",
        "gold_detail",
        "accepted_error",
    },
    "ModelReply": {"null_content", "with_thinking"},
    "Question": {"complete", "heard", "any_mention_counts", "echo_is_answered"},
    "Reply": {"may_be_empty", "in_doubt"},
    "Step": {"footer"},
    "Verdict": {"gold_detail"},
}


def pages():
    """The text of each page, by its path."""
    parts = {"options.md": options_page(), "commands.md": commands_page(), "api.md": api_page()}
    return {FOLDER / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in parts.items()}


def options_page():
    yield "# Options"
    yield (
        "Each `--birdi-` option is also an [ini key](../how-to/select.md#keep-options-in-a-file). "
        "Resume and merge refuse a change in those marked †, except that merged runs may be different "
        "shards. They note a change in those marked ‡. For a file, its contents are compared."
    )
    yield "\n".join(option_line(option) for option in OPTIONS)


def option_line(option):
    flag = f"--{'' if option.from_other_plugin else 'birdi-'}{option.name}"
    usage = f"{flag}={option.metavar}" if option.metavar else flag
    meaning = option.help + "; repeatable" * option.repeatable
    return f"- `{usage}`{ON_RESUME[option.compared]}: {as_markdown(meaning)}"


def commands_page():
    yield "# The `birdi` commands"
    yield '"Also" lists the [options](options.md) that a command takes without their `birdi-` prefix.'
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"pytest_birdinteract.entry.cli.{name}").configure(parser)
        flags = [action for action in parser._actions if action.option_strings]
        words = [argument_usage(action) for action in parser._actions if not action.option_strings]
        yield f"## `{' '.join(['birdi', name, *words])}`"
        yield f"{summary[0].upper()}{summary[1:]}."
        lines = [f"- `{argument_usage(action)}`: {as_markdown(action.help)}" for action in flags]
        if shared := [f"--{option.name}" for option in options_of(name)]:
            lines.append(f"- Also {listed(shared)}")
        yield "\n".join(lines)


def argument_usage(action):
    value = "|".join(action.choices or ()) or action.metavar or (action.nargs != 0 and action.dest.upper())
    return " ".join(filter(None, [*action.option_strings, value])) + "..." * (action.nargs == "+")


def api_page():
    yield "# The Python API"
    yield "Import these names from `pytest_birdinteract`. Anything that is not listed may change."
    for name in pytest_birdinteract.__all__:
        yield f"## {name}"
        yield from described(name, getattr(pytest_birdinteract, name))
    yield "## Fixtures"
    yield "An override in your `conftest.py` wins over the options."
    yield "\n".join(f"- `{name}`: {prose(getattr(fixtures, name))}" for name in fixtures.OVERRIDABLE)


def described(name, value):
    if inspect.isfunction(value):
        yield f"`{name}{parameters(value)}`: {prose(value)}"
    elif typing.get_origin(value):
        yield f"The type `{re.sub(r'[a-z.]+[.]', '', str(value))}`."
    else:
        yield prose(value)
        if name == "Benchmark":
            keywords = [option.key for option in options_of(name)]
            yield f"`{name}{parameters(value.__init__)}` takes the options {listed(keywords)}."
        if members := [*attribute_lines(value), *member_lines(value)]:
            yield "\n".join(members)


def attribute_lines(cls, path=""):
    """A line of the attributes that have no docstring, then one for each of them that has its own."""
    hints = attributes(cls)
    if hints:
        yield f"- {f'In `{path}`' if path else 'Attributes'}: {listed(hints)}"
    for name, hint in hints.items():
        for inner in filter(is_part_of_a_result, typing.get_args(hint) or [hint]):
            yield from attribute_lines(inner, f"{path}.{name}".lstrip("."))


def is_part_of_a_result(hint):
    """Tasks and databases are left out, since most of their fields are internal."""
    return dataclasses.is_dataclass(hint) and hint.__name__ not in ("Task", "Database")


def attributes(cls):
    if dataclasses.is_dataclass(cls):
        hints = typing.get_type_hints(cls)
        hints |= {name: None for name, member in vars(cls).items() if isinstance(member, property)}
    else:
        source = inspect.getsource(cls.__init__) if "__init__" in vars(cls) else ""
        hints = dict.fromkeys(re.findall(r"self\.(\w+): ", source))
    return {name: hint for name, hint in hints.items() if is_public(cls, name)}


def member_lines(cls):
    """The methods and properties that the class adds to its base."""
    for name, member in vars(cls).items():
        if not is_public(cls, name) or hasattr(cls.__base__, name):
            continue
        if inspect.isfunction(member):
            yield f"- `{name}{parameters(member)}`: {prose(member)}"
        elif isinstance(member, property) and not dataclasses.is_dataclass(cls):
            yield f"- `{name}`: {prose(member)}"


def is_public(cls, name):
    return not name.startswith("_") and name not in INTERNAL.get(cls.__name__, ())


def parameters(function):
    """The signature, without `self` and the annotations."""
    given = inspect.signature(function).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in given if each.name != "self"])


def prose(value):
    """A docstring on one line. That of a stored class goes on to its format, so it gives only its start."""
    text = inspect.getdoc(value)
    if not text:
        raise ValueError(f"{getattr(value, 'fget', value)} is in the API, so it needs a docstring.")
    stop = "\n\n" if dataclasses.is_dataclass(value) and value.__name__ in INTERNAL else "\n\nArgs:"
    return " ".join(textwrap.dedent(text.partition(stop)[0]).split())


def as_markdown(text):
    return re.sub(r"\S*[<*]\S*?(?=[;,]?(?:\s|$))", r"`\g<0>`", text)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
