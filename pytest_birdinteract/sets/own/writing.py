"""Writes YAML that a person can read and edit, and that reads back as it was."""

import re
import textwrap
from collections.abc import Mapping
from functools import cache
from typing import Any

import yaml

from pytest_birdinteract.sets.own.document import has_libyaml

# Only double quotes keep the signs that YAML takes for line breaks, and blank lines at the end.
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]|(?:^|\n)\n\\Z")
_READS_BEST_AS_BLOCK = re.compile("\n|'|: | #")
_NO_WRAPPING = 2**30


def yaml_text(value: Mapping[str, Any]) -> str:
    return _dumped(dict(value))


def task_text(task: Mapping[str, Any]) -> str:
    """One item of the list under `tasks:`."""
    return textwrap.indent(_dumped([dict(task)]), "  ")


def _dumped(value: object) -> str:
    return str(yaml.dump(value, Dumper=_dumper(), sort_keys=False, allow_unicode=True, width=_NO_WRAPPING))


@cache
def _dumper() -> Any:
    base: Any = yaml.CSafeDumper if has_libyaml() else yaml.SafeDumper

    class Dumper(base):  # type: ignore[misc]
        """A writer that keeps text of several lines as a block, and repeats a value in place of an alias."""

        def ignore_aliases(self, data: object) -> bool:
            return True

    Dumper.add_representer(str, _text_node)
    return Dumper


def _text_node(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = '"' if _NEEDS_ESCAPES.search(text) else "|" if _READS_BEST_AS_BLOCK.search(text) else None
    # A model's reply or a JSON escape can hold half of a surrogate pair, which no YAML can.
    return dumper.represent_scalar("tag:yaml.org,2002:str", text.encode(errors="replace").decode(), style)
