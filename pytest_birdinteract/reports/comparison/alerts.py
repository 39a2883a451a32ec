"""What a reviewer must see although it fails no gate: edited tasks, failing new ones, cost and asking."""

from collections.abc import Iterator

from pytest_birdinteract.reports.comparison.baseline_file import asked_in
from pytest_birdinteract.reports.comparison.pairing import Comparison
from pytest_birdinteract.reports.figures.facts import cost_per_item
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.tables import Note
from pytest_birdinteract.reports.text import dollars

_LARGE_SHARE = 0.25


def review_notes(comparison: Comparison) -> list[Note]:
    named = {
        f"Edited {part}": [name for name, parts in comparison.edited.items() if part in parts]
        for part in ("gold", "request")
    }
    named["New and failing"] = list(comparison.new_and_failing)
    return [
        *(Note(label, f"{len(names):,} ({', '.join(names)})") for label, names in named.items() if names),
        *_cost_rise(comparison),
        *_asking_fall(comparison),
    ]


def _cost_rise(comparison: Comparison) -> Iterator[Note]:
    provenances = comparison.baseline.manifest.provenance, comparison.candidate.manifest.provenance
    before, after = map(cost_per_item, comparison.sides, provenances)
    if before and after and after >= before * (1 + _LARGE_SHARE):
        noun = summary_of(comparison.baseline).noun
        yield Note(
            "Cost rose", f"by {after / before - 1:.0%}, from {dollars(before)} to {dollars(after)} a {noun}."
        )


def _asking_fall(comparison: Comparison) -> Iterator[Note]:
    logs = comparison.baseline, comparison.candidate
    if not all(summary_of(log).ruleset.asks_user for log in logs):
        return
    old, new = map(asked_in, logs)
    names = ((pair.baseline[0].subject, pair.candidate[0].subject) for pair in comparison.pairs)
    both = [(old[was], new[now]) for was, now in names if now in new]
    counts: dict[str, list[tuple[float, float]]] = {
        "questions a task": [(was.questions, now.questions) for was, now in both],
        "ambiguous terms asked about in a task": [(len(was.terms), len(now.terms)) for was, now in both],
    }
    for what, pairs in counts.items() if both else ():
        before, after = (sum(side) / len(both) for side in zip(*pairs, strict=True))
        if before and after <= before * (1 - _LARGE_SHARE):
            yield Note("Asking fell", f"from {before:.2f} to {after:.2f} {what}.")
            return
