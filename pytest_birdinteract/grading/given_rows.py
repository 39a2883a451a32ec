"""The rows that a Python agent hands in: from whatever it passes to JSON text, and from that to a result.

They are graded from the text, which the run stores, so a regrade sees exactly what the episode did.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pytest_birdinteract.core.dialects import Dialect
from pytest_birdinteract.engines.interface import SqlResult

MOST_VALUES = 1_000_000
MOST_CHARACTERS = 20_000_000

_TOO_LARGE = '"too large"'
_BINARY = bytes | bytearray | memoryview
# A value that JSON lacks is written as {"its type": "its text"}.
_READERS: Mapping[str, Callable[[str], Any]] = {
    "decimal": Decimal,
    "timestamp": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "microseconds": lambda text: timedelta(microseconds=int(text)),
    "hex": bytes.fromhex,
    "json": json.loads,
}


def rows_as_text(given: object, dialect: Dialect) -> str:
    """Raises `TypeError` for anything that no query could return."""
    lines: list[str] = []
    width = characters = 0
    for number, row in enumerate(_rows(given), start=1):
        values = [_value(value, dialect) for value in row]
        width = width or len(values)
        if not values or len(values) != width:
            raise TypeError(
                f"submit_rows needs rows of one length, and row {number} has {len(values)} values."
            )
        lines.append(json.dumps(values))
        characters += len(lines[-1])
        if number * width > MOST_VALUES or characters > MOST_CHARACTERS:
            return _TOO_LARGE
    return f"[{', '.join(lines)}]"


def as_result(text: str) -> SqlResult:
    """What SQL that returned these rows would give. With no rows, there are no columns either."""
    if text == _TOO_LARGE:
        limits = f"{MOST_VALUES:,} values and {MOST_CHARACTERS:,} characters"
        return SqlResult(error=f"submit_rows takes at most {limits}", too_large=True)
    rows = [tuple(map(_read, row)) for row in json.loads(text)]
    return SqlResult(rows, tuple(f"column{n + 1}" for n in range(len(rows[0]) if rows else 0)))


def _rows(given: Any) -> Iterable[Iterable[object]]:
    """A list of single values is one column. A tuple of them, or a dict, is one row, as `fetchone` gives."""
    if hasattr(given, "reset_index"):
        return _rows_of_pandas(given)
    if hasattr(given, "iter_rows"):  # polars
        return _each_row(given.iter_rows())
    if hasattr(given, "to_pylist"):  # Arrow
        given = given.to_pylist()
    given = _as_dict_if_record(given)
    if not _is_row(given):
        return [[given]]
    if isinstance(given, Mapping):
        given = [given]
    elif (
        isinstance(given, Sequence)
        and not isinstance(given, list | range)
        and not all(map(_is_row, map(_as_dict_if_record, given)))
    ):
        return [given]
    return _each_row(iter(given))


def _rows_of_pandas(given: Any) -> Iterator[Iterable[object]]:
    """A named index holds the keys of a grouping. A series with other text for labels is a frame's row."""
    index, is_grouped = given.index, any(given.index.names)
    if given.ndim == 1 and not is_grouped and index.inferred_type == "string":
        yield given
        return
    frame = given.to_frame() if given.ndim == 1 else given
    for keys, row in zip(index, frame.itertuples(index=False), strict=True):
        yield row if not is_grouped else (*keys, *row) if index.nlevels > 1 else (keys, *row)


def _each_row(rows: Iterator[Any]) -> Iterator[Iterable[object]]:
    keys: list[object] = []
    for row in map(_as_dict_if_record, rows):
        if isinstance(row, Mapping):
            keys = keys or list(row)
            if set(row) != set(keys):
                raise TypeError("submit_rows needs the same keys in every row.")
            yield [row[key] for key in keys]
        else:
            yield row if _is_row(row) else [row]


def _as_dict_if_record(value: Any) -> Any:
    """A dataclass, a Pydantic model or a NumPy record as a dict. Anything else stays as it is."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if getattr(value, "ndim", None) == 0 and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return value


def _is_row(value: object) -> bool:
    """Whether it holds values, as opposed to being one. NumPy gives a single value no dimensions."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | _BINARY)
    return is_collection and getattr(value, "ndim", 1) != 0


def _value(value: Any, dialect: Dialect) -> object:
    """The value as the database would return it, ready for JSON."""
    if value is None or type(value) in (str, int):
        return value
    value = _without_numpy(value.value if isinstance(value, Enum) else value)
    # pandas marks a missing value with NA, NaT or NaN.
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value):
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, _BINARY):
        return {"hex": value.hex()}
    kind, text = _kind_and_text(value)
    if dialect.plain_values_only:
        return float(text) if kind == "decimal" else text
    return {kind: text}


def _kind_and_text(value: object) -> tuple[str, str]:
    if isinstance(value, Decimal):
        return "decimal", str(value)
    if isinstance(value, datetime):
        return "timestamp", datetime.isoformat(value, " ")
    if isinstance(value, date | time):
        return "date" if isinstance(value, date) else "time", value.isoformat()
    if isinstance(value, timedelta):
        return "microseconds", str(value // timedelta(microseconds=1))
    if isinstance(value, list | tuple | dict):
        return "json", json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=_inside_json)
    raise TypeError(f"submit_rows cannot take a {type(value).__name__}. Pass values as a query returns them.")


def _inside_json(value: object) -> object:
    value = _without_numpy(value)
    if isinstance(value, str | int | float | list):
        return value
    return float(value) if isinstance(value, Decimal) else _kind_and_text(value)[1]


def _without_numpy(value: Any) -> Any:
    if not hasattr(value, "dtype"):
        return value
    if value.dtype.kind in "mM":
        # In nanoseconds, a time would come out as a number.
        value = value.astype(f"{value.dtype.kind}8[us]") if "[ns]" in str(value.dtype) else value
    return value.tolist()


def _read(value: object) -> object:
    if not isinstance(value, dict):
        return value
    ((kind, text),) = value.items()
    return _READERS[kind](text)
