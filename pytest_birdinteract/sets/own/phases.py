"""Reads one phase of a YAML task: its request, and what decides it."""

from pytest_birdinteract.core.task import Conditions, Phase
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.files import read_text
from pytest_birdinteract.sets.own.schema import Section
from pytest_birdinteract.sets.problems import quoted


def read_phase(section: Section, draft: Draft, key: tuple[str, int]) -> Phase:
    draft.places[*key, "gold"] = section.place("gold_file" if section.text("gold_file") else "gold")
    tests = section.numbered_texts("tests")
    for index, position in enumerate(tests):
        draft.places[*key, index] = section.place("tests", position)
    is_management = section.text("category") == "Management"
    if tests and not is_management:
        section.complain(
            "tests", "would never run, because a Query compares rows. Add `category: Management`."
        )
    also_right = _also_right(section)
    for index, position in enumerate(also_right):
        draft.places[*key, "also_right", index] = section.place("also_right", position)
    if tests and also_right:
        section.complain("also_right", "would never count, because the tests decide. Remove one of the two.")
    conditions = section.inner("conditions").values
    places = conditions.get("decimal", -1)
    return Phase(
        request=section.text("request"),
        category="Management" if is_management else "Query",
        conditions=Conditions(
            decimal=places if places >= 0 else None,
            distinct=conditions.get("distinct", False),
            order=conditions.get("order", False),
            columns=conditions.get("columns", "exact"),
            order_stated="order" in conditions,
        ),
        gold=_gold(section),
        tests=tuple(tests.values()),
        also_right=tuple(also_right.values()),
    )


def _gold(section: Section) -> tuple[str, ...]:
    if not (name := section.text("gold_file")):
        if not (section.mentions("gold") or section.mentions("gold_file")):
            section.complain("gold", "is required. Add it.")
        return section.texts("gold")
    if section.texts("gold"):
        section.complain("gold_file", "the gold comes from `gold` or from `gold_file`. Keep one.")
    if not (path := section.existing("gold_file", name)):
        return ()
    with section.problems.collecting():
        if sql := read_text(path).strip():
            return (sql,)
        section.complain("gold_file", f"{quoted(name)} is empty. Write the SQL in it.")
    return ()


def _also_right(section: Section) -> dict[int, tuple[str, ...]]:
    """By position. The schema's check has left None in the place of whatever it refused."""
    golds = (tuple(filter(None, gold or ())) for gold in section.values.get("also_right", ()))
    return {position: gold for position, gold in enumerate(golds) if gold}
