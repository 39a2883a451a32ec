"""Tables and notes: pieces of text that the terminal, Markdown and HTML each lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.reports.figures.facts import total_usage, usage_by_role
from pytest_birdinteract.reports.figures.statistics import Estimate
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.text import dollars


@dataclass(frozen=True)
class Table:
    """Rows of text. The header's first cell names the table, and a row's first cell names the row.

    Only a page shows the `title`, and the `links` that lead from a row's name to its episodes.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    links: Mapping[str, str] = field(default_factory=dict)


class Note(NamedTuple):
    """A labelled sentence."""

    label: str
    text: str


def with_interval(found: Estimate | None, sign: str = "") -> str:
    return f"{found.value:{sign}.2f} [{found.low:{sign}.1f}, {found.high:{sign}.1f}]" if found else "-"


def usage_tables(results: Sequence[ItemResult]) -> list[Table]:
    """One table, or none for a run without model calls."""
    rows = [_usage_row(role, usage) for role, usage in usage_by_role(results).items()]
    if len(rows) > 1:
        rows.append(_usage_row("total", total_usage(results)))
    header = ("Model use", "calls", "from cache", "tokens in", "of those cached", "tokens out", "cost")
    return [Table(header, rows)] if rows else []


def _usage_row(name: str, usage: Usage) -> list[str]:
    calls = usage.calls, usage.cached_calls
    tokens = usage.input_tokens, usage.cached_input_tokens, usage.output_tokens
    return [name, *(f"{count:,}" for count in (*calls, *tokens)), dollars(usage.cost_usd)]
