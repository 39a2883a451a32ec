"""Reads one phase of a YAML task: its request, and what decides it."""

from dataclasses import replace

from pytest_birdinteract.core.task import Conditions, Phase
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.files import read_text
from pytest_birdinteract.sets.own.schema import Section
from pytest_birdinteract.sets.problems import quoted


def read_phase(section: Section, draft: Draft, key: tuple[str, int]) -> Phase:
    decided_by = next((name for name in ("gold_file", "gold", "expect") if name in section.values), "gold")
    draft.places[*key, "gold"] = section.place(decided_by)
    tests = section.numbered_texts("tests")
    for index, position in enumerate(tests):
        draft.places[*key, index] = section.place("tests", position)
    phase = Phase(
        request=section.text("request"),
        category="Management" if section.text("category") == "Management" else "Query",
        conditions=_conditions(section),
        gold=_gold(section),
        tests=tuple(tests.values()),
        also_right=_answers(section, "also_right", draft, key),
        rivals=_answers(section, "rivals", draft, key),
    )
    if expected := section.text("expect"):
        phase = _expecting(expected, phase, section)
    else:
        if not any(map(section.mentions, ("gold", "gold_file", "expect"))):
            section.complain("gold", "is required. Add it.")
        if tests and phase.category == "Query":
            section.complain(
                "tests", "would never run, because a Query compares rows. Add `category: Management`."
            )
    if tests and phase.also_right:
        section.complain("also_right", "would never count, because the tests decide. Remove one of the two.")
    return phase


def _expecting(name: str, phase: Phase, section: Section) -> Phase:
    """The phase with the kind of answer that `expect` names, which also gives its category."""
    kind = kind_of(replace(phase, declared_kind=name))
    phase = replace(phase, category="Management" if kind.may_write else "Query")
    unused = ["gold", "gold_file", "also_right", "rivals"] if kind.is_declined else []
    if not kind.runs_tests:
        unused.append("tests")
    elif not phase.tests:
        section.complain("tests", f"is required with `expect: {name}`. Add it.")
    if section.text("category") not in ("", phase.category):
        unused.append("category")
    for key in filter(section.values.get, unused):
        section.complain(key, f"does not go with `expect: {name}`. Remove one of the two.")
    if not (kind.is_declined or kind.oracle(phase) or any(map(section.mentions, ("gold", "gold_file")))):
        section.complain("gold", "is required. Add it.")
    return phase if phase.expects == name else replace(phase, declared_kind=name)


def _conditions(section: Section) -> Conditions:
    conditions = section.inner("conditions").values
    places = conditions.get("decimal", -1)
    return Conditions(
        decimal=places if places >= 0 else None,
        distinct=conditions.get("distinct", False),
        order=conditions.get("order", False),
        columns=conditions.get("columns", "exact"),
        order_stated="order" in conditions,
    )


def _gold(section: Section) -> tuple[str, ...]:
    if not (name := section.text("gold_file")):
        return section.texts("gold")
    if section.texts("gold"):
        section.complain("gold_file", "the gold comes from `gold` or from `gold_file`. Keep one.")
    if not (path := section.existing("gold_file", name)):
        return ()
    with section.problems.collecting():
        if sql := read_text(path, problems=section.problems).strip():
            return (sql,)
        section.complain("gold_file", f"{quoted(name)} is empty. Write the SQL in it.")
    return ()


def _answers(section: Section, name: str, draft: Draft, key: tuple[str, int]) -> tuple[tuple[str, ...], ...]:
    """The SQL of `also_right` or `rivals`. The schema's check has left None for whatever it refused."""
    answers: list[tuple[str, ...]] = []
    for position, written in enumerate(section.values.get(name, ())):
        if answer := tuple(filter(None, written or ())):
            draft.places[*key, name, len(answers)] = section.place(name, position)
            answers.append(answer)
    return tuple(answers)
