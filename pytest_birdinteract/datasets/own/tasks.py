"""Reads one task of a YAML set."""

from typing import Any

from pytest_birdinteract.datasets.draft import Draft, official_labels
from pytest_birdinteract.datasets.own.schema import Section
from pytest_birdinteract.datasets.problems import quoted
from pytest_birdinteract.support.phrases import suggestion
from pytest_birdinteract.values.task import Ambiguity, Conditions, Database, Phase, Task

_GROUPS = ("critical", "non_critical", "knowledge")


def read_task(section: Section, task_id: str, database: Database, draft: Draft) -> Task:
    sections = [section, section.inner("follow_up")] if "follow_up" in section.values else [section]
    ambiguities = [_ambiguity(item, database) for item in section.each("ambiguities")]
    ambiguities.sort(key=lambda ambiguity: _GROUPS.index(ambiguity.group))
    draft.places[task_id, "preprocess_sql"] = section.place("preprocess_sql")
    clean_up_key = "clean_up_sqls" if "clean_up_sqls" in section.values else "clean_up_sql"
    draft.places[task_id, "clean_up_sql"] = section.place(clean_up_key)
    return Task(
        instance_id=task_id,
        database=database.name,
        phases=tuple(_phase(part, draft, (task_id, index)) for index, part in enumerate(sections)),
        clear_request=section.text("clear_request") or None,
        ambiguities=tuple(ambiguities),
        labels=official_labels(
            {name: [_label(a) for a in ambiguities if a.group == name] for name in _GROUPS}
        ),
        preprocess_sql=section.texts("preprocess_sql"),
        clean_up_sql=_clean_up(section),
        difficulty=section.text("difficulty") or None,
    )


def _phase(section: Section, draft: Draft, key: tuple[str, int]) -> Phase:
    draft.places[*key, "gold"] = section.place("gold")
    tests = section.numbered_texts("tests")
    for index, position in enumerate(tests):
        draft.places[*key, index] = section.place("tests", position)
    is_management = section.text("category") == "Management"
    if tests and not is_management:
        section.complain(
            "tests", "would never run, because a Query compares rows. Add `category: Management`."
        )
    conditions = section.inner("conditions").values
    places = conditions.get("decimal", -1)
    return Phase(
        request=section.text("request"),
        category="Management" if is_management else "Query",
        conditions=Conditions(
            decimal=places if places >= 0 else None,
            distinct=conditions.get("distinct", False),
            order=conditions.get("order", False),
        ),
        gold=section.texts("gold"),
        tests=tuple(tests.values()),
    )


def _clean_up(section: Section) -> tuple[str, ...]:
    if section.texts("clean_up_sql") and section.texts("clean_up_sqls"):
        section.complain("clean_up_sqls", "means the same as clean_up_sql. Keep one.")
    return section.texts("clean_up_sql") or section.texts("clean_up_sqls")


def _ambiguity(section: Section, database: Database) -> Ambiguity:
    hides = section.text("hides")
    ids = {entry.knowledge: entry.id for entry in database.knowledge} if hides else {}
    if hides and hides not in ids:
        hint = suggestion(hides, ids) or " Add it to the database's `knowledge`."
        section.complain("hides", f"there is no knowledge entry {quoted(hides)}.{hint}")
    is_critical = section.values.get("critical", True)
    if hides and not is_critical:
        section.complain("critical", "an ambiguity that hides knowledge is always critical. Remove this key.")
    return Ambiguity(
        term=section.text("term"),
        group="knowledge" if hides else "critical" if is_critical else "non_critical",
        type=section.text("type") or ("knowledge_ambiguity" if hides else "intent_ambiguity"),
        sql_snippet=section.text("sql"),
        answer=section.text("answer") or None,
        deleted_knowledge=ids.get(hides),
    )


def _label(ambiguity: Ambiguity) -> dict[str, Any]:
    return {
        "term": ambiguity.term,
        "sql_snippet": ambiguity.sql_snippet,
        "is_mask": False,
        "type": ambiguity.type,
        "deleted_knowledge": ambiguity.deleted_knowledge,
        "answer": ambiguity.answer,
    }
