"""The fewest rows on which a gold has values: often one row of each table, repeated to pass a HAVING."""

from typing import NamedTuple

from pytest_birdinteract.engines.workspace import Data, NamedRow
from pytest_birdinteract.grading.recheck.altering import MOST_ROWS, Alterer
from pytest_birdinteract.grading.recheck.keys import DrawnRows, values_in, values_of


class Witness(NamedTuple):
    """Rows that give the gold values once they are there so many `times`. Any change to them then shows.

    If it names a `table`, only that one's rows are repeated, under the same parents.
    """

    rows: Data
    times: int = 1
    table: str | None = None

    def grown(self, alterer: Alterer, times: int | None = None) -> Data:
        times = times or self.times
        if self.table is None:
            return alterer.repaired(alterer.cloned(self.rows, times, 2 * MOST_ROWS, new_names=False))
        records = self.rows[self.table]
        more = (alterer.copy_of(self.table, record) for record in records for _ in range(times - 1))
        return alterer.repaired({**self.rows, self.table: [*records, *more]})


def one_group(data: Data, times: int, alterer: Alterer, *, last_only: bool) -> Witness:
    """A guess at a witness: one row of each table, which join to each other if some in `data` do."""
    rows = _joined_rows(data, alterer)
    last = next((name for name in reversed(list(rows)) if rows[name]), None)
    return Witness(rows, times, last if last_only else None)


def _joined_rows(data: Data, alterer: Alterer) -> Data:
    rng, tables = alterer.rng, alterer.sample.tables
    keys = [(t.name, key) for t in tables for key in (*t.foreign_keys, *alterer.joins_of(t))]
    links = [(name, key.columns, key.parent, key.parent_columns) for name, key in keys if key.parent in data]
    links += [(*link[2:], *link[:2]) for link in links]
    chosen: DrawnRows = {table.name: [] for table in tables}

    def add(name: str, record: NamedRow) -> None:
        chosen[name].append(record)
        for _, own, other, theirs in (link for link in links if link[0] == name and not chosen[link[2]]):
            wanted, keyed = (
                values_of(record, own),
                zip(values_in(data[other], theirs), data[other], strict=True),
            )
            if matches := [each for values, each in keyed if values == wanted]:
                add(other, rng.choice(matches))

    first = rng.choice(tables).name
    for name in (first, *chosen):
        # The gold may be looking for rows that join to nothing.
        if data[name] and not chosen[name] and (name == first or rng.random() < 0.6):
            add(name, rng.choice(data[name]))
    return alterer.repaired(chosen)
