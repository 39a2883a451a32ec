"""Writes YAML that a person can read and edit, and that reads back as it was."""

import math
import re
from collections.abc import Mapping
from typing import Any

import yaml

# YAML would take these for line breaks, in any style but double quotes.
_ODD_BREAK = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    """A writer of YAML that indents its lists, and keeps text of several lines as a block."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = (
            '"' if _ODD_BREAK.search(text) else "|" if "\n" in text or re.search("'|: | #", text) else None
        )
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def yaml_text(value: Mapping[str, Any]) -> str:
    return yaml.dump(dict(value), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def task_text(task: Mapping[str, Any]) -> str:
    """One item of the list under `tasks:`."""
    return yaml_text({"tasks": [dict(task)]}).removeprefix("tasks:\n")
