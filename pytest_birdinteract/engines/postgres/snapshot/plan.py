"""Decides what a snapshot holds of each relation: the rows and columns that the login sees."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.engines.postgres.clock import reads_clock
from pytest_birdinteract.engines.postgres.snapshot.catalog import Need, ObjectId, Relation, SourceCatalog
from pytest_birdinteract.engines.snapshot import matching_tables

_ASKS_WHO_READS = re.compile(r"\b(?:CURRENT_USER|SESSION_USER|CURRENT_ROLE|USER|pg_has_role)\b")


class Plan:
    """What becomes of each relation.

    `gone` are the objects that the copy lacks, and `kept` the relations that it has. `columns` names what is
    left of each. `doors` has the relation through which each table's rows are read: itself or an ancestor.

    `frozen` are the views that become tables, since the copy could not compute their rows. `rebuilt` are
    those and the tables that pg_dump may not lock. `incomplete` relations lack a partition's rows.
    """

    def __init__(
        self,
        catalog: SourceCatalog,
        patterns: Sequence[str],
        unwanted: Iterable[ObjectId],
        may_read: Callable[[Relation], bool],
        is_current: Callable[[Relation], bool],
    ) -> None:
        self.catalog = catalog
        self._all = everything = catalog.relations
        self._chosen = matching_tables(patterns, {r: r.names for r in everything if r.kind != "S"})
        self.gone = catalog.with_dependents([*(each.id for each in self._chosen), *unwanted])
        shortened = {above.id for each in everything if each.id in self.gone for above in each.ancestors()}
        left = [each for each in everything if each.id not in self.gone]
        self.doors = {each: _door(each) for each in left if each.is_table}
        self.columns = {each: _columns(each, door) for each, door in self.doors.items()}
        self.columns |= {
            each: each.readable_columns if may_read(each) else set() for each in left if each.is_view
        }
        self._closed = {each for each, names in self.columns.items() if each.columns and not names}
        self._closed |= {each for each in self.doors if not (each.columns or self.doors[each].granted)}
        self.flattened = {each for each, door in self.doors.items() if each is door and self._hides_key(each)}
        self._closed |= {below for each in self.flattened for below in each.descendants()}
        self.frozen: set[Relation] = set()
        self._remove_what_is_hidden()
        self.frozen |= set(self._views_that_would_differ(is_current))
        self.gone |= catalog.with_dependents({each.id for each in self.frozen} & self._tainted(shortened))
        self.kept = [each for each in everything if each.id not in self.gone]
        self.frozen.intersection_update(self.kept)
        self.rebuilt = self._to_rebuild()
        lacking = catalog.with_dependents(shortened, self._is_view)
        self.incomplete = [each for each in self.kept if each.id in lacking]

    def is_narrowed(self, relation: Relation) -> bool:
        return relation in self.columns and len(self.columns[relation]) < len(relation.columns)

    def is_filtered(self, relation: Relation) -> bool:
        return relation in self.doors and self.doors[relation].filtered

    def notes(self) -> Iterator[str]:
        own = [each for each in self._all if each.kind != "S" and not each.of_extension]
        gone = {each for each in own if each.id in self.gone}
        foreign = {each for each in own if each.kind == "f"} - self._chosen
        shown = [each for each in self.kept if not (each.is_partition and self.doors.get(each) is not each)]
        groups = {
            "Left out": self._chosen,
            "Left out, since the login may not read them": self._closed & gone,
            "Left out, since their rows are on another server": foreign,
            "Left out too, since they need those": gone - self._chosen - self._closed - foreign,
            "These lack the rows of what was left out": set(self.incomplete),
            "Row security limits these tables to the rows that the login sees": set(
                filter(self.is_filtered, shown)
            ),
            "These have only the columns that the login may read": set(filter(self.is_narrowed, shown)),
            "These views are stored as tables, since the copy could not compute the same rows": self.frozen,
        }
        for heading, members in groups.items():
            if names := [each.names[0] for each in own if each in members]:
                yield f"{heading}: {some_of(names, 30)}."

    def _hides_key(self, table: Relation) -> bool:
        keys = {c.name for each in (table, *table.descendants()) for c in each.columns if c.is_key}
        return bool(self.columns[table]) and not keys <= self.columns[table]

    def _remove_what_is_hidden(self) -> None:
        """A view that the login reads outlives what it may not read, and so does a child table."""
        lasting = {
            each.id: each
            for each in self.columns
            if each not in self._closed and each.populated and not each.of_extension
        }

        def goes_too(need: Need) -> bool:
            if need.for_a_column or not (relation := lasting.get(need.dependent)):
                return True
            if relation.is_view:
                self.frozen.add(relation)
            return False

        hidden = [each.id for each in self._closed]
        for each in filter(self.is_narrowed, self.columns):
            numbers = {column.number for column in each.columns if column.name not in self.columns[each]}
            needs = (need for need in self.catalog.needs_of(each.id) if need.column in numbers)
            hidden += [need.dependent for need in needs if goes_too(need)]
        self.gone |= self.catalog.with_dependents(hidden, goes_too)

    def _views_that_would_differ(self, is_current: Callable[[Relation], bool]) -> Iterator[Relation]:
        """A view reads with its owner's rights, and a materialized one has the rows of an earlier time."""
        catalog = self.catalog
        limited = [each for each in self.columns if self.is_filtered(each) or self.is_narrowed(each)]
        over_limited = {need.dependent for each in limited for need in catalog.needs_of(each.id)}
        views = [each for each in self._all if each.is_view and each.id not in self.gone]
        timed = [each.id for each in views if reads_clock(each.definition)]
        unsteady = catalog.with_dependents([*catalog.routines, *timed], self._is_view)
        for view in views:
            if (
                view.populated
                and not view.of_extension
                and (
                    (view.id in over_limited and not view.reads_as_caller)
                    or self.is_narrowed(view)
                    or _ASKS_WHO_READS.search(" ".join(view.definition.split("'")[::2]))
                    or (view.kind == "m" and (view.id in unsteady or not is_current(view)))
                )
            ):
                yield view

    def _tainted(self, shortened: set[ObjectId]) -> set[ObjectId]:
        """What may read an excluded table's rows. The catalog does not know what a routine's body reads."""
        if not self._chosen:
            return set()
        texts = self.catalog.routines | {r.id: (r.name, r.definition) for r in self._all}
        found = self.catalog.with_dependents(each.id for each in self._chosen)
        found |= self.catalog.with_dependents(shortened, self._is_view)
        quoted = {r.id: " ".join(r.definition.split("'")[1::2]) for r in self._all}
        while True:
            names = "|".join(re.escape(texts[each][0]) for each in found if each in texts)
            naming = re.compile(rf"(?<!\w)(?:{names})(?!\w)", re.IGNORECASE)
            more = {key for key, (_, text) in texts.items() if naming.search(quoted.get(key, text))} - found
            if not more:
                return found
            found |= self.catalog.with_dependents(more, self._is_view)

    def _is_view(self, need: Need) -> bool:
        return need.dependent in self._view_ids

    @cached_property
    def _view_ids(self) -> set[ObjectId]:
        return {each.id for each in self._all if each.is_view}

    def _to_rebuild(self) -> list[Relation]:
        """Whole families, because their indexes and constraints belong together."""
        found = set(self.frozen)
        waiting = [
            each
            for each in self.kept
            if each.is_table
            and not each.of_extension
            and (not each.granted or any(parent.id in self.gone for parent in each.parents))
        ]
        while waiting:
            if (table := waiting.pop()) not in found and table.id not in self.gone:
                found.add(table)
                waiting += [*table.parents, *table.children]
        return sorted(found, key=lambda each: each.oid)


def _door(table: Relation) -> Relation:
    """A parent's grants and policies hold for the rows of its children, which may have none of their own."""
    above = [each for each in table.ancestors() if each.readable_columns]
    if table.is_partition:
        return above[-1] if above else table
    # Telling a child's rows from its parent's takes a grant on the whole parent.
    above = [each for each in above if each.granted]
    guards = [each for each in above if each.filtered]
    return guards[-1] if guards else above[0] if above and not table.granted else table


def _columns(table: Relation, door: Relation) -> set[str]:
    return (table if table.granted and not table.is_partition else door).readable_columns
