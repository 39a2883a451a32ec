"""The text of a new set's `tasks.yaml`."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.sets.init.questions import NewTask
from pytest_birdinteract.sets.own.writing import task_text, yaml_text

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
    # The order of rows is graded if the gold has an ORDER BY. To turn that off:
    # conditions: {{order: false}}
    # What the simulated user says if the agent asks:
    # ambiguities:
    #   - term: rows
    #     answer: Count every row, repeated ones too.
    # A second request, once the first is answered:
    # follow_up:
    #   request: ...
    #   gold: ...
"""
_START_OF_TASK = re.compile(r"^\n(?=  - )", re.MULTILINE)


def task_file(database: Mapping[str, Any], questions: Sequence[NewTask], filled_table: str) -> str:
    """With no questions, it has a sample task that counts the rows of `filled_table`."""
    definition = yaml_text({"database": dict(database)})
    definition = definition.replace("\n  sample_rows: true", f"\n{_SAMPLE_ROWS}  sample_rows: true")
    tasks = [task_text(question.task) for question in questions]
    if not tasks:
        request = f"How many rows does the table {filled_table.replace(chr(34), '')} have?"
        sample = {
            "id": f"{database['name']}_1",
            "request": request,
            "gold": f"SELECT count(*) FROM {filled_table}",
        }
        tasks = [_SAMPLE_TASK.format(task=task_text(sample))]
    return f"{_OPENING}{definition}\ntasks:\n" + "".join(f"\n{task}" for task in tasks)


def with_tasks_left_out(text: str, reasons: Mapping[int, str]) -> str:
    """A task file in which the tasks at these positions are comments. No line moves."""
    head, *tasks = _START_OF_TASK.split(text)
    return head + "".join(
        f"  # Left out: {ascii(reasons[position])[1:-1]}\n{textwrap.indent(task, '# ')}"
        if position in reasons
        else f"\n{task}"
        for position, task in enumerate(tasks)
    )
