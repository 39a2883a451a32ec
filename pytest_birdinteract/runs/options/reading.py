"""Turns the options that a user gave into `Settings`, or says what is wrong with them."""

import json
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.settings import ModelSpec, Price, Role, Settings
from pytest_birdinteract.runs.options.table import OPTIONS, PLAYER_KEYS, Option, options_of

# A role with the same model as an earlier role takes its arguments, except for these.
_SAMPLING_ARGS = frozenset(
    {
        *("temperature", "top_p", "top_k", "seed", "stop", "n", "presence_penalty", "frequency_penalty"),
        *("max_tokens", "max_completion_tokens", "reasoning_effort", "thinking", "response_format"),
        *("tool_choice", "parallel_tool_calls"),
    }
)
# A protocol or a set has its own defaults for these, so it must know whether the user set them.
_PROTOCOL_DEFAULTS = ("protocol", "mode", "agent", "prompts_version", "grading")


def parse_settings(given: Mapping[str, Any], prefix: str = "--birdi-") -> Settings:
    """`given` maps option keys to text, lists of text or flags. `prefix` is how messages spell options."""
    given = {key: value for key, value in given.items() if value is not None and value not in ("", [])}
    fields: dict[str, Any] = {}
    for option in OPTIONS:
        if option.metavar is None:
            if given.get(option.key):
                fields[option.field] = not option.turns_off
        elif option.key in given:
            fields[option.field] = _value(option, given[option.key], prefix)
    fields["models"] = _models(given, prefix)
    fields["prices"] = {model: Price(*rates) for model, *rates in fields.get("prices", ())}
    fields.setdefault("user", "two-stage" if "user" in fields["models"] else "offline")
    players = [f"{prefix}{key.replace('_', '-')}" for key in PLAYER_KEYS if key in given]
    if len(players) > 1:
        raise UsageError(f"{' and '.join(players)} each choose who plays. Give only one of them.")
    if fields.get("accept_errors") and not fields.get("resume"):
        raise UsageError(
            f"{prefix}accept-errors scores an ERROR that comes back, so it needs {prefix}resume. "
            "Play the run without it, and then resume with both."
        )
    return Settings(**fields, given=tuple(key for key in _PROTOCOL_DEFAULTS if key in given))


def settings_from_keywords(task_set: str, keywords: Mapping[str, Any], user: str | None) -> Settings:
    """The settings of a `Benchmark`."""
    known = {option.key: option for option in options_of("Benchmark")}
    for key in keywords:
        if key not in known:
            names = get_close_matches(key, known) or sorted(known)
            raise UsageError(f"Benchmark has no option {key!r}. Use one of: {', '.join(names)}.")
    given = {key: _as_list(value) if known[key].repeatable else value for key, value in keywords.items()}
    return parse_settings({**given, "set": task_set, "user": user}, prefix="")


def refuse_misplaced_options(settings: Settings, kind: str, prefix: str) -> None:
    """Raises `UsageError` for an option that does not apply to this kind of set, `tasks` or `guard`.

    An option that did nothing would let a gate pass, or a score look like another experiment's.
    """
    defaults = Settings(settings.set)
    misplaced = [
        option.name
        for option in OPTIONS
        if option.only_for not in (None, kind)
        and getattr(settings, option.field) != getattr(defaults, option.field)
    ]
    if kind == "guard":
        # One patience is let through, because an ini file may set it for every run. A sweep is not.
        misplaced += ["patience"] if len(settings.patience) > 1 else []
        reason = f"does not apply to a guard set, whose gate is {prefix}guard-gate"
    else:
        reason = f"applies only to a guard set, and {settings.set} is not one"
    if misplaced:
        raise UsageError(f"{prefix}{misplaced[0]} {reason}. Leave it out.")


def json_or_text(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _value(option: Option, given: Any, prefix: str) -> object:
    def parse(text: Any) -> object:
        try:
            return option.parse(str(text).strip())
        except ValueError as error:
            raise UsageError(f"{prefix}{option.name}={text}: {error}.") from None

    return tuple(map(parse, given)) if option.repeatable else parse(given)


def _as_list(value: Any) -> list[str]:
    """A repeatable option, from a dict, one KEY=VALUE or several."""
    if isinstance(value, Mapping):
        return [f"{key}={each if isinstance(each, str) else json.dumps(each)}" for key, each in value.items()]
    return [value] if isinstance(value, str) else list(value or ())


def _models(given: Mapping[str, Any], prefix: str) -> dict[Role, ModelSpec]:
    models: dict[Role, ModelSpec] = {}
    roles: tuple[tuple[Role, str], ...] = (
        ("agent", "model"),
        ("user", "user_model"),
        ("judge", "judge_model"),
    )
    for role, key in roles:
        option = f"{prefix}{key.replace('_', '-')}"
        args = _model_args(given.get(f"{key}_arg", ()), f"{option}-arg")
        earlier = list(models.values())
        name = given.get(key) or (earlier[0].name if earlier else None)
        if name is None:
            if args:
                raise UsageError(f"{option}-arg was given without a model. Add {option}=NAME.")
            continue
        same = next((spec.args for spec in earlier if spec.name == name), {})
        borrowed = {arg: value for arg, value in same.items() if arg not in _SAMPLING_ARGS}
        models[role] = ModelSpec(name, borrowed | args, defaulted=key not in given)
    return models


def _model_args(pairs: Sequence[str], option: str) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip().isidentifier():
            # The text is not repeated, because it may be a key.
            raise UsageError(f"{option} takes KEY=VALUE, such as {option}=temperature=0.2.")
        args[key.strip()] = text if key.strip().endswith(("key", "version")) else json_or_text(text)
    return args
