"""Snapshots a PostgreSQL database as a plain dump, through a login that may only read.

pg_dump stops at the first thing that it may not read, and keeps what depends on a table that it left out. So
the catalog says first what must go, and pg_restore then writes the archive as SQL without those entries.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from zoneinfo import available_timezones

import psycopg2
from psycopg2.extensions import make_dsn

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import plain_name
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.secrets import hide_passwords, hide_secret_args
from pytest_birdinteract.engines.postgres.access import TIME_ZONE
from pytest_birdinteract.engines.postgres.hosting import own_settings
from pytest_birdinteract.engines.postgres.hosting.installation import find_dump_programs
from pytest_birdinteract.engines.postgres.hosting.server import (
    AdminConnection,
    connection_refusal,
    describe,
    parse_url,
)
from pytest_birdinteract.engines.snapshot import Snapshot, matching_tables, nothing_to_copy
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
_RELATIONS = """
    SELECT c.oid, nspname, relname, relkind,
        has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
        relrowsecurity AND row_security_active(c.oid),
        EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND c.oid >= 16384 AND relpersistence <> 't'
        AND nspname <> 'information_schema'
    ORDER BY nspname <> 'public', nspname, relname"""
# Foreign servers would let the copy reach other databases, and their user mappings hold passwords.
_DEPENDENTS = """
    WITH RECURSIVE needs (catalog, id, needed_catalog, needed) AS (
        SELECT classid, objid, refclassid, refobjid FROM pg_depend
        WHERE deptype IN ('n', 'a', 'i') AND objid >= 16384
        UNION ALL
        SELECT 'pg_class'::regclass::oid, ev_class, tableoid, oid FROM pg_rewrite WHERE rulename = '_RETURN'
    ), gone (catalog, id) AS (
        SELECT 'pg_class'::regclass::oid, unnest(%s::oid[])
        UNION SELECT tableoid, oid FROM pg_foreign_data_wrapper
        UNION SELECT tableoid, oid FROM pg_event_trigger
        UNION SELECT needs.catalog, needs.id
            FROM needs JOIN gone ON (needed_catalog, needed) = (gone.catalog, gone.id)
    )
    SELECT catalog, id, catalog = 'pg_class'::regclass FROM gone"""
# Where policies hide some of a table's rows, a key that refers to it cannot be checked.
_UNCHECKABLE_KEYS = """
    SELECT k.tableoid, k.oid, CASE WHEN relkind = 'r' AND NOT relispartition THEN
        format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s%%s;', c.oid::regclass, conname,
            pg_get_constraintdef(k.oid), CASE WHEN convalidated THEN ' NOT VALID' END) END
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE confrelid = ANY (%s::oid[])
    ORDER BY conname"""
# A sequence that cannot be read starts after the greatest value in the columns that it fills.
_RESTARTS = """
    SELECT attrelid, format(
        'SELECT pg_catalog.setval(%%L, max(%%I)) FROM %%s '
        || 'HAVING max(%%2$I) >= (SELECT last_value FROM %%1$s);',
        seqrelid::regclass, attname, attrelid::regclass)
    FROM pg_sequence JOIN (
        SELECT objid, refobjid, refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass
        UNION SELECT refobjid, adrelid, adnum
            FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    ) AS uses (sequence, relation, number) ON sequence = seqrelid
    JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
    WHERE seqrelid = ANY (%s::oid[]) AND seqincrement > 0
        AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
    ORDER BY 2"""
_DUMP_OPTIONS = (
    *("--format=custom", "--compress=1", "--encoding=UTF8", "--no-password", "--enable-row-security"),
    *("--no-blobs", "--no-publications", "--no-subscriptions", "--no-security-labels"),
)
_ENTRY = re.compile(r"^(\d+); (\d+) (\d+) (.*)(?:\n;\s*depends on:(.*))?", re.MULTILINE)

# The catalog that lists an object, and its id there.
ObjectId = tuple[int, int]


class _Relation:
    """A table, view or sequence of the source."""

    def __init__(
        self, oid: int, schema: str, name: str, kind: str, readable: bool, filtered: bool, of_extension: bool
    ) -> None:
        self.oid, self.kind, self.readable = oid, kind, readable
        self.filtered, self.of_extension = filtered, of_extension
        self.is_table = kind in "rp"
        self.names = (name if schema == "public" else f"{schema}.{name}", f"{schema}.{name}", name)
        self.sql = f"{quote_name(schema)}.{quote_name(name)}"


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

    def snapshot(self, target: Path, excluded: Sequence[str]) -> Snapshot:
        try:
            self._source.run("SET default_transaction_read_only = on")
            return self._snapshot(target, excluded)
        except psycopg2.Error as error:
            raise UsageError(
                f"Cannot read the database {self.name}: {describe(error)}. Check the login's rights."
            ) from None

    def close(self) -> None:
        self._source.close()

    def _snapshot(self, target: Path, patterns: Sequence[str]) -> Snapshot:
        source = self._source
        search_path = source.column(_SEARCH_PATH)
        source.run("SET search_path = pg_catalog")
        relations = [_Relation(*row) for row in source.rows(_RELATIONS)]
        chosen = matching_tables(patterns, {each.oid: each.names for each in relations if each.kind != "S"})
        closed = {each.oid for each in relations if each.is_table and not each.readable} - chosen
        dependents = source.rows(_DEPENDENTS, [*chosen, *closed])
        gone_ids = {oid for _, oid, is_relation in dependents if is_relation}
        kept = [each for each in relations if each.oid not in gone_ids]
        notes = list(_notes(relations, chosen, closed, gone_ids))
        filled = (each for each in kept if each.is_table and not each.of_extension)
        if not (table := next((t for t in filled if source.rows(f"SELECT FROM {t.sql} LIMIT 1")), None)):
            raise nothing_to_copy(self.name, notes)

        gone = {(catalog, oid) for catalog, oid, _ in dependents}
        keys = source.rows(_UNCHECKABLE_KEYS, [each.oid for each in kept if each.filtered])
        unread = [each for each in kept if each.kind == "S" and not each.readable]
        restarts = source.rows(_RESTARTS, [each.oid for each in unread if not each.of_extension])
        options = [f"--exclude-table={each.sql}" for each in relations if each.oid in gone_ids]
        options += [f"--exclude-table-data={each.sql}" for each in unread]
        timezone, settings = self._settings(search_path, notes)
        self._dump(target, options, gone | {(catalog, oid) for catalog, oid, _ in keys})
        additions = [
            *(sql for catalog, oid, sql in keys if sql and (catalog, oid) not in gone),
            *(sql for oid, sql in restarts if oid not in gone_ids),
        ]
        _enclose(target, settings, additions)
        zone = {"timezone": timezone} if timezone else {}
        return Snapshot(table.sql, notes, {"sql": target.name, **zone})

    def _settings(self, search_path: list[str], notes: list[str]) -> tuple[str | None, list[str]]:
        """The time zone if YAML can name it, and the statements that set all else."""
        source = self._source
        at_login = [(name, source.value(_AT_LOGIN, name)) for name in (TIME_ZONE, "DateStyle")]
        values = own_settings.carried(source, [*source.rows(_SETTINGS), *at_login])
        if secret := [name for name, value in values.items() if hide_secret_args(value, name) != value]:
            notes.append(f"These settings look like secrets, and were left out: {some_of(secret)}.")
        timezone = (
            values.pop(TIME_ZONE) if values[TIME_ZONE] in available_timezones() - {"localtime"} else None
        )
        lists = {name: [value] for name, value in values.items() if name not in secret}
        lists["search_path"] = search_path or [""]
        statements = [
            f"ALTER DATABASE {quote_name(self.name)} SET {quote_name(name)} TO "
            + ", ".join(source.value("SELECT quote_literal(%s)", item) for item in items)
            + ";"
            for name, items in sorted(lists.items())
        ]
        return timezone, statements

    def _dump(self, target: Path, options: Sequence[str], gone: set[ObjectId]) -> None:
        folder = find_dump_programs(self._source.major_version)
        archive, listing = target.with_suffix(".archive"), target.with_suffix(".list")
        # Every user of the machine can read a command line.
        dsn = make_dsn(None, **{key: value for key, value in self._login.items() if key != "password"})
        self._run(folder / "pg_dump", *_DUMP_OPTIONS, *options, f"--file={archive}", f"--dbname={dsn}")
        entries = self._run(folder / "pg_restore", "--list", "--verbose", str(archive))
        listing.write_text("".join(f"{number};\n" for number in _kept_entries(entries, gone)), "ascii")
        plain = ("--no-owner", "--no-privileges", "--no-tablespaces", f"--use-list={listing}")
        self._run(folder / "pg_restore", *plain, f"--file={target}", str(archive))

    def _run(self, program: Path, *arguments: str) -> str:
        password = {"PGPASSWORD": self._login["password"]} if "password" in self._login else {}
        environment = os.environ | password | {"LANGUAGE": "C"}
        done = subprocess.run([program, *arguments], capture_output=True, env=environment)
        if done.returncode:
            reason = hide_passwords(done.stderr.decode(errors="replace").strip())
            raise UsageError(
                f"Cannot snapshot {self.name}:\n{reason}\n"
                "If a table is the cause, leave it out with --exclude-table, or let the login read it."
            )
        return done.stdout.decode(errors="replace")


def _notes(
    relations: Sequence[_Relation], chosen: set[int], closed: set[int], gone: set[int]
) -> Iterator[str]:
    own = [each for each in relations if each.kind != "S" and not each.of_extension]
    foreign = {each.oid for each in own if each.kind == "f"} - chosen
    groups = {
        "Left out": chosen,
        "Left out, since the login may not read them": closed,
        "Left out, since their rows are on another server": foreign,
        "Left out too, since they need those": gone - chosen - closed - foreign,
        "Row security limits these tables to the rows that the login sees": {
            each.oid for each in own if each.filtered and each.oid not in gone
        },
    }
    for heading, ids in groups.items():
        if names := [each.names[0] for each in own if each.oid in ids]:
            yield f"{heading}: {some_of(names, 30)}."


def _kept_entries(listing: str, gone: set[ObjectId]) -> list[str]:
    """Some entries, such as comments, have no id of their own. They follow the one that they depend on."""
    kept, dropped = [], set[str]()
    for number, catalog, oid, title, needs in _ENTRY.findall(listing):
        follows = catalog == "0" and not dropped.isdisjoint(needs.split())
        # A user mapping has neither an id nor a dependency.
        if (int(catalog), int(oid)) in gone or follows or title.startswith("USER MAPPING "):
            dropped.add(number)
        else:
            kept.append(number)
    return kept


def _enclose(dump: Path, before: Sequence[str], after: Sequence[str]) -> None:
    """A run reads the whole dump into memory too."""
    first, last = ("".join(f"{line}\n" for line in lines).encode() for lines in (before, after))
    dump.write_bytes(first + b"\n" + dump.read_bytes() + last)
