"""Answers to our own questions about a state, which also hold for a copy where SQL has left things alone."""

import sqlite3
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pytest_birdinteract.engines.sqlite.limits import stay_in_the_copy

T = TypeVar("T")
Answers = dict[Hashable, Any]

SCHEMA = "sqlite_master"
"""The table that every change of the schema writes to."""

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
# A table can get a name that the authorizer is not told, and a module can write anywhere.
_UNTRACEABLE = (sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_CREATE_VTABLE)


def answer(answers: Answers, question: Hashable, ask: Callable[[], T]) -> T:
    if question not in answers:
        answers[question] = ask()
    found: T = answers[question]
    return found


class CopyAnswers:
    """The authorizer of a copy. It notes what SQL may have written to, so as to know which answers hold."""

    def __init__(self, of_the_state: Answers) -> None:
        self._answers = of_the_state
        self._touched: set[str] = set()
        self._untraceable = False

    def __call__(self, action: int, first: str | None, second: str | None, *_where: str | None) -> int:
        if action == sqlite3.SQLITE_PRAGMA:
            # It changes what a generated column reads as.
            self._untraceable |= (first or "").lower() == "case_sensitive_like"
        elif action not in _READING:
            self._touched.update(name.lower() for name in (first, second) if name)
            self._untraceable |= action in _UNTRACEABLE or "sqlite_dbpage" in self._touched
        return stay_in_the_copy(action, first, second)

    def about(self, table: str, question: Hashable, ask: Callable[[], T]) -> T:
        """An answer that rests on nothing but this table, which must be an ordinary one or `SCHEMA`."""
        if self._untraceable or table.lower() in self._touched:
            return ask()
        return answer(self._answers, (table, question), ask)
