"""The prompts in a user's checkout of the official repository."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from string import Formatter
from typing import NamedTuple

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.manifest import KindName
from pytest_birdinteract.episode.prompts.library import Prompts, check_placeholders
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy, SourceFile


class _Source(NamedTuple):
    """`constants` maps our templates to the file's constants. `fields` maps its `{names}` to our own."""

    path: str
    constants: Mapping[str, str]
    fields: Mapping[str, str] | None = None


_FOR_TASKS = (
    _Source(
        "BIRD-Interact-ADK/user_simulator/prompts.py",
        {"user_classify": "{version}_action_parser", "user_answer": "{version}_response_generator"},
    ),
    _Source(
        "BIRD-Interact-ADK/system_agent/agent.py",
        {"agent_c": "CINTERACT_INSTRUCTION", "agent_a": "AINTERACT_INSTRUCTION"},
        {name: name for name in ("db_name", "db_schema", "external_kg", "max_turn")},
    ),
)
_FOR_GUARD = (
    _Source(
        "usersim-guard/user_simulator/prompts.py",
        {
            "user_baseline": "USER_SIMULATOR_BASE",
            "guard_classify": "USER_SIMULATOR_STEP1",
            "guard_answer": "USER_SIMULATOR_STEP2",
        },
        {
            "sql_segments": "SQL_Glot",
            "action": "Action",
            "db_name": "db_name",
            "db_schema": "DB_schema",
            "user_query": "clear_query",
            "ambiguities_json": "amb_json",
            "correct_sql": "GT_SQL",
            "clarification_question": "clarification_Q",
        },
    ),
    _Source(
        "usersim-guard/user_simulator/llm_as_judge.py",
        {"judge_answer": "JUDGE_PROMPT_TEMPLATE", "judge_refusal": "JUDGE_PROMPT_TEMPLATE_UNA"},
        {name: name for name in ("clarification_question", "user_answer")},
    ),
)
_SOURCES = {"tasks": _FOR_TASKS, "guard": _FOR_GUARD}
_PROJECTS = ("BIRD-Interact-ADK", "usersim-guard")


def checkout_root(folder: Path) -> Path | None:
    """People name the repository, or the project in it that they know."""
    if any((folder / project).is_dir() for project in _PROJECTS):
        return folder
    return folder.resolve().parent if folder.resolve().name in _PROJECTS else None


def official_prompts(root: Path, version: str, built_in: Mapping[str, str], *, kind: KindName) -> Prompts:
    """They count as official only if the checkout has every file that this kind of run reads."""
    needed = _SOURCES[kind]
    missing = [source.path for source in needed if not (root / source.path).is_file()]
    if len(missing) == len(needed):
        raise UsageError(f"{root} has neither {' nor '.join(missing)}. Name a complete checkout.")
    templates = dict(built_in)
    warnings = [
        f"{root} lacks {path}, so built-in prompts stand in for it and the run's prompts count as custom."
        for path in missing
    ]
    copy = OfficialCopy(root)
    for source in chain.from_iterable(_SOURCES.values()):
        if (root / source.path).is_file():
            for name, (where, text) in _read(copy.file(source.path), source, version).items():
                warnings += check_placeholders(name, text, where, built_in)
                templates[name] = text
    edited = tuple(source.path for source in needed if source.path in copy.edited)
    return Prompts(templates, "custom" if missing else f"official-{version}", tuple(warnings), edited=edited)


def _read(file: SourceFile, source: _Source, version: str) -> dict[str, tuple[str, str]]:
    found = {}
    for name, pattern in source.constants.items():
        constant = pattern.format(version=version)
        text = file.constant(constant)
        where = f"{file.path}: {constant}"
        found[name] = (where, text if source.fields is None else _from_braces(text, source.fields, where))
    return found


def _from_braces(text: str, fields: Mapping[str, str], where: str) -> str:
    def placeholder(field: str) -> str:
        if field not in fields:
            raise UsageError(
                f"{where} names the unknown placeholder {{{field}}}. It can use: {', '.join(fields)}."
            )
        return f"[[{fields[field]}]]"

    try:
        parts = [(literal, field) for literal, field, _, _ in Formatter().parse(text)]
        if all(field is None or field.isidentifier() for _, field in parts):
            return "".join(literal + (placeholder(field) if field else "") for literal, field in parts)
    except ValueError:
        pass
    # Bare braces, as in a JSON example, show that this is no format string, so doubled ones are text too.
    return re.sub(r"\{([A-Za-z_]\w*)\}", lambda match: placeholder(match[1]), text)
