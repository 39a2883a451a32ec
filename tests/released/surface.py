"""Reads the public names as a user finds them: from help texts, and from the package's exports."""

import inspect
import re

import pytest_birdinteract

_OPTION_LINE = re.compile(r"^  (-\S.*?)(?:  |$)", re.MULTILINE)


def flags_in(help_text):
    """Each long flag that the help defines. One that takes a value ends in `=`."""
    return sorted(
        flag + ("=" if value else "")
        for line in _OPTION_LINE.findall(help_text)
        for flag, value in re.findall(r"(--[\w-]+)([ =]?)", line)
    )


def pytest_options(help_text):
    return [flag for flag in flags_in(help_text) if flag.startswith("--birdi-")]


def ini_keys(help_text):
    """Each with its type."""
    return sorted(re.findall(r"^  (birdi_\w+ \(\w+\))", help_text, re.MULTILINE))


def parameters_of(dotted_name):
    """`name`, or `name=default`, with a `*` before a keyword-only one and `**` before a catch-all."""
    target = pytest_birdinteract
    for part in dotted_name.split("."):
        target = getattr(target, part)
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        marks.get(each.kind, "") + each.name + ("" if each.default is each.empty else f"={each.default!r}")
        for each in inspect.signature(target).parameters.values()
        if each.name != "self"
    ]
