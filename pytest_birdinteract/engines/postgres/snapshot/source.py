"""A PostgreSQL database to make a set from.

One read-only transaction serves pg_dump, our own reading of rows, and the queries that check the copy, so
all of them see the same state.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO
from zoneinfo import available_timezones

import psycopg2
from psycopg2 import errors
from psycopg2.extensions import make_dsn

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.secrets import hide_secret_args
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.engines.postgres.access import TIME_ZONE
from pytest_birdinteract.engines.postgres.hosting import locales, own_settings
from pytest_birdinteract.engines.postgres.hosting.installation import find_dump_programs
from pytest_birdinteract.engines.postgres.hosting.server import (
    AdminConnection,
    connection_refusal,
    describe,
    parse_url,
)
from pytest_birdinteract.engines.postgres.snapshot.archive import Archive
from pytest_birdinteract.engines.postgres.snapshot.catalog import Relation, SourceCatalog
from pytest_birdinteract.engines.postgres.snapshot.plan import Plan
from pytest_birdinteract.engines.postgres.snapshot.tables import OwnSql
from pytest_birdinteract.engines.running import TIMED_OUT, failure
from pytest_birdinteract.engines.scratch import Scratch
from pytest_birdinteract.engines.snapshot import Snapshot, nothing_to_copy, result_of, row_counts
from pytest_birdinteract.sql.tokens import quote_name

# The login's own values, which the connection has overruled by the time that it can ask.
_AT_LOGIN = "SELECT reset_val FROM pg_catalog.pg_settings WHERE name = %s"
_SEARCH_PATH = "SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))::text"
_SETTINGS = """
    SELECT split_part(entry, '=', 1), substring(entry, '=(.*)')
    FROM pg_db_role_setting, unnest(setconfig) AS entry
    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
        AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
    ORDER BY setrole <> 0, setdatabase <> 0"""
# Values must come in the forms that any server reads back exactly.
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL row_security = on;
    SET LOCAL synchronize_seqscans = off; SET LOCAL cursor_tuple_fraction = 1"""
_SET = "SELECT pg_catalog.set_config(%s, %s, true)"
# Foreign servers would let the copy reach other databases, and their user mappings hold passwords.
_UNWANTED = (
    "SELECT tableoid, oid FROM pg_foreign_data_wrapper UNION SELECT tableoid, oid FROM pg_event_trigger"
)
_SCHEMAS = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema$' ORDER BY oid"
_DIGEST = "SELECT count(*), sum(pg_catalog.hashtextextended(ROW(birdi.*)::text, 0)) FROM ({}) AS birdi"
_SECONDS_TO_RECOMPUTE = 60


class PostgresSource:
    """A PostgreSQL database to make a set from. It holds a read-only connection until it is closed."""

    dialect: DialectName = "postgresql"

    def __init__(self, url: str) -> None:
        self._login = parse_url(url)
        try:
            self._source = AdminConnection(make_dsn(None, **self._login))
        except psycopg2.Error as error:
            raise connection_refusal(error) from None
        self.name = plain_name(self._source.connection.info.dbname, "main")
        self.file_name = f"{self.name}.sql"
        self._search_path: list[str] = []
        self._at_login: list[tuple[str, str]] = []

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        try:
            self._begin()
            return self._snapshot(target, excluded)
        except psycopg2.Error as error:
            raise UsageError(
                f"Cannot read the database {self.name}: {describe(error)}. Check the login's rights."
            ) from None

    def read(self, queries: Sequence[str], seconds: float) -> SqlResult:
        source = self._source
        try:
            with self._as_at_login(seconds):
                for query in queries[:-1]:
                    source.run(query)
                source.run(f"DECLARE birdi NO SCROLL CURSOR FOR {queries[-1]}")
                return result_of(self._fetched(Deadline(seconds)))
        except (errors.QueryCanceled, TimeoutError):
            return TIMED_OUT
        except psycopg2.Error as error:
            return failure(describe(error))
        except (ValueError, OverflowError, RecursionError) as error:  # Such as the year 10000.
            return failure(str(error))

    def close(self) -> None:
        self._source.close()

    def _fetched(self, deadline: Deadline) -> Iterator[Row]:
        while rows := self._source.rows("FETCH 1000 FROM birdi"):
            yield from rows
            if (seconds := deadline.time_left()) <= 0:
                raise TimeoutError
            self._source.rows(_SET, "statement_timeout", str(math.ceil(seconds * 1000)))

    def _begin(self) -> None:
        source = self._source
        source.run(_BEGIN)
        self._search_path = source.column(_SEARCH_PATH)
        self._at_login = [(name, source.value(_AT_LOGIN, name)) for name in (TIME_ZONE, "DateStyle")]
        # The catalog's functions then spell every name in full.
        source.run("SET LOCAL search_path = pg_catalog")

    @contextmanager
    def _as_at_login(self, seconds: float = 0) -> Iterator[None]:
        """With the login's own settings. Its end undoes an error, and releases the locks."""
        source = self._source
        settings = own_settings.carried(source, self._at_login) | {
            "search_path": ", ".join(map(quote_name, self._search_path)),
            "statement_timeout": str(math.ceil(seconds * 1000)),
        }
        source.run("SAVEPOINT birdi")
        try:
            for name, value in settings.items():
                source.rows(_SET, name, value)
            yield
        finally:
            if not source.connection.closed:
                source.run("ROLLBACK TO birdi; RELEASE birdi")

    def _snapshot(self, target: Path, patterns: Sequence[str]) -> Snapshot:
        source = self._source
        plan = Plan(SourceCatalog(source), patterns, source.rows(_UNWANTED), self._may_read, self._is_current)
        notes = list(plan.notes())
        counted = [each for each in plan.kept if _is_counted(each, plan)]
        candidates = (*sorted(counted, key=lambda each: not each.is_table), *plan.incomplete)
        if not (table := next(filter(self._has_rows, candidates), None)):
            raise nothing_to_copy(self.name, notes)
        timezone, settings = self._settings(notes)
        with target.open("wb") as dump, closing(Scratch()) as scratch:
            dump.write(locales.comment_for(source).encode())
            _write(dump, settings)
            self._dump(dump, plan, scratch.path)
        return Snapshot(
            table.sql,
            notes,
            {"sql": target.name, **({"timezone": timezone} if timezone else {})},
            row_counts({each.names[0]: each.sql for each in counted}) | locales.SORT_CHECK,
            {each.name for each in plan.incomplete},
        )

    def _has_rows(self, relation: Relation) -> bool:
        with self._as_at_login():
            return bool(self._source.rows(f"SELECT FROM {relation.sql} LIMIT 1"))

    def _may_read(self, view: Relation) -> bool:
        """A grant is not enough if the view calls a function, or reads, with the caller's rights."""
        try:
            with self._as_at_login():
                names = ", ".join(map(quote_name, view.readable_columns))
                self._source.run(f"SELECT {names} FROM {view.sql} LIMIT 0")
        except psycopg2.Error as error:
            return not isinstance(error, errors.InsufficientPrivilege)
        return True

    def _is_current(self, view: Relation) -> bool:
        """Whether a materialized view has the rows that its query gives now."""
        stored, computed = (
            self.read([_DIGEST.format(query)], _SECONDS_TO_RECOMPUTE).rows
            for query in (f"TABLE {view.sql}", view.definition.rstrip(";"))
        )
        return stored is not None and stored == computed

    def _settings(self, notes: list[str]) -> tuple[str | None, list[str]]:
        """The time zone if YAML can name it, and the statements that set all else."""
        source = self._source
        values = own_settings.carried(source, [*source.rows(_SETTINGS), *self._at_login])
        if secret := [name for name, value in values.items() if hide_secret_args(value, name) != value]:
            notes.append(f"These settings look like secrets, and were left out: {some_of(secret)}.")
        timezone = (
            values.pop(TIME_ZONE) if values[TIME_ZONE] in available_timezones() - {"localtime"} else None
        )
        lists = {name: [value] for name, value in values.items() if name not in secret}
        lists["search_path"] = self._search_path or [""]
        statements = [
            f"ALTER DATABASE {quote_name(self.name)} SET {quote_name(name)} TO "
            + ", ".join(source.value("SELECT quote_literal(%s)", item) for item in items)
            for name, items in sorted(lists.items())
        ]
        return timezone, statements

    def _dump(self, dump: IO[bytes], plan: Plan, folder: Path) -> None:
        source = self._source
        own = OwnSql(source, plan)
        options = [
            f"--snapshot={source.value('SELECT pg_export_snapshot()')}",
            *(f"--exclude-table={each.sql}" for each in own.skipped_relations),
            *(f"--exclude-table-data={each.sql}" for each in own.skipped_rows),
        ]
        archive = Archive(find_dump_programs(source.major_version), folder, self._login, options)
        entries = archive.entries_without(own.skipped_objects)
        # A function's author may have had other schemas on the path than the login has.
        schemas = dict.fromkeys([*self._search_path, *source.column(_SCHEMAS)])
        set_path = f"SET search_path = {', '.join(map(quote_name, schemas))}"
        if own.tables:
            late = archive.entries_after(plan.catalog.with_dependents(each.id for each in plan.rebuilt))
            archive.write(dump, [each for each in entries if each not in late], ["pre-data"], set_path)
            _write(dump, own.tables)
            archive.write(dump, [each for each in entries if each in late], ["pre-data"], set_path)
        if own.rows:
            archive.write(dump, entries, ["data"] if own.tables else ["pre-data", "data"], set_path)
            for rows in own.rows:
                dump.write(f"COPY {rows.into} FROM stdin;\n".encode())
                with self._as_at_login(), source.connection.cursor() as cursor:
                    cursor.copy_expert(f"COPY ({rows.query}) TO STDOUT", dump)
                dump.write(b"\\.\n\n")
        archive.write(dump, entries, ["post-data"] if own.rows else [], set_path)
        _write(dump, own.last)


def _is_counted(relation: Relation, plan: Plan) -> bool:
    """Whether its stored rows must be those that the login gets by its name."""
    if relation.of_extension or relation in plan.incomplete:
        return False
    if relation.is_table:
        door = plan.doors[relation]
        return door is relation or (relation.granted and not (door.filtered or relation.filtered))
    return relation in plan.frozen or (relation.kind == "m" and relation.populated)


def _write(dump: IO[bytes], statements: Sequence[str]) -> None:
    dump.write("".join(f"{statement};\n" for statement in statements).encode() + b"\n")
