"""Reads a typed function as a tool's description, and a model's arguments as the function's."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from pytest_birdinteract.core.errors import UsageError

_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):\s*$|(?:Parameters|Returns|Raises)\n-{3,}|:(?:param|returns?)\b)",
    re.MULTILINE,
)
_ARGUMENT_TYPE = re.compile(r"(?:(?:Annotated|Optional)\[)?(?:str|int|float|bool|[lL]ist|Literal)\b")
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Argument:
    """One parameter of the function, after its context."""

    kind: Any
    description: str
    required: bool


class Signature:
    """A function's description and arguments. Making one raises `UsageError` if a model could not call it."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        docstring = inspect.getdoc(function) or ""
        summary, *_ = _SECTION.split(docstring, maxsplit=1)
        self.description = summary.strip() or f"{name.replace('_', ' ').capitalize()}."
        parameters = iter(inspect.signature(function).parameters.values())
        first = next(parameters, None)
        if first is None or not _may_be_context(first):
            raise UsageError(f"The tool {name} must take the context first: def {name}(context, ...).")
        details = docstring[len(summary) :]
        self.arguments = {each.name: self._read(each, function, details) for each in parameters}
        self.schema = self._schema()

    def convert(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments in their annotated types. Raises `ValueError`, whose text is for the model."""
        converted = {}
        for name, argument in self.arguments.items():
            value = given.get(name)
            if name not in given and argument.required:
                raise ValueError(f"{self._name} needs the argument {name}.")
            try:
                if name in given:
                    converted[name] = _converted(value, argument.kind)
            except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
                # Models often send null for an argument that they mean to leave out.
                if value is not None or argument.required:
                    problem = f"{self._name} cannot use the argument {name}: {str(error)[:200]}."
                    raise ValueError(problem) from None
        return converted

    def _read(self, parameter: inspect.Parameter, function: Callable[..., Any], details: str) -> Argument:
        name = parameter.name
        if parameter.kind not in _BY_NAME:
            raise UsageError(f"A model cannot pass {parameter} to the tool {self._name}. Name each argument.")
        required = parameter.default is parameter.empty
        written = parameter.annotation
        if written is parameter.empty:
            written = type(parameter.default) if isinstance(parameter.default, int | float) else str
        try:
            # One by one, since the context's annotation may be a name that only a type checker imports.
            holder = SimpleNamespace(__annotations__={name: written})
            names = getattr(inspect.unwrap(function), "__globals__", {})
            kind = get_type_hints(holder, names, include_extras=True)[name]
            msgspec.json.schema(kind)
        except (NameError, TypeError, AttributeError, SyntaxError):
            raise UsageError(
                f"A model cannot write the argument {parameter} of the tool {self._name}. "
                "Use a type that JSON has, such as str, int, float, bool, a Literal, or a list of them."
            ) from None
        notes = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
        texts = (each if isinstance(each, str) else getattr(each, "description", None) for each in notes)
        description = next(filter(None, texts), None) or _documented(name, details)
        return Argument(kind, description or f"The {name.replace('_', ' ')}.", required)

    def _schema(self) -> dict[str, Any]:
        schemas, shared = msgspec.json.schema_components(each.kind for each in self.arguments.values())
        properties = {
            name: _typed(_written_out(schema, shared)) | {"description": argument.description}
            for (name, argument), schema in zip(self.arguments.items(), schemas, strict=True)
        }
        required = [name for name, argument in self.arguments.items() if argument.required]
        schema = {"type": "object", "properties": properties, "required": required}
        return schema | {"$defs": shared} if '"$ref"' in json.dumps(properties, default=str) else schema


def _may_be_context(parameter: inspect.Parameter) -> bool:
    """Whether this can be the context. An argument's type here means that the context was forgotten."""
    written = inspect.formatannotation(parameter.annotation).strip("'")
    by_position = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return by_position and not _ARGUMENT_TYPE.match(written)


def _written_out(schema: Any, shared: Mapping[str, Any], within: tuple[str, ...] = ()) -> Any:
    """The schema with its references written out, since a prompt in text shows one argument at a time.

    A type that holds itself keeps its reference.
    """
    if isinstance(schema, list):
        return [_written_out(each, shared, within) for each in schema]
    if not isinstance(schema, dict):
        return schema
    name = str(schema.get("$ref")).rpartition("/")[2]
    if "$ref" in schema and name in shared and name not in within:
        rest = {key: value for key, value in schema.items() if key != "$ref"}
        return _typed(_written_out(shared[name], shared, (*within, name))) | rest
    return {key: _written_out(value, shared, within) for key, value in schema.items()}


def _converted(value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        # An agent that acts in text has only text to pass, whatever the type.
        if isinstance(value, str):
            with suppress(ValueError, msgspec.ValidationError):
                return msgspec.convert(json.loads(value), kind)
        return msgspec.convert(value, kind, strict=False)


def _typed(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with a type for its choices, which some providers require."""
    kinds = {_JSON_TYPES.get(type(choice)) for choice in schema.get("enum", ())}
    return {"type": kinds.pop(), **schema} if len(kinds) == 1 and None not in kinds else schema


def _documented(name: str, details: str) -> str:
    """What a docstring says of an argument, in Google's, Sphinx's or NumPy's style."""
    further = r"(?:\n(?P=indent)[ \t]+\S.*)*"
    styles = (
        rf"^(?P<indent>[ \t]*)(?::param\s+(?:\S+\s+)?)?{name}(?:\s\(.*?\))?:(?P<text>.*{further})",
        rf"^(?P<indent>[ \t]*){name}(?: :.*)?$(?P<text>{further})",
    )
    found = next(filter(None, (re.search(style, details, re.MULTILINE) for style in styles)), None)
    return " ".join(found["text"].split()) if found else ""
