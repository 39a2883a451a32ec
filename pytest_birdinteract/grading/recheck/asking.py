"""Tells what SQL asks of NULLs and of equal values. Those that it does not ask about are only edges to it."""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.grading.recheck.fields import Field
from pytest_birdinteract.grading.recheck.sample import Sample
from pytest_birdinteract.sql.text import SqlText, keys_of

_FOR_NULL = frozenset({"coalesce", "ifnull", "nvl"})
_ENDS_A_LIST = frozenset({"from", "having", "order", "limit", "union", "intersect", "except", "window", ";"})
_GROUPING = frozenset({"group", "count", "sum", "avg", "min", "max"})
_DROPS_REPEATS = frozenset({"distinct", "group", "union", "intersect", "except", "in", "exists"})


def asked_for_nulls(sample: Sample) -> set[Field]:
    """The fields that one side tests for NULL or gives a default, and references beside an outer join."""
    texts = [*sample.gold, *sample.definitions, *sample.submission]
    found = set(sample.named({name for text in texts for name in _names_tested(text)}))
    is_outer = any(
        key in ("left", "right", "full") and text.key(n + 1) in ("join", "outer")
        for text in texts
        for n, key in enumerate(text.keys)
    )
    # The top of a hierarchy has no parent.
    keys = ((field, sample.key_of(field)) for field in sample.fields)
    return found | {field for field, key in keys if key and (is_outer or key.parent == field.table)}


def asked_for_repeats(sample: Sample) -> set[Field]:
    """The fields whose equal values both sides merge, or the gold merges while the submission merges none."""
    merged = _names_merged(sample.gold)
    if not _DROPS_REPEATS.isdisjoint(keys_of(sample.submission)):
        merged &= _names_merged(sample.submission)
    return set(sample.named(merged))


def group_differently(sample: Sample) -> bool:
    """Whether the sides merge rows by other fields, or with other aggregates."""
    gold, ours = (
        ({*sample.named(_names_merged(texts))}, _GROUPING.intersection(keys_of(texts)))
        for texts in (sample.gold, sample.submission)
    )
    return gold != ours and "group" in gold[1] | ours[1]


def _names_tested(text: SqlText) -> Iterator[str]:
    for n, key in enumerate(text.keys):
        if key in _FOR_NULL and text.key(n + 1) == "(":
            yield from text.sources(text.operand_after(n + 1))
        elif key == "is" and (text.key(n + 1) == "null" or _is_a_condition(text, n)):
            yield from text.sources(text.operand_before(n))


def _is_a_condition(text: SqlText, index: int) -> bool:
    """IS NOT NULL is only a guard if the SQL goes on to use the column."""
    is_tested = text.of(range(index + 1, index + 3)) == ("not", "null")
    return is_tested and text.words.count(text.words[index - 1]) == 1


def _names_merged(texts: Sequence[SqlText]) -> set[str]:
    """The names after DISTINCT, GROUP BY or PARTITION BY."""
    return {
        name
        for text in texts
        for n, key in enumerate(text.keys)
        if key == "distinct" or (key == "by" and text.key(n - 1) != "order")
        for name in _names_listed(text, n)
    }


def _names_listed(text: SqlText, index: int) -> set[str]:
    listed = range(index + 1, text.run_until(lambda n: text.keys[n] in _ENDS_A_LIST, index))
    # A number stands for a column of the result.
    is_numbered = any(text.tokens[n].kind == "number" for n in listed)
    return text.sources(range(index) if is_numbered else listed)
