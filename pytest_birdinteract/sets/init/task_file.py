"""The text of a new set's `tasks.yaml`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from pytest_birdinteract.sets.init.questions import NewTask

_OPENING = """\
# Check this file with `birdi validate`. For every key that it may have: birdi validate --schema
grading: strict

"""
_SAMPLE_ROWS = """\
  # The schema text shows the first rows of each table, so those rows go to the model's provider.
"""
_SAMPLE_TASK = """\
  # A sample, to replace with your own. A task needs a request, and the SQL that answers it: its gold.
{task}\
    # To grade the order of the rows too:
    # conditions: {{order: true}}
    # What the simulated user says if the agent asks:
    # ambiguities:
    #   - term: rows
    #     answer: Count every row, repeated ones too.
    # A second request, once the first is answered:
    # follow_up:
    #   request: ...
    #   gold: ...
"""
# YAML would take these for line breaks, in any style but double quotes.
_ODD_BREAK = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    """A writer of YAML that indents its lists, and keeps text of several lines as a block."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = (
            '"' if _ODD_BREAK.search(text) else "|" if "\n" in text or re.search("'|: | #", text) else None
        )
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def task_file(database: Mapping[str, Any], questions: Sequence[NewTask], filled_table: str) -> str:
    """With no questions, it has a sample task that counts the rows of `filled_table`."""
    definition = _yaml({"database": dict(database)})
    definition = definition.replace("  sample_rows:", f"{_SAMPLE_ROWS}  sample_rows:")
    tasks = [_item([question.task]) for question in questions]
    if not tasks:
        request = f"How many rows does the table {filled_table.replace(chr(34), '')} have?"
        sample = {
            "id": f"{database['name']}_1",
            "request": request,
            "gold": f"SELECT count(*) FROM {filled_table}",
        }
        tasks = [_SAMPLE_TASK.format(task=_item([sample]))]
    return f"{_OPENING}{definition}\ntasks:\n" + "\n".join(tasks)


def _yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def _item(tasks: list[dict[str, Any]]) -> str:
    """A list's items, indented as under `tasks`."""
    return _yaml({"tasks": tasks}).removeprefix("tasks:\n")
