"""The source's relations, what the login may read of each, and what depends on what."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.sql.tokens import quote_name

PG_CLASS = 1259

# The catalog that lists an object, and its id there.
ObjectId = tuple[int, int]

_RELATIONS = """
    SELECT c.oid, nspname, relname, relkind, relispartition,
        usable AND has_table_privilege(c.oid, 'SELECT'),
        relrowsecurity AND row_security_active(c.oid), relforcerowsecurity,
        EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e')),
        EXISTS (SELECT FROM unnest(reloptions) AS option WHERE option ~* '^security_invoker=(t|on|1|y)'),
        relispopulated, CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) ELSE '' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
        has_schema_privilege(n.oid, 'USAGE') AS usable
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND c.oid >= 16384 AND relpersistence <> 't'
        AND nspname <> 'information_schema'
    ORDER BY nspname <> 'public', nspname, relname"""
_COLUMNS = """
    SELECT attrelid, attnum, attname,
        has_schema_privilege(relnamespace, 'USAGE') AND has_column_privilege(attrelid, attnum, 'SELECT'),
        coalesce(to_jsonb(a) ->> 'attgenerated', '') <> '',
        relkind = 'p' AND EXISTS (SELECT FROM pg_depend
            WHERE (classid, objid, objsubid, refobjid, deptype) = (c.tableoid, c.oid, attnum, c.oid, 'i'))
    FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid = ANY (%s::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum"""
# A view needs what its rule needs.
_NEEDS = """
    SELECT classid, objid, objsubid > 0, refclassid, refobjid, refobjsubid FROM pg_depend
    WHERE deptype IN ('n', 'a', 'i') AND objid >= 16384
    UNION
    SELECT 'pg_class'::regclass::oid, ev_class, false, refclassid, refobjid, refobjsubid
    FROM pg_depend JOIN pg_rewrite r ON (classid, objid) = (r.tableoid, r.oid)
    WHERE rulename = '_RETURN' AND ev_class >= 16384"""
_ROUTINES = """
    SELECT tableoid, oid, proname, prosrc FROM pg_proc p WHERE oid >= 16384
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e'))"""


class Column(NamedTuple):
    """A column of the source. `is_key` says that its table is partitioned by it."""

    number: int
    name: str
    readable: bool
    generated: bool
    is_key: bool


@dataclass(eq=False)
class Relation:
    """A table, view or sequence of the source. `kind` is its letter in pg_class.

    `granted` says that the login may read all its columns, and `filtered` that policies choose the rows.
    """

    oid: int
    schema: str
    name: str
    kind: str
    is_partition: bool
    granted: bool
    filtered: bool
    forces_policies: bool
    of_extension: bool
    reads_as_caller: bool
    populated: bool
    definition: str
    columns: list[Column] = field(default_factory=list)
    parents: list["Relation"] = field(default_factory=list, repr=False)
    children: list["Relation"] = field(default_factory=list, repr=False)

    @property
    def id(self) -> ObjectId:
        return PG_CLASS, self.oid

    @property
    def names(self) -> tuple[str, str, str]:
        """The name that messages use, and the others that a user may give."""
        full = f"{self.schema}.{self.name}"
        return self.name if self.schema == "public" else full, full, self.name

    @property
    def sql(self) -> str:
        return f"{quote_name(self.schema)}.{quote_name(self.name)}"

    @property
    def is_table(self) -> bool:
        return self.kind in "rp"

    @property
    def is_view(self) -> bool:
        return self.kind in "vm"

    @property
    def readable_columns(self) -> set[str]:
        return {column.name for column in self.columns if column.readable}

    def ancestors(self) -> Iterator["Relation"]:
        """The nearest first."""
        for parent in self.parents:
            yield parent
            yield from parent.ancestors()

    def descendants(self) -> Iterator["Relation"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class Need(NamedTuple):
    """That `dependent`, or else the type of one of its columns, needs an object or that object's `column`."""

    dependent: ObjectId
    for_a_column: bool
    column: int


class SourceCatalog:
    """What the source's catalog says. `routines` has the name and the body of the user's own."""

    def __init__(self, source: AdminConnection) -> None:
        self.relations = [Relation(*row) for row in source.rows(_RELATIONS)]
        by_oid = {each.oid: each for each in self.relations}
        for oid, *column in source.rows(_COLUMNS, list(by_oid)):
            by_oid[oid].columns.append(Column(*column))
        for child, parent in source.rows("SELECT inhrelid, inhparent FROM pg_inherits ORDER BY inhseqno"):
            if child in by_oid and parent in by_oid:
                by_oid[child].parents.append(by_oid[parent])
                by_oid[parent].children.append(by_oid[child])
        self.routines = {(catalog, oid): (name, body) for catalog, oid, name, body in source.rows(_ROUTINES)}
        self._needs: dict[ObjectId, list[Need]] = defaultdict(list)
        for catalog, oid, for_a_column, needed_catalog, needed, column in source.rows(_NEEDS):
            if (catalog, oid) != (needed_catalog, needed):
                self._needs[needed_catalog, needed].append(Need((catalog, oid), for_a_column, column))

    def needs_of(self, needed: ObjectId) -> list[Need]:
        return self._needs.get(needed, [])

    def with_dependents(
        self, objects: Iterable[ObjectId], follows: Callable[[Need], bool] = lambda _need: True
    ) -> set[ObjectId]:
        found = set(objects)
        waiting = list(found)
        while waiting:
            new = {need.dependent for need in self.needs_of(waiting.pop()) if follows(need)} - found
            found |= new
            waiting += new
        return found
