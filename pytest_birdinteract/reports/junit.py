"""What a JUnit case says about its item. Every worker imports this, so it stays light."""

from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.records import EpisodeRecord


def case_properties(item: Item, record: EpisodeRecord) -> list[tuple[str, str]]:
    """`phase` is where the episode ended, so for a failure the one that was not passed."""
    result = ItemResult(item, record)
    properties = {
        "instance_id": item.instance_id,
        "reward": float(result.reward),
        "phase": result.last_phase,
        "phases_passed": None if item.dimension else sum(phase.passed for phase in result.scored_phases),
        "stop_reason": record.stop_reason,
        "cause": result.cause,
        "repeat": item.repeat,
        "patience": item.patience,
        "dimension": item.dimension,
        "rating": record.guard and record.guard.rating,
    }
    return [(name, one_line(str(value))) for name, value in properties.items() if value is not None]
