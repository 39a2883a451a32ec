"""Valid YAML that does not mean what its author typed."""

import re
from collections.abc import Sequence
from typing import Any

from pytest_birdinteract.datasets.problems import Place, Problems, quoted

_SQL_KEYS = frozenset({"gold", "preprocess_sql", "clean_up_sql", "clean_up_sqls"})
_SENTENCE_KEYS = frozenset({"request", "clear_request", "term", "answer", "description", "definition", "sql"})
_LINE_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|/\*.*?\*/|(--[^\n]*)""", re.DOTALL)
_NOT_A_WORD = re.compile(r"\W+")


def check_scalar(event: Any, key: str, lines: Sequence[str], place: Place, problems: Problems) -> None:
    """`event` is the parser's, for a value of `key` in the file whose lines are `lines`."""
    start, end = event.start_mark, event.end_mark
    may_be_folded = key in _SQL_KEYS and event.style != "|" and end.line > start.line
    if may_be_folded and _comment_swallows_a_line(event.value, lines[start.line : end.line + 1]):
        problems.add(
            place,
            "YAML joins these lines, so the -- comment swallows the SQL after it. Write it as a `|` block.",
        )
    if not event.style and event.value and (key in _SQL_KEYS or key in _SENTENCE_KEYS):
        rest = lines[end.line][end.column :]
        if rest.startswith(" #") and not event.value.endswith((".", "?", "!", ";")):
            problems.warnings.append(
                f"{place}: YAML drops {quoted(rest.strip())} as a comment. "
                "Quote the text or, if it is a comment, put two spaces before it."
            )


def _comment_swallows_a_line(sql: str, lines: Sequence[str]) -> bool:
    # Only letters are compared, because quoting changes the signs.
    written = [_NOT_A_WORD.sub("", line) for line in lines]
    comments = (_NOT_A_WORD.sub("", comment) for comment in _LINE_COMMENT.findall(sql))
    return not all(any(comment in line for line in written) for comment in comments)
