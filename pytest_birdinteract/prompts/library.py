"""A run's prompt templates, and the one way to fill them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

PLACEHOLDER = re.compile(r"\[\[(\w+)\]\]")


@dataclass(frozen=True)
class Prompts:
    """`source` is `built-in`, `custom`, `official-v1` or `official-v2`."""

    templates: Mapping[str, str] = field(repr=False)
    source: str = "built-in"
    warnings: tuple[str, ...] = ()

    def render(self, name: str, /, **values: object) -> str:
        """Fill in one pass, so that text in a value can never act as a placeholder."""
        return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), self.templates[name])
