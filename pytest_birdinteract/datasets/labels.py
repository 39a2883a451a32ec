"""A task's ambiguities, in the official shape that the simulator's prompts quote."""

from collections.abc import Mapping, Sequence
from typing import Any


def official_labels(items: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, Any]:
    """`items` has the labels of each `Ambiguity.group`."""

    def group(name: str) -> list[dict[str, Any]]:
        return [{key: value for key, value in item.items() if value is not None} for item in items[name]]

    return {
        "user_query_ambiguity": {
            "critical_ambiguity": group("critical"),
            "non_critical_ambiguity": group("non_critical"),
        },
        "knowledge_ambiguity": group("knowledge"),
    }
