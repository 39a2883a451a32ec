"""The SQL that pg_dump cannot write: tables that it may not lock, and rows that it would read wrongly."""

from collections.abc import Iterator
from typing import NamedTuple

from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.engines.postgres.snapshot.catalog import ObjectId, Relation
from pytest_birdinteract.engines.postgres.snapshot.plan import Plan
from pytest_birdinteract.sql.tokens import quote_name

# Each column's definition, the clause that computes it, and what is added once its rows are in.
_COLUMNS = """
    SELECT attname,
        concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
            (SELECT format('COLLATE %%s.%%I', collnamespace::regnamespace, collname)
             FROM pg_collation WHERE oid = attcollation AND oid <> typcollation),
            CASE WHEN attnotnull THEN 'NOT NULL' END,
            (SELECT format('GENERATED %%s AS IDENTITY (SEQUENCE NAME %%s START %%s INCREMENT %%s '
                    || 'MINVALUE %%s MAXVALUE %%s)',
                CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                seqrelid::regclass, seqstart, seqincrement, seqmin, seqmax)
             FROM pg_sequence JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seqrelid)
             WHERE (refobjid, refobjsubid, deptype) = (attrelid, attnum, 'i'))),
        pg_get_expr(adbin, adrelid), d.tableoid, d.oid, quote_literal(col_description(attrelid, attnum))
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_TABLE = """
    SELECT pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
        quote_literal(obj_description(oid, 'pg_class'))
    FROM pg_class WHERE oid = %s"""
# Without those that a table gets from its parent. Other objects may need the keys, so those come early.
_PARTS = """
    SELECT tableoid, oid, contype IN ('p', 'u'),
        format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', conrelid::regclass, conname,
            pg_get_constraintdef(oid)),
        conparentid <> 0 OR NOT conislocal
    FROM pg_constraint WHERE conrelid = %(table)s AND contype IN ('p', 'u', 'x', 'c', 'f')
        AND NOT EXISTS (SELECT FROM pg_constraint above
            WHERE (above.oid, above.conrelid) = (pg_constraint.conparentid, %(table)s))
    UNION ALL
    SELECT c.tableoid, c.oid, indisunique, replace(pg_get_indexdef(c.oid), ' ON ONLY ', ' ON '),
        relispartition
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = %(table)s AND indisvalid
        AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype <> 'f')
    UNION ALL
    SELECT t.tableoid, t.oid, false, pg_get_triggerdef(t.oid), (to_jsonb(t) ->> 'tgparentid') <> '0'
    FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid AND relkind <> 'v'
    WHERE tgrelid = %(table)s AND NOT tgisinternal AND tgenabled IN ('O', 'A')
    ORDER BY 4"""
# Where some of a table's rows are not copied, a key that refers to it cannot be checked.
_UNCHECKABLE_KEYS = """
    SELECT k.tableoid, k.oid, CASE WHEN relkind = 'r' AND conparentid = 0 THEN
        format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s%%s', c.oid::regclass, conname,
            pg_get_constraintdef(k.oid), CASE WHEN convalidated THEN ' NOT VALID' END) END
    FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE confrelid = ANY (%s::oid[])
    ORDER BY conname"""
# A sequence that cannot be read starts after the greatest value in the columns that it fills.
_RESTARTS = """
    SELECT attrelid, attname, format(
        'SELECT pg_catalog.setval(%%L, max(%%I)) FROM %%s '
        || 'HAVING max(%%2$I) >= (SELECT last_value FROM %%1$s)',
        seqrelid::regclass, attname, attrelid::regclass)
    FROM pg_sequence JOIN (
        SELECT objid, refobjid, refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass
        UNION SELECT refobjid, adrelid, adnum
            FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
    ) AS uses (sequence, relation, number) ON sequence = seqrelid
    JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
    WHERE seqrelid = ANY (%s::oid[]) AND seqincrement > 0
        AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
    ORDER BY 3"""
_IDENTITIES = """
    SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'i'
        AND refobjid = ANY (%s::oid[])"""
_POSITION = "SELECT format('SELECT pg_catalog.setval(%%L, %%s, %%L)', %s, last_value, is_called) FROM {}"


class Rows(NamedTuple):
    """A query for the source, and the table and columns of the copy that its rows go into."""

    query: str
    into: str


class OwnSql:
    """What a snapshot adds to pg_dump's work, and what pg_dump must therefore skip.

    `tables` run before the rows are loaded, and `last` at the end.
    """

    def __init__(self, source: AdminConnection, plan: Plan) -> None:
        self._source, self._plan = source, plan
        self.tables: list[str] = []
        self.last: list[str] = []
        self._keys: list[str] = []
        self._links: list[str] = []
        self.skipped_objects: set[ObjectId] = set(plan.gone)
        self.skipped_relations = [each for each in plan.catalog.relations if each.id in plan.gone]
        self.skipped_relations += plan.rebuilt
        unchecked = list(self._unchecked_keys())
        for table in plan.rebuilt:
            self._rebuild(table)
        self.tables += [*self._links, *self._keys]
        copied = [each for each in plan.kept if self._needs_own_copy(each)]
        self.rows = [rows for each in copied if (rows := self._rows(each))]
        unread = [each for each in plan.kept if each.kind == "S" and not each.granted]
        self.skipped_rows = [*copied, *unread]
        self.last += [*unchecked, *self._positions(unread)]
        # Policies have done their work, and must not hide the rows from the copy's owner.
        forcing = (each for each in plan.kept if each.forces_policies and not each.of_extension)
        self.last += [f"ALTER TABLE {each.sql} NO FORCE ROW LEVEL SECURITY" for each in forcing]

    def _unchecked_keys(self) -> Iterator[str]:
        plan = self._plan
        partial = [each.oid for each in (*filter(plan.is_filtered, plan.kept), *plan.incomplete)]
        for catalog, oid, sql in self._source.rows(_UNCHECKABLE_KEYS, partial):
            self.skipped_objects.add((catalog, oid))
            if sql and (catalog, oid) not in plan.gone:
                yield sql

    def _rebuild(self, table: Relation) -> None:
        plan, name = self._plan, table.sql
        key, bound, comment = self._source.rows(_TABLE, table.oid)[0]
        partitioning = f" PARTITION BY {key}" if key and table not in plan.flattened else ""
        columns = ",\n    ".join(self._columns(table))
        self.tables.append(f"CREATE TABLE {name} (\n    {columns}\n){partitioning}")
        parents = [parent.sql for parent in table.parents if parent.id not in plan.gone]
        for parent in parents:
            self._links.append(
                f"ALTER TABLE {parent} ATTACH PARTITION {name} {bound}"
                if table.is_partition
                else f"ALTER TABLE {name} INHERIT {parent}"
            )
        if comment:
            self.last.append(f"COMMENT ON TABLE {name} IS {comment}")
        with self._source.connection.cursor() as cursor:
            cursor.execute(_PARTS, {"table": table.oid})
            for catalog, oid, is_key, sql, inherited in cursor:
                if (catalog, oid) not in self.skipped_objects and not (inherited and parents):
                    (self._keys if is_key else self.last).append(sql)

    def _columns(self, table: Relation) -> Iterator[str]:
        computed, generated = self._computed(table), {c.name for c in table.columns if c.generated}
        for name, definition, expression, catalog, oid, comment in self._source.rows(_COLUMNS, table.oid):
            if name not in self._plan.columns[table]:
                continue
            yield (
                f"{definition} GENERATED ALWAYS AS ({expression}) STORED" if name in computed else definition
            )
            column = quote_name(name)
            if expression and name not in generated and (catalog, oid) not in self._plan.gone:
                self.last.append(f"ALTER TABLE ONLY {table.sql} ALTER {column} SET DEFAULT {expression}")
            if comment:
                self.last.append(f"COMMENT ON COLUMN {table.sql}.{column} IS {comment}")

    def _computed(self, table: Relation) -> set[str]:
        """The generated columns that stay so. In a narrowed table they may need a column that is hidden."""
        family = (table, *table.ancestors(), *table.descendants())
        narrowed = any(map(self._plan.is_narrowed, family))
        return set() if narrowed else {column.name for column in table.columns if column.generated}

    def _needs_own_copy(self, relation: Relation) -> bool:
        """pg_dump reads past a parent's policies, and gives a policy's functions no search path."""
        plan = self._plan
        door = plan.doors.get(relation, relation)
        family = (door, *door.descendants()) if door.kind == "p" else (door,)
        return not relation.of_extension and (relation in plan.rebuilt or any(r.filtered for r in family))

    def _rows(self, table: Relation) -> Rows | None:
        """None for a partition whose rows come with its parent's."""
        plan = self._plan
        door = plan.doors.get(table, table)
        if table.is_partition and door is not table:
            return None
        wanted = plan.columns[table] - self._computed(table)
        names = ", ".join(quote_name(column.name) for column in table.columns if column.name in wanted)
        if table.kind == "p":
            rows = table.sql
            if cut := [str(each.oid) for each in table.descendants() if each not in plan.doors]:
                rows += f" WHERE tableoid NOT IN ({', '.join(cut)})"
        elif door is table:
            rows = f"ONLY {table.sql}"
        else:
            rows = f"{door.sql} WHERE tableoid = {table.oid}"
            if table.granted:
                rows = f"ONLY {table.sql} WHERE ctid IN (SELECT ctid FROM {rows})"
        return Rows(f"SELECT {names} FROM {rows}", f"{table.sql} ({names})" if names else table.sql)

    def _positions(self, unread: list[Relation]) -> Iterator[str]:
        plan, source = self._plan, self._source
        identities = set(source.column(_IDENTITIES, [each.oid for each in plan.rebuilt]))
        for each in plan.kept:
            if each.kind == "S" and each.oid in identities:
                self.skipped_relations.append(each)
                if each.granted:
                    yield source.value(_POSITION.format(each.sql.replace("%", "%%")), each.sql)
        columns = {each.oid: plan.columns.get(each, set()) for each in plan.kept}
        for oid, column, sql in source.rows(_RESTARTS, [r.oid for r in unread if not r.of_extension]):
            if column in columns.get(oid, ()):
                yield sql
