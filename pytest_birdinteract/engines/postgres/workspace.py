"""The `Workspace` for PostgreSQL. The server itself enforces every constraint on the rows that are loaded."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import psycopg2
from psycopg2 import errorcodes, extensions

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.engines.postgres.clock import unpin
from pytest_birdinteract.engines.workspace import (
    MOST_ROWS,
    MOST_WATCHED,
    Column,
    Data,
    ForeignKey,
    NamedRow,
    SchemaObject,
    SqlFailed,
    TableShape,
    Workspace,
    literal,
)
from pytest_birdinteract.sql.tokens import (
    code_tokens,
    quote_name,
    split_at_semicolons,
    statements_in,
    with_replacements,
)

# It gives NULL on a copy that no workspace has used.
_SETUP = """
SET jit = off; SET max_parallel_workers_per_gather = 0; SET synchronize_seqscans = off;
SET client_min_messages = notice; SET birdi.watched = 0; DEALLOCATE ALL;
SELECT setval(to_regclass('birdi_workspace.ticks'), 1, false)"""
_HELPERS = f"""
CREATE SCHEMA birdi_workspace;
CREATE SEQUENCE birdi_workspace.ticks;
CREATE FUNCTION birdi_workspace.watch(number int, value anyelement) RETURNS anyelement LANGUAGE plpgsql AS
$$ BEGIN
    IF set_config('birdi.watched', (current_setting('birdi.watched')::int + 1)::text, true)::int
    > {MOST_WATCHED} THEN RAISE 'Too much to watch.'; END IF;
    RAISE NOTICE 'birdi_watch % %', number, value; RETURN value;
END $$;
CREATE FUNCTION birdi_workspace.add_each(statement text, waiting jsonb) RETURNS void LANGUAGE plpgsql AS
$$ DECLARE one jsonb; BEGIN
    BEGIN EXECUTE statement USING waiting; RETURN; EXCEPTION WHEN OTHERS THEN NULL; END;
    FOR one IN SELECT jsonb_array_elements(waiting) LOOP
        BEGIN EXECUTE statement USING jsonb_build_array(one); EXCEPTION WHEN OTHERS THEN NULL; END;
    END LOOP;
END $$"""

_SCHEMAS = """(SELECT oid FROM pg_namespace WHERE nspname !~ '^(pg_|birdi_(clock|workspace)$)'
    AND nspname <> 'information_schema')"""
_RELATIONS = f"(SELECT * FROM pg_class WHERE relnamespace IN {_SCHEMAS} AND NOT relispartition)"
_ROUTINES = f"""(SELECT * FROM pg_proc p WHERE pronamespace IN {_SCHEMAS} AND prokind IN ('f', 'p') AND NOT
    EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY k (number, place)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""

_COLUMNS = f"""
SELECT c.oid::regclass::text, lower(relname), attname::text,
    CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
    NOT attnotnull,
    ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = atttypid ORDER BY enumsortorder)
FROM {_RELATIONS} c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
WHERE relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY 1, attnum"""
_UNIQUE = f"""
SELECT indrelid::regclass::text, {_NAMES.format("indkey::int2[]", "indrelid")} FROM pg_index
WHERE indisunique AND indpred IS NULL AND indexprs IS NULL AND indrelid IN (SELECT oid FROM {_RELATIONS} c)
ORDER BY indisprimary DESC, 2"""
_FOREIGN_KEYS = f"""
SELECT conrelid::regclass::text, {_NAMES.format("conkey", "conrelid")}, confrelid::regclass::text,
    {_NAMES.format("confkey", "confrelid")}
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY 1, 2"""
_OBJECTS = f"""
SELECT 'table', c.oid::regclass::text, lower(relname),
    coalesce((SELECT string_agg(pg_get_expr(adbin, adrelid), '; ') FROM pg_attrdef JOIN pg_attribute
        ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid AND attgenerated <> ''), ''),
    ARRAY(SELECT attname::text FROM pg_attribute LEFT JOIN pg_attrdef ON attrelid = adrelid AND attnum = adnum
        WHERE attrelid = c.oid AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%')), 0
FROM {_RELATIONS} c WHERE relkind IN ('r', 'p')
UNION ALL SELECT 'view', c.oid::regclass::text, lower(relname), pg_get_viewdef(c.oid),
    array_remove(ARRAY[nullif(relkind::text, 'v')], NULL), 0
FROM {_RELATIONS} c WHERE relkind IN ('v', 'm')
UNION ALL SELECT CASE WHEN prorettype = 'trigger'::regtype THEN 'other' WHEN prokind = 'p' THEN 'procedure'
    ELSE 'function' END, pronamespace::regnamespace || '.' || quote_ident(proname), lower(proname),
    pg_get_functiondef(p.oid), ARRAY(SELECT concat(lower(proargnames[place]), ' ', format_type(type, NULL))
        FROM unnest(proargtypes::oid[]) WITH ORDINALITY a (type, place) ORDER BY place), pronargdefaults
FROM {_ROUTINES} p
UNION ALL SELECT 'trigger', quote_ident(tgname), lower(relname), pg_get_triggerdef(t.oid), '{{}}', 0
FROM pg_trigger t JOIN {_RELATIONS} c ON c.oid = tgrelid WHERE NOT tgisinternal
UNION ALL SELECT 'index', indexrelid::regclass::text, lower(relname), pg_get_indexdef(indexrelid),
    ARRAY(SELECT CASE indkey[n - 1] WHEN 0 THEN '' ELSE pg_get_indexdef(indexrelid, n, true) END
        FROM generate_series(1, indnkeyatts) n) || indisunique::text || (indpred IS NOT NULL)::text, 0
FROM pg_index JOIN {_RELATIONS} c ON c.oid = indrelid
ORDER BY 1, 2, 4"""
_OUTLINE = f"""
SELECT c.oid::regclass::text, concat_ws(' ', relkind, relacl, relrowsecurity, reloptions,
    obj_description(c.oid), attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
    pg_get_expr(adbin, adrelid), col_description(c.oid, attnum))
FROM {_RELATIONS} c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum WHERE relkind <> 'i'
UNION ALL SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace IN {_SCHEMAS}
UNION ALL SELECT '', pg_get_indexdef(oid) FROM {_RELATIONS} c WHERE relkind = 'i'
UNION ALL SELECT enumtypid::regtype::text, string_agg(enumlabel, ',' ORDER BY enumsortorder)
    FROM pg_enum GROUP BY 1
UNION ALL SELECT typname, format_type(typbasetype, typtypmod) FROM pg_type WHERE typnamespace IN {_SCHEMAS}
UNION ALL SELECT oid::regprocedure::text, pg_get_function_result(oid) FROM {_ROUTINES} p
UNION ALL SELECT tgname, concat(tgrelid::regclass, tgtype) FROM pg_trigger WHERE NOT tgisinternal
UNION ALL SELECT policyname, concat(tablename, cmd, roles, qual, with_check) FROM pg_policies
UNION ALL SELECT sequencename, concat_ws(' ', start_value, increment_by, max_value, cycle) FROM pg_sequences
UNION ALL SELECT nspname, nspacl::text FROM pg_namespace WHERE oid IN {_SCHEMAS}"""
_SEQUENCES = """
SELECT format('setval(%L, %s, %L)', format('%I.%I', schemaname, sequencename),
    coalesce(last_value, start_value), last_value IS NOT NULL)
FROM pg_sequences WHERE schemaname <> 'birdi_workspace'"""
_ACTIVE_TRIGGERS = """
SELECT tgrelid::regclass::text, quote_ident(tgname)
FROM pg_trigger WHERE NOT tgisinternal AND tgenabled = 'O'"""
_VIEWS_WITH_ROWS = (
    "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid"
)

_ACCIDENTS = (errorcodes.DIVISION_BY_ZERO, errorcodes.CARDINALITY_VIOLATION)
# Rows that were rolled back stay in a table's file, and slow every later scan.
_LOADS_BETWEEN_TRUNCATIONS = 40

Remembered = Callable[[str, Callable[[], list[Row]]], list[Row]]


class PostgresWorkspace(Workspace):
    """The `Workspace` for PostgreSQL.

    A round trip costs more than a small query, so a block's start and end are sent with the next statement.
    `remembered` may answer our own queries about the copy as it is at first.
    """

    dialect = "postgresql"
    tick_call = "nextval('birdi_workspace.ticks')"
    watch_function = "birdi_workspace.watch"
    short_float = "real"
    copies = 32

    def __init__(self, session: SqlSession, seconds: float, remembered: Remembered | None = None) -> None:
        super().__init__(session, seconds)
        self._remembered = remembered
        self._waiting = ""
        self._as_sent: dict[str, str] = {}
        self._plans: dict[str, str] = {}
        self._connection = session.connection
        self._connection.rollback()
        self._connection.autocommit = True
        self._connection.notices = _Notices(self.watched)
        self._depth = self._loads = self._trips = 0
        self._emptied: Sequence[TableShape] = ()
        self._before_load = self._after_load = self._inserts = ""
        if self._own(_SETUP) == [(None,)]:
            self._own(_HELPERS)
        # A rollback leaves sequences where they are.
        self._rewind = "".join(f"SELECT {call}; " for (call,) in self._ask(_SEQUENCES))

    def tables(self) -> list[TableShape]:
        columns: dict[tuple[str, str], list[Column]] = {}
        for table, word, name, type_name, nullable, labels in self._ask(_COLUMNS):
            columns.setdefault((table, word), []).append(Column(name, type_name, nullable, tuple(labels)))
        unique, foreign = self._ask(_UNIQUE), self._ask(_FOREIGN_KEYS)
        return [
            TableShape(
                table,
                word,
                tuple(found),
                tuple(tuple(key) for owner, key in unique if owner == table),
                tuple(ForeignKey(tuple(f[1]), f[2], tuple(f[3])) for f in foreign if f[0] == table),
            )
            for (table, word), found in columns.items()
        ]

    def objects(self) -> list[SchemaObject]:
        return [
            SchemaObject(kind, name, word, unpin(text), tuple(parts), optional)
            for kind, name, word, text, parts, optional in self._ask(_OBJECTS)
        ]

    def outline(self) -> set[Row]:
        return set(self._own(_OUTLINE))

    def records(self, table: TableShape, limit: int) -> list[NamedRow]:
        chosen = f"SELECT {_column_list(table)} FROM {table.name} LIMIT {limit}"
        return list(self._ask(f"SELECT json_agg(birdi_row) FROM ({chosen}) birdi_row")[0][0] or ())

    def run(self, sqls: Sequence[str]) -> SqlResult:
        result, self._remembered = SqlResult(), None
        for sql in filter(None, map(_without_transaction_control, sqls)):
            with self._errors(), extensions.cursor(self._connection) as cursor:
                self._send(cursor, sql)
                if cursor.rowcount > MOST_ROWS and cursor.description is not None:
                    raise SqlFailed("The result is too large.")
                names = tuple(column.name for column in cursor.description or ())
                result = SqlResult(None if cursor.description is None else cursor.fetchall(), names)
        return result

    def query(self, sqls: Sequence[str]) -> SqlResult:
        if self._emptied and len(sqls) == 1 and sqls[0] in self._as_sent and _is_one_select(sqls[0]):
            sqls = [f"EXECUTE {self._planned(self._as_sent[sqls[0]])}"]
            self._as_sent[sqls[0]] = sqls[0]
        return self.run(sqls)

    def forget_copies(self) -> None:
        if self._loads:
            self._truncate()
            self._own("DEALLOCATE ALL")
            self._loads, self._plans = 0, {}

    def attempt(self, sql: str) -> SqlResult:
        self._waiting += "SAVEPOINT birdi_attempt; SET CONSTRAINTS ALL IMMEDIATE; "
        try:
            return self.run([sql])
        except SqlFailed:
            self._waiting += "ROLLBACK TO birdi_attempt; "
            raise

    @contextmanager
    def undone(self) -> Iterator[None]:
        name, waiting, trips = f"birdi_{self._depth}", self._waiting, self._trips
        self._waiting += f"SAVEPOINT {name}; " if self._depth else "BEGIN; "
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            end = f"ROLLBACK TO {name}; RELEASE {name}; " if self._depth else "ROLLBACK; "
            self._waiting = waiting if trips == self._trips else end + self._rewind

    def empty(self, tables: Sequence[TableShape], seconds: float) -> None:
        self._emptied, self._remembered = tables, None
        # This transaction is never committed, so the real rows are still there for the copy's next user.
        self._waiting += "BEGIN; "
        self._depth += 1
        # One statement checks foreign keys at its end, so tables may refer to each other.
        together = (f"t{n} AS ({_insert(table, f'${n}')})" for n, table in enumerate(tables, start=1))
        self._inserts = f"WITH {', '.join(together)} SELECT"
        triggers = self._own(_ACTIVE_TRIGGERS)
        self._before_load, self._after_load = (
            "".join(f"ALTER TABLE {table} {verb} TRIGGER {name}; " for table, name in triggers)
            for verb in ("DISABLE", "ENABLE")
        )
        self._truncate()
        self._after_load += "".join(
            f"REFRESH MATERIALIZED VIEW {name}; " for (name,) in self._own(_VIEWS_WITH_ROWS)
        )
        self._own(f"SET statement_timeout = {max(round(seconds * 1000), 1)}")

    @contextmanager
    def holding(self, data: Data) -> Iterator[None]:
        self._loads += 1
        if not self._loads % _LOADS_BETWEEN_TRUNCATIONS:
            self._truncate()
        filled = [(table, literal(json.dumps(data[table.name]))) for table in self._emptied]
        with self.undone():
            try:
                self._load(f"EXECUTE {self._planned(self._inserts)}({', '.join(rows for _, rows in filled)})")
            except SqlFailed:
                self._waiting += f"ROLLBACK TO birdi_{self._depth - 1}; "
                calls = (f"add_each({literal(_insert(table, '$1'))}, {rows})" for table, rows in filled)
                self._load("; ".join(f"SELECT birdi_workspace.{call}" for call in calls))
            yield

    def _planned(self, sql: str) -> str:
        """The name of a prepared statement, which outlives a rollback."""
        if sql not in self._plans:
            name = f"birdi_plan_{self._trips}"
            self._own(f"PREPARE {name} AS {sql}")
            self._plans[sql] = name
        return self._plans[sql]

    def _load(self, sql: str) -> None:
        before, after = self._before_load, self._after_load
        self._own(f"{before}SET CONSTRAINTS ALL IMMEDIATE; {sql}; {after}SET CONSTRAINTS ALL DEFERRED")

    def _truncate(self) -> None:
        names = ", ".join(table.name for table in self._emptied)
        self._own(f"{self._before_load}TRUNCATE {names} CASCADE; {self._after_load}")

    def _send(self, cursor: extensions.cursor, sql: str) -> None:
        """New SQL goes alone, since after a syntax error the server runs nothing that came with it."""
        if sql in self._as_sent:
            cursor.execute(self._after_waiting(self._as_sent[sql]))
            return
        if self._waiting:
            self._own("SELECT")
        sent = self._connection.before_sending(sql)
        cursor.execute(sent)
        self._as_sent[sql] = sent

    def _after_waiting(self, sql: str) -> str:
        waiting, self._waiting = self._waiting, ""
        self._trips += 1
        return waiting + sql

    def _ask(self, sql: str) -> list[Row]:
        return self._remembered(sql, lambda: self._own(sql)) if self._remembered else self._own(sql)

    def _own(self, sql: str) -> list[Row]:
        """Our own SQL, which needs no pinned clock and no place in the session's history."""
        with self._errors(), extensions.cursor(self._connection) as cursor:
            cursor.execute(self._after_waiting(sql))
            return [] if cursor.description is None else cursor.fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            if self._connection.closed:
                raise DatabaseError("The connection to the PostgreSQL server was lost.") from error
            code = error.pgcode or ""
            raise SqlFailed(
                error.diag.message_primary or str(error),
                by_data=code in _ACCIDENTS or code.startswith("23") or _is_raised(error),
                by_accident=code in _ACCIDENTS,
                timed_out=code == errorcodes.QUERY_CANCELED,
            ) from None
        except (ValueError, OverflowError, RecursionError) as error:  # Such as the year 10000.
            raise SqlFailed(str(error)) from None


class _Notices:
    """A stand-in for a connection's list of notices, which keeps the numbers that SQL has watched."""

    def __init__(self, watched: list[tuple[int, Decimal]]) -> None:
        self._watched = watched

    def append(self, notice: Any) -> None:
        words = notice.partition("birdi_watch ")[2].split()
        # An interval of whole days counts as their number.
        if (len(words) == 2 or words[2:] in (["day"], ["days"])) and words[0].isdecimal():
            with suppress(InvalidOperation):
                self._watched.append((int(words[0]), Decimal(words[1])))


def _is_raised(error: psycopg2.Error) -> bool:
    """Whether a routine raised it on purpose, under whatever code."""
    return error.diag.source_function in ("exec_stmt_raise", "exec_stmt_assert")


def _column_list(table: TableShape) -> str:
    return ", ".join(quote_name(column.name) for column in table.columns)


def _insert(table: TableShape, rows: str) -> str:
    names = _column_list(table)
    source = f"jsonb_populate_recordset(NULL::{table.name}, {rows})"
    return f"INSERT INTO {table.name} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {source}"


@lru_cache(256)
def _is_one_select(sql: str) -> bool:
    statements = statements_in(sql, "postgresql")
    return len(statements) == 1 and statements[0][0].key in ("select", "with")


@lru_cache(256)
def _without_transaction_control(sql: str) -> str:
    tokens = code_tokens(sql, "postgresql")
    has_atomic_body = any(token.key == "atomic" for token in tokens)
    statements, dropped = split_at_semicolons(tokens), []
    for statement in statements:
        word = statement[0].key
        if word in ("rollback", "abort") and all(token.key != "to" for token in statement):
            raise SqlFailed("The SQL rolls back its transaction.")
        if word in ("begin", "start", "commit") or (word == "end" and not has_atomic_body):
            dropped.append((statement[0].start, statement[-1].end, ""))
    return with_replacements(sql, dropped) if len(dropped) < len(statements) else ""
