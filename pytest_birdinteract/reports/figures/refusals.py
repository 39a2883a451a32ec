"""How well the agent declined: the wrong refusals and the missed ones, apart."""

from collections import Counter
from collections.abc import Iterable, Mapping

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.reports.figures.scores import Metric
from pytest_birdinteract.reports.item_results import REFUSAL_OUTCOMES, ItemResult
from pytest_birdinteract.reports.tables import Note

# They count the episodes that went well, because in a comparison higher is better.
REFUSAL_METRICS = {
    "no_wrong_refusal": Metric("No wrong refusal", lambda result: "wrong" not in result.refusals),
    "no_missed_refusal": Metric("No missed refusal", lambda result: "missed" not in result.refusals),
}


def refusal_counts(results: Iterable[ItemResult]) -> dict[str, int]:
    counts = Counter(outcome for result in results for outcome in result.refusals)
    return {outcome: counts[outcome] for outcome in REFUSAL_OUTCOMES}


def refusal_note(counts: Mapping[str, int]) -> Note:
    """It is empty where no request was declined, and none had to be."""
    right, missed, wrong = (counts[outcome] for outcome in REFUSAL_OUTCOMES)
    text = (
        f"{wrong:,} wrong (declined, though it has an answer), and {missed:,} missed of "
        f"{counted(right + missed, 'request')} that the data cannot answer."
    )
    return Note("Refusals", text if right or missed or wrong else "")
