"""A run's prompt templates, the placeholders that each may name, and the one way to fill them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import suggestion

BUILT_IN = Path(__file__).with_name("templates")
PLACEHOLDER = re.compile(r"\[\[(\w+)\]\]")

_GOLD = frozenset({"amb_json", "SQL_Glot", "clear_query", "GT_SQL"})
_SIMULATOR = _GOLD | {"clarification_Q", "DB_schema", "db_name"}
_AGENT = frozenset({"db_name", "db_schema", "external_kg", "max_turn", "dialect"})

# What a template is given besides the placeholders that our own version of it names.
_ALSO_GIVEN = {
    **dict.fromkeys(("agent_c", "agent_a"), _AGENT),
    **dict.fromkeys(("user_classify", "user_baseline", "guard_classify"), _SIMULATOR),
    **dict.fromkeys(("user_answer", "guard_answer"), _SIMULATOR | {"Action"}),
}

# Without these a model would be asked about something that it was never shown.
_ESSENTIAL = frozenset({"clarification_Q", "clarification_question", "user_answer", "prompt", "request"})


@dataclass(frozen=True)
class Prompts:
    """A run's prompt templates, by name. `source` is `built-in`, `custom`, `official-v1` or `official-v2`.

    `words` are the templates that an official protocol read from the official copy, and `edited` the files
    of that copy which were read and are not as at the pinned commit.
    """

    templates: Mapping[str, str] = field(repr=False)
    source: str = "built-in"
    warnings: tuple[str, ...] = ()
    words: Mapping[str, str] = field(default_factory=dict, repr=False)
    edited: tuple[str, ...] = ()

    def render(self, name: str, /, **values: object) -> str:
        return fill(self.templates[name], values)

    def say(self, name: str, /, **values: object) -> str:
        """One of the protocol's `words`, filled in."""
        return fill(self.words[name], values)


def fill(template: str, values: Mapping[str, object]) -> str:
    """Fill in one pass, so that text in a value can never act as a placeholder."""
    return PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), template)


def check_placeholders(name: str, text: str, where: str, built_in: Mapping[str, str]) -> list[str]:
    """Raises `UsageError` for a placeholder that would stay unfilled. Returns warnings."""
    ours = set(PLACEHOLDER.findall(built_in.get(name, "")))
    allowed = ours | _ALSO_GIVEN.get(name, frozenset())
    used = PLACEHOLDER.findall(text)
    for placeholder in used:
        if placeholder in _GOLD and name.startswith("agent_"):
            raise UsageError(
                f"{where} names [[{placeholder}]], which holds gold. An agent never sees it, so remove it."
            )
        if placeholder not in allowed:
            spelled = sorted(f"[[{known}]]" for known in allowed)
            raise UsageError(
                f"{where} names the unknown placeholder [[{placeholder}]]."
                f"{suggestion(f'[[{placeholder}]]', spelled)} It can use: {', '.join(spelled) or 'none'}."
            )
    missing = sorted(ours & _ESSENTIAL - set(used))
    return [f"{where} leaves out [[{placeholder}]], so its model never sees that." for placeholder in missing]
