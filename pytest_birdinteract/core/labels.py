"""Ambiguities in the shape of the official records, which the simulators' prompts quote as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_birdinteract.core.task import Ambiguity

GROUPS = ("critical", "non_critical", "knowledge")


def official_labels(items: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, Any]:
    """`Task.labels`, from the labels of each `Ambiguity.group`."""

    def group(name: str) -> list[dict[str, Any]]:
        return [{key: value for key, value in item.items() if value is not None} for item in items[name]]

    return {
        "user_query_ambiguity": {
            "critical_ambiguity": group("critical"),
            "non_critical_ambiguity": group("non_critical"),
        },
        "knowledge_ambiguity": group("knowledge"),
    }


def labels_of(ambiguities: Sequence[Ambiguity]) -> dict[str, Any]:
    """The labels of one phase of a YAML task."""
    return official_labels({name: [_label(a) for a in ambiguities if a.group == name] for name in GROUPS})


def _label(ambiguity: Ambiguity) -> dict[str, Any]:
    return {
        "term": ambiguity.term,
        "sql_snippet": ambiguity.sql_snippet,
        "is_mask": False,
        "type": ambiguity.type,
        "deleted_knowledge": ambiguity.deleted_knowledge,
        "answer": ambiguity.answer,
    }
