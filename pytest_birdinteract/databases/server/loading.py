"""Loads a database's dumps into an empty PostgreSQL database."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator

import psycopg2
from psycopg2 import errorcodes

from pytest_birdinteract.databases.server import dump_rules
from pytest_birdinteract.databases.server.admin import Admin, describe
from pytest_birdinteract.databases.server.dump_files import Dump, load_in_any_order, read_dumps
from pytest_birdinteract.databases.server.statements import Statement
from pytest_birdinteract.databases.server.templates import database_emptiness
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.task import Database

_BATCH_CHARACTERS = 250_000
_TRANSACTION_CHARACTERS = 16_000_000
_INSERT = re.compile(r"INSERT\b", re.IGNORECASE)
_CHANGES_NO_ROWS = re.compile(r"(?:CREATE|ALTER|COMMENT|SET)\b|SELECT pg_catalog\.set", re.IGNORECASE)
_NEEDS_ANOTHER_FILE = {
    errorcodes.UNDEFINED_TABLE,
    errorcodes.UNDEFINED_COLUMN,
    errorcodes.UNDEFINED_FUNCTION,
    errorcodes.UNDEFINED_OBJECT,
    errorcodes.INVALID_SCHEMA_NAME,
    errorcodes.INVALID_FOREIGN_KEY,
    errorcodes.FOREIGN_KEY_VIOLATION,
}
_SEQUENCE_QUERIES = """
    SELECT format('SELECT %s, last_value, is_called FROM %s', oid, oid::regclass)
    FROM pg_class WHERE relkind = 'S'
"""


def load_database(dsn: str, target: str, database: Database) -> None:
    """Raises `UsageError`, after which `target` is half loaded and must not be used."""
    dumps = read_dumps(database)
    with Admin(dsn, target) as admin:
        load_in_any_order([_Script(dump, admin, alone=len(dumps) == 1) for dump in dumps])
    with Admin(dsn, target) as admin:
        if fault := database_emptiness(admin):
            raise UsageError(
                f"The database {database.name}, loaded from {database.dumps[0].parent}, {fault}. "
                "Get dumps that hold its data."
            )
        # Plans, and with them the order of unsorted rows, must not change when autovacuum gets to it.
        admin.run("VACUUM (FREEZE, ANALYZE)")


class _Script:
    """A file's statements run in their order, except that a foreign key waits for the table it names."""

    def __init__(self, dump: Dump, admin: Admin, alone: bool) -> None:
        self._dump = dump
        self._admin = admin
        self._alone = alone
        self._left = deque(_batches(dump_rules.statements_to_run(dump)))
        self._settings: list[str] = []
        self.waiting: UsageError | None = None

    def advance(self) -> bool:
        self._admin.reset_settings()
        for setting in self._settings:
            self._admin.run(setting)
        advanced, self.waiting = False, None
        foreign_keys = []
        while self._left:
            batch = self._left.popleft()
            error = self._attempt(batch)
            if error is None:
                advanced = True
            elif len(batch) > 1:
                half = len(batch) // 2
                self._left.extendleft((batch[half:], batch[:half]))
            else:
                self.waiting = self._explain(batch[0], error)
                if error.pgcode not in _NEEDS_ANOTHER_FILE:
                    raise self.waiting
                if not dump_rules.FOREIGN_KEY.match(batch[0].text):
                    self._left.appendleft(batch)
                    break
                foreign_keys.append(batch)
        self._left.extendleft(reversed(foreign_keys))
        return advanced

    def _attempt(self, batch: list[Statement]) -> psycopg2.Error | None:
        """A failure leaves nothing behind, not even a gap in the ids that a later attempt generates."""
        first = batch[0]
        single = len(batch) == 1
        sequences = (
            [] if single and (self._alone or _CHANGES_NO_ROWS.match(first.text)) else self._sequences()
        )
        try:
            with self._admin.connection.cursor() as cursor:
                if first.data is None:
                    cursor.execute("\n;".join(statement.text for statement in batch))
                else:
                    cursor.copy_expert(first.text, io.StringIO(first.data), size=65_536)
        except psycopg2.Error as error:
            if self._admin.connection.closed:
                raise self._explain(first, error) from None
            for state in sequences:
                self._admin.rows("SELECT setval(%s::oid::regclass, %s, %s)", *state)
            return None if single and dump_rules.is_harmless(self._admin, first.text, error) else error
        self._settings += [each.text for each in batch if dump_rules.SETTING.match(each.text)]
        return None

    def _sequences(self) -> list[tuple[int, int, bool]]:
        queries = self._admin.column(_SEQUENCE_QUERIES)
        return self._admin.rows(" UNION ALL ".join(queries)) if queries else []

    def _explain(self, statement: Statement, error: psycopg2.Error) -> UsageError:
        row = re.search(r"^COPY .*?, line (\d+)", error.diag.context or "", re.MULTILINE)
        lines_on = statement.text.count("\n") + int(row[1]) if row and statement.data else 0
        return self._dump.error(statement.offset, statement.text, describe(error), lines_on)


def _batches(statements: Iterable[Statement]) -> Iterator[list[Statement]]:
    """A batch goes to the server as one transaction: adjacent INSERTs, or what BEGIN and COMMIT enclose."""
    batch: list[Statement] = []
    enclosed = False
    for statement in statements:
        begins, commits = dump_rules.BEGIN.match(statement.text), dump_rules.COMMIT.match(statement.text)
        joins = (
            statement.data is None and not (begins or commits) and (enclosed or _INSERT.match(statement.text))
        )
        most = _TRANSACTION_CHARACTERS if enclosed else _BATCH_CHARACTERS
        if batch and (not joins or statement.offset - batch[0].offset > most):
            yield batch
            batch = []
        if begins or commits:
            enclosed = bool(begins)
        elif joins:
            batch.append(statement)
        else:
            yield [statement]
    if batch:
        yield batch
