"""What a JUnit case says about its item. Every worker imports this, so it stays light."""

from pytest_birdinteract.reports.item_results import result_of
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.records import EpisodeRecord


def case_properties(item: Item, record: EpisodeRecord) -> list[tuple[str, str]]:
    properties = result_of(item, record).properties
    return [(name, one_line(str(value))) for name, value in properties.items() if value is not None]
