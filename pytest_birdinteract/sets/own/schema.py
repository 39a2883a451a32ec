"""Converts a document's values to the types that the JSON Schema asks for, and checks them against it."""

import json
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.phrases import suggestion
from pytest_birdinteract.engines.registry import ENGINES
from pytest_birdinteract.grading.answer_kind import kind_names
from pytest_birdinteract.sets.files import entries
from pytest_birdinteract.sets.json_records import as_whole_number
from pytest_birdinteract.sets.own.document import Document, Node
from pytest_birdinteract.sets.problems import Place, Problems, quoted

SCHEMA_FILE = Path(__file__).parents[1] / "tasks.schema.json"

Keys = tuple[str | int, ...]

_BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_KINDS = {
    "string": "text",
    "array": "a list",
    "object": "a mapping of keys to values",
    "boolean": "true or false",
    "integer": "a whole number",
}
_OF_FREE_TEXT = {"description", "type", "pattern", "items", "minItems"}
# What people write who know the official records, or another tool. No spelling distance finds these.
_OTHER_WORDS = {
    "request": ("amb_user_query", "question", "query", "prompt"),
    "gold": ("sol_sql", "sql", "solution", "answer"),
    "also_right": ("golds", "alternatives", "other_golds"),
    "tags": ("markers", "labels"),
    "id": ("instance_id",),
    "database": ("selected_database", "db"),
    "tests": ("test_cases",),
    "sql": ("dump", "dumps", "sql_snippet"),
    "file": ("path", "sqlite"),
    "hides": ("deleted_knowledge",),
}


def checked_values(document: Document, problems: Problems) -> dict[str, Any]:
    """The document as plain values, less every value that is wrong. Those are noted in `problems`.

    So the reader can go on to find a file's other problems, and never meets a value of the wrong type.
    """
    schema = _schema()
    values = _typed(document.root, schema)
    for error in list(_Validator(schema).iter_errors(values)):
        if error.validator == "anyOf":
            continue  # The reader of a phase says more plainly that its gold is missing.
        for keys, message in _explained(error):
            problems.add(document.place(*keys), message)
        if error.validator not in ("required", "additionalProperties"):
            _discard(values, tuple(error.absolute_path))
    return values if isinstance(values, dict) else {}


def tasks_schema() -> dict[str, Any]:
    """The JSON Schema of a task file, with what the engines and the kinds of answer bring."""
    whole: dict[str, Any] = json.loads(SCHEMA_FILE.read_text(encoding="utf-8"))
    keys = whole["$defs"]["database"]["properties"]
    keys["dialect"] = {"description": keys["dialect"]["description"], "enum": [*DIALECTS, None]}
    for engine in ENGINES.values():
        keys |= engine.own_keys
    for name in ("task", "followUp"):
        keys = whole["$defs"][name]["properties"]
        keys["expect"] = {"description": keys["expect"]["description"], "enum": [*kind_names(), None]}
    return whole


@cache
def _schema() -> dict[str, Any]:
    """With its references written out, which makes validation several times faster."""
    whole = tasks_schema()
    definitions = whole.pop("$defs")

    def written_out(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        inner = {key: written_out(value) for key, value in part.items() if key != "$ref"}
        return written_out(definitions[part["$ref"].rpartition("/")[2]]) | inner if "$ref" in part else inner

    return dict(written_out(whole))


def _check_items(validator: Any, each: dict[str, Any], value: Any, _schema: Any) -> Iterator[Any]:
    """The keyword `items`, which passes an item that has the outline of one that has passed."""
    passed = set()
    for index, item in enumerate(value if isinstance(value, list) else ()):
        if (outline := _outline(item, each)) not in passed:
            errors = list(validator.descend(item, each, path=index))
            yield from errors
            if not errors:
                passed.add(outline)


def _outline(value: Any, schema: dict[str, Any]) -> Hashable:
    """All that the schema can tell of a value. Of most text, that is only whether it is blank."""
    if isinstance(value, dict):
        known = schema.get("properties", {})
        other = schema.get("additionalProperties") or {}
        return frozenset((key, _outline(inner, known.get(key, other))) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(_outline(item, schema.get("items", {})) for item in value)
    is_free = schema.keys() <= _OF_FREE_TEXT and schema.get("pattern") in (None, r"\S")
    return bool(value.strip()) if isinstance(value, str) and is_free else repr(value)


_Validator = validators.extend(Draft202012Validator, {"items": _check_items})  # type: ignore[no-untyped-call]


def _types(schema: dict[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _typed(node: Node, schema: dict[str, Any]) -> Any:
    value, types = node.value, _types(schema)
    if "array" in types and "object" not in types and not isinstance(value, list):
        return [_typed(node, schema["items"])]
    if isinstance(value, list) and len(value) == 1 and "integer" in types:
        return _typed(value[0], schema)
    if isinstance(value, list):
        return [None if item.value is None else _typed(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict):
        known, other = schema.get("properties", {}), schema.get("additionalProperties") or {}
        return {
            key: _typed(inner, known.get(key, other))
            for key, inner in value.items()
            # An empty field is a missing one, but a misspelt key is reported whatever it holds.
            if inner.value is not None or (known and key not in known)
        }
    if value is None:
        return None
    if "enum" in schema:
        return next((word for word in schema["enum"] if str(word).lower() == value.strip().lower()), value)
    if "boolean" in types and "string" not in types:
        return _BOOLEANS.get(value.lower(), value)
    if "integer" in types and "string" not in types and (number := as_whole_number(value)) is not None:
        return number
    return value


def _explained(error: ValidationError) -> Iterator[tuple[Keys, str]]:
    keys: Keys = tuple(error.absolute_path)
    schema: Any = error.schema
    value: Any = error.instance
    if error.validator == "additionalProperties":
        for key in _unknown_keys(value, schema):
            hint = _nearest(key, schema) or f" The keys here are {', '.join(schema['properties'])}."
            yield (*keys, key), f"unknown key.{hint}"
    elif error.validator == "required":
        for key in schema["required"]:
            misspelt = any(repr(key) in _nearest(other, schema) for other in _unknown_keys(value, schema))
            if key not in value and not misspelt:
                yield (*keys, key), "is required. Add it."
    elif error.validator == "enum":
        words = [word for word in schema["enum"] if word]
        yield keys, f"must be {' or '.join(words)}, not {quoted(value)}.{suggestion(str(value), words)}"
    elif error.validator == "type":
        kinds = [_KINDS[name] for name in _types(schema) if name in _KINDS]
        hint = " Quote text that holds ': '." if "text" in kinds and isinstance(value, dict) else ""
        if not keys:
            hint = " Put the tasks in a list under `tasks:`."
        yield keys, f"must be {' or '.join(kinds)}.{hint}"
    elif error.validator in ("pattern", "minItems"):
        yield keys, "must not be empty."
    else:
        yield keys, f"{error.message}."


def _unknown_keys(value: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    return [key for key in value if key not in schema["properties"] and not key.startswith("x-")]


def _nearest(key: str, schema: dict[str, Any]) -> str:
    known = schema["properties"]
    meant = next((word for word, others in _OTHER_WORDS.items() if key in others and word in known), key)
    return suggestion(meant, known)


def _discard(values: Any, keys: Keys) -> None:
    """A list keeps a None in the item's place, so that positions still lead to the right lines."""
    for key in keys[:-1]:
        values = values[key]
    if keys and isinstance(values, dict):
        values.pop(keys[-1], None)
    elif keys:
        values[keys[-1]] = None


@dataclass(frozen=True)
class Section:
    """A mapping in a checked document. `keys` lead to it from the root."""

    values: dict[str, Any]
    document: Document
    problems: Problems
    keys: Keys = ()

    def place(self, *keys: str | int) -> Place:
        return self.document.place(*self.keys, *keys)

    def mentions(self, key: str) -> bool:
        """Whether the key is written here, even if misspelt or with a value that was refused."""
        node = self.document.root
        for step in self.keys:
            node = node.value[step] if step != 0 or isinstance(node.value, list) else node
        known = {"properties": _schema()["properties"]["tasks"]["items"]["properties"]}
        return any(
            inner.value is not None if name == key else repr(key) in _nearest(name, known)
            for name, inner in node.value.items()
            if name == key or name not in known["properties"]
        )

    def complain(self, key: str, message: str) -> None:
        self.problems.add(self.place(key), message)

    def text(self, key: str) -> str:
        return str(self.values.get(key, "")).strip()

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self.numbered_texts(key).values())

    def numbered_texts(self, key: str) -> dict[int, str]:
        """The items that are not blank, by position."""
        return {index: item for index, item in enumerate(self.values.get(key, ())) if item and item.strip()}

    def inner(self, key: str) -> "Section":
        return Section(self.values.get(key, {}), self.document, self.problems, (*self.keys, key))

    def each(self, key: str) -> list["Section"]:
        return [
            Section(item, self.document, self.problems, (*self.keys, key, index))
            for index, item in enumerate(self.values.get(key, ()))
            if item is not None
        ]

    def path_to(self, name: str) -> Path:
        """A path that is written relative to the YAML file."""
        # The detour through bytes finds names with accents under a locale that cannot spell them.
        spelled = os.fsdecode(name.replace("\\", "/").replace("\0", "").encode("utf-8", "replace"))
        return self.document.path.parent / os.path.expanduser(spelled)  # noqa: PTH111

    def existing(self, key: str, name: str, *, or_folder: bool = False) -> Path | None:
        """The file that a key names, or None after a complaint."""
        path = self.path_to(name)
        try:
            if path.is_file() or (or_folder and path.is_dir()):
                return path
        except OSError as error:
            self.complain(key, f"{quoted(name)} cannot be read: {error.strerror}.")
            return None
        hint = suggestion(path.name, (other.name for other in entries(path.parent)))
        self.complain(key, f"there is no file {path}. Paths are relative to this YAML file.{hint}")
        return None
