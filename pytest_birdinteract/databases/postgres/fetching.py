"""Turns a result into Python objects, with psycopg2's own conversions, and stops before they grow too big."""

from itertools import islice
from typing import Any

from psycopg2 import extensions

from pytest_birdinteract.databases.interface import Outcome
from pytest_birdinteract.databases.running import LARGEST_KEPT_RESULT, MEGABYTE, Allowance, row_size

# A reply this small cannot go over the limit, whatever it holds.
_SURELY_SMALL = MEGABYTE // 2
_BYTES_PER_ELEMENT = 120


def _metered(original: Any) -> Any:
    """Two characters of an array or of JSON can become a hundred bytes, so these are charged in advance."""

    def convert(text: Any, cursor: Any) -> Any:
        if text:
            cursor.allowance.spend(len(text) + _BYTES_PER_ELEMENT * sum(map(text.count, ",[{")))
        return original(text, cursor)

    return extensions.new_type(original.values, original.name, convert)


_METERED_TYPES = {
    oid: _metered(caster)
    for oid, caster in extensions.string_types.items()
    if "ARRAY" in caster.name or "JSON" in caster.name
}


class MeteredCursor(extensions.cursor):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.allowance = Allowance(LARGEST_KEPT_RESULT)
        self.string_types = dict(_METERED_TYPES)

    def collect(self, most_rows: int | None, reply_size: int) -> Outcome:
        """Raises `TooLarge`, or whatever a conversion raises."""
        if self.description is None:
            return Outcome()
        if reply_size <= _SURELY_SMALL:
            rows = self.fetchmany(most_rows) if most_rows else self.fetchall()
        else:
            rows = []
            for row in islice(self, most_rows):
                self.allowance.spend(row_size(row))
                rows.append(row)
        return Outcome(rows, tuple(column.name for column in self.description), self.rowcount > len(rows))
