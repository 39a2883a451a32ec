"""Loads a database's dumps into an empty PostgreSQL database, and then has its loaders run."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

import psycopg2
from psycopg2 import errorcodes, extensions

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.dump_files import (
    NEVER_COMMITTED,
    UNSUPPORTED,
    Dump,
    load_in_any_order,
    read_dumps,
)
from pytest_birdinteract.engines.postgres.hosting import own_settings
from pytest_birdinteract.engines.postgres.hosting.dumps import PostgresDump, newer_server_fix, source_version
from pytest_birdinteract.engines.postgres.hosting.loaders import run_loaders
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection, describe
from pytest_birdinteract.engines.postgres.hosting.statements import Statement, split_dump
from pytest_birdinteract.engines.postgres.hosting.templates import database_emptiness
from pytest_birdinteract.sql.tokens import quote_name

_BATCH_CHARACTERS = 250_000
_TRANSACTION_CHARACTERS = 16_000_000
_STATEMENTS_AT_ONCE = 1000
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

_NAME = r'(?:"[^"]*"|[\w$])+'
_ARGUMENTS = r"\((?:[^()]|\([^()]*\))*\)"
_QUALIFIED = rf"{_NAME}(?:\s*\.\s*{_NAME})*"


def _pattern(*choices: str) -> re.Pattern[str]:
    return re.compile("|".join(choices).replace(" ", r"\s+"), re.IGNORECASE | re.DOTALL)


_SETTING = _pattern(r"(?:RE)?SET\b", r"SELECT (?:pg_catalog\.)?set_config\b")
_BEGIN = _pattern(r"(?:BEGIN|START TRANSACTION)\b")
_COMMIT = _pattern(r"(?:COMMIT|END)\b")
_FOREIGN_KEY = _pattern(rf"ALTER TABLE .*?\bADD (?:CONSTRAINT {_NAME} )?FOREIGN KEY\b")

_LEFT_OUT = _pattern(
    # One role comes to own everything, so the dump's roles and their rights mean nothing here.
    rf'ALTER(?!.* RENAME ) (?:"[^"]*"|{_ARGUMENTS}|[^,("])* OWNER TO {_NAME}\s*\Z',
    r"(?:GRANT|REVOKE|ALTER DEFAULT PRIVILEGES|(?:RE)?SET (?:SESSION AUTHORIZATION|ROLE))\b",
    # A dump loads into the database that it is given, and changes nothing else on the server.
    r"(?:CREATE|ALTER|DROP|COMMENT ON) (?:DATABASE|ROLE|GROUP|SYSTEM|TABLESPACE|USER(?! MAPPING))\b",
    # The planner's statistics are gathered anew, and only version 18 and later could read these.
    r"SELECT \* FROM pg_catalog\.pg_restore_\w+_stats\(",
    r"SET (?:client_encoding|default_tablespace)\b",
    r"\\(?:restrict|unrestrict|c|connect|encoding|echo|qecho|set|unset|pset|timing)\b",
)
_REFUSED = _pattern(r"\\", r"ROLLBACK\b", r"ABORT\b")
_SQLITE_ONLY = _pattern(r"PRAGMA\b")
_NOT_POSTGRESQL = "it is for SQLite, not PostgreSQL. In a YAML set, give the database `dialect: sqlite`"
_CONNECT = _pattern(r"\\c(?:onnect)?\b")
_DATABASE_SETTING = _pattern(
    rf"ALTER DATABASE {_NAME} (?P<clause>(?:RE)?SET (?P<name>TIME ZONE|{_QUALIFIED}).*)"
)
_EXTENSION = _pattern(rf"CREATE EXTENSION (?:IF NOT EXISTS )?({_NAME})")
# Version 14 gives the first code for an extension that is not installed, and later ones the second.
_NOT_INSTALLED = (errorcodes.UNDEFINED_FILE, errorcodes.FEATURE_NOT_SUPPORTED)
_CLAUSE_LEFT_OUT = _pattern(
    rf"(CREATE SCHEMA (?:IF NOT EXISTS )?{_NAME}) AUTHORIZATION {_NAME}",
    # A restart of the server would empty such a table, in the template too.
    r"(CREATE) UNLOGGED\b",
)
_ENUM = _pattern(rf"CREATE TYPE ({_QUALIFIED}) (AS ENUM\b.*)")
_HARMLESS = {
    # A setting of another version, or a policy for an unknown role. No policy applies to a table's owner.
    errorcodes.UNDEFINED_OBJECT: _pattern(r"SET (?!CONSTRAINTS)", "CREATE POLICY ", "ALTER DATABASE "),
    # A value of another version or operating system, such as a locale.
    errorcodes.INVALID_PARAMETER_VALUE: _pattern(
        rf'ALTER DATABASE {_NAME} SET (?!"?time\s*zone|"?datestyle)\S'
    ),
    errorcodes.DUPLICATE_SCHEMA: _pattern(rf"CREATE SCHEMA {_NAME}\s*\Z"),
    errorcodes.DUPLICATE_OBJECT: _pattern("CREATE EXTENSION "),
    errorcodes.INSUFFICIENT_PRIVILEGE: _pattern(
        "COMMENT ON (?:EXTENSION|SCHEMA) ",
        # A built-in setting that only a superuser may change is not one that a task's session gets.
        rf'ALTER DATABASE {_NAME} SET "?\w++"?(?![".])',
    ),
}


def load_database(dsn: str, target: str, database: Database) -> None:
    """Raises `UsageError`, after which `target` is half loaded and must not be used."""
    dumps = read_dumps(database, PostgresDump)
    with AdminConnection(dsn, target) as admin:
        if database.timezone:
            _set_time_zone(admin, target, database)
        load_in_any_order([_Restore(dump, admin, database, alone=len(dumps) == 1) for dump in dumps])
        run_loaders(admin, database)
    with AdminConnection(dsn, target) as admin:
        if fault := database_emptiness(admin):
            source = ", ".join(database.loaders) or database.dumps[0].parent
            fix = (
                "Have the loader add rows, and commit" if database.loaders else "Get dumps that hold its data"
            )
            raise UsageError(f"The database {database.name}, loaded from {source}, {fault}. {fix}.")
        # Plans, and with them the order of unsorted rows, must not change when autovacuum gets to it.
        admin.run("VACUUM (FREEZE, ANALYZE)")


def _set_time_zone(admin: AdminConnection, target: str, database: Database) -> None:
    try:
        admin.rows("SELECT set_config('TimeZone', %s, false)", database.timezone)
    except psycopg2.DataError:
        raise UsageError(
            f"This PostgreSQL does not know {database.timezone!r}, the time zone of {database.name}. "
            "Give `timezone` a name from pg_timezone_names."
        ) from None
    admin.run("ALTER DATABASE {} SET TimeZone FROM CURRENT", target)


class _Restore:
    """A dump that is being loaded into PostgreSQL.

    A file's statements run in their order, except that a foreign key waits for the table it names.
    """

    def __init__(self, dump: Dump, admin: AdminConnection, database: Database, alone: bool) -> None:
        self._dump = dump
        self._admin = admin
        self._alone = alone
        target = admin.connection.info.dbname
        self._unread = _batches(_statements_to_run(dump, target, database))
        self._left: deque[list[Statement]] = deque()
        self._settings: list[str] = []
        self.waiting: UsageError | None = None

    def advance(self) -> bool:
        self._admin.reset_settings()
        for setting in (own_settings.ADOPT_ALL, *self._settings):
            self._admin.run(setting)
        advanced, self.waiting = False, None
        foreign_keys = []
        while batch := self._left.popleft() if self._left else next(self._unread, None):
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
                if not _FOREIGN_KEY.match(batch[0].text):
                    self._left.appendleft(batch)
                    break
                foreign_keys.append(batch)
            del batch  # It would sit in memory beside the next one.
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
                    _send(cursor, batch)
                else:
                    first.data.seek(0)
                    cursor.copy_expert(first.text, first.data, size=65_536)
        except psycopg2.Error as error:
            if self._admin.connection.closed:
                raise self._explain(first, error) from None
            for state in sequences:
                self._admin.rows("SELECT setval(%s::oid::regclass, %s, %s)", *state)
            return None if single and _is_harmless(self._admin, first.text, error) else error
        self._settings += [each.text for each in batch if _SETTING.match(each.text)]
        return None

    def _sequences(self) -> list[tuple[int, int, bool]]:
        queries = self._admin.column(_SEQUENCE_QUERIES)
        return self._admin.rows(" UNION ALL ".join(queries)) if queries else []

    def _explain(self, statement: Statement, error: psycopg2.Error) -> UsageError:
        row = re.search(r"^COPY .*?, line (\d+)", error.diag.context or "", re.MULTILINE)
        lines_on = statement.text.count("\n") + int(row[1]) if row and statement.data else 0
        fix = ""
        if error.pgcode in _NOT_INSTALLED and (extension := _EXTENSION.match(statement.text)):
            fix = (
                f"Install the extension {extension[1]} for PostgreSQL {self._admin.major_version}, or use a "
                "server that has it: `birdi setup SET --db URL`, and then --birdi-db=URL."
            )
        elif (source := source_version(self._dump.path)) > self._admin.major_version:
            fix = (
                f"The dump is from PostgreSQL {source}, and this server runs {self._admin.major_version}, "
                f"which may not know its SQL. {newer_server_fix(source)}"
            )
        return self._dump.error(statement.line + lines_on, statement.text, describe(error), fix)


def _send(cursor: extensions.cursor, batch: list[Statement]) -> None:
    """As one transaction. A long one goes in parts, since its text would take several times its size."""
    parts = range(0, len(batch), _STATEMENTS_AT_ONCE)
    texts = ("\n;".join(each.text for each in batch[at : at + _STATEMENTS_AT_ONCE]) for at in parts)
    if len(parts) == 1:
        return cursor.execute(next(texts))
    cursor.execute("BEGIN")
    try:
        for text in texts:
            cursor.execute(text)
    finally:
        if not cursor.connection.closed:
            cursor.execute("COMMIT")  # After an error, this rolls back.


def _for_target(setting: re.Match[str], target: str, database: Database) -> list[str]:
    """What runs in place of an ALTER DATABASE ... SET. A time zone holds at once, for later rows."""
    name = re.sub(r'["\s]', "", setting["name"]).lower()
    if not own_settings.is_carried(name) or (database.timezone and name in ("timezone", "all")):
        return []
    return [f"ALTER DATABASE {quote_name(target)} {setting['clause']}", own_settings.ADOPT_TIME_ZONE]


def _statements_to_run(dump: Dump, target: str, database: Database) -> Iterator[Statement]:
    connected_to = transaction = None
    for statement in split_dump(dump):
        text = statement.text
        if _CONNECT.match(text):
            if connected_to not in (None, text):
                raise dump.error(statement.line, text, "it holds several databases. Dump one with pg_dump")
            connected_to = text
            yield Statement(statement.line, own_settings.ADOPT_ALL)
        if setting := _DATABASE_SETTING.match(text):
            yield from (Statement(statement.line, sql) for sql in _for_target(setting, target, database))
        if _LEFT_OUT.match(text):
            continue
        if _REFUSED.match(text):
            raise dump.error(statement.line, text, UNSUPPORTED)
        if _SQLITE_ONLY.match(text):
            raise dump.error(statement.line, text, _NOT_POSTGRESQL)
        if _BEGIN.match(text):
            transaction = statement
        elif _COMMIT.match(text):
            transaction = None
        if clause := _CLAUSE_LEFT_OUT.match(text):
            statement = statement._replace(text=(clause[1] or clause[2]) + text[clause.end() :])
        yield statement
    if transaction:
        raise dump.error(transaction.line, transaction.text, NEVER_COMMITTED)


def _batches(statements: Iterable[Statement]) -> Iterator[list[Statement]]:
    """A batch goes to the server as one transaction: adjacent INSERTs, or what BEGIN and COMMIT enclose."""
    batch: list[Statement] = []
    enclosed, size = False, 0
    for statement in statements:
        begins, commits = _BEGIN.match(statement.text), _COMMIT.match(statement.text)
        joins = (
            statement.data is None and not (begins or commits) and (enclosed or _INSERT.match(statement.text))
        )
        most = _TRANSACTION_CHARACTERS if enclosed else _BATCH_CHARACTERS
        if batch and (not joins or size > most):
            yield batch
            batch, size = [], 0
        if begins or commits:
            enclosed = bool(begins)
        elif joins:
            batch.append(statement)
            size += len(statement.text)
        else:
            yield [statement]
    if batch:
        yield batch


def _is_harmless(admin: AdminConnection, statement: str, error: psycopg2.Error) -> bool:
    if error.pgcode == errorcodes.DUPLICATE_OBJECT and (enum := _ENUM.match(statement)):
        return _has_same_labels(admin, name=enum[1], definition=enum[2])
    pattern = _HARMLESS.get(error.pgcode or "")
    return bool(pattern and pattern.match(statement))


def _has_same_labels(admin: AdminConnection, name: str, definition: str) -> bool:
    """Whether a repeated enum has the same labels. If not, the files' order would decide how it sorts."""
    labels = "SELECT enumlabel FROM pg_enum WHERE enumtypid = %s::regtype ORDER BY enumsortorder"
    admin.run("BEGIN")
    try:
        existing = admin.column(labels, name)
        admin.run(f"ALTER TYPE {name} RENAME TO birdi_first_definition; CREATE TYPE {name} {definition}")
        return admin.column(labels, name) == existing
    finally:
        admin.run("ROLLBACK")
