"""Turns the options' text into `Settings`, or says what is wrong with it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.settings import ModelSpec, Price, Role, Settings

PLAYER_KEYS = ("agent", "agent_cmd", "predictions")
PATH_KEYS = ("gold", "predictions", "prompts", "graft", "run_dir", "report", "cache", "guard_responses")

_MODES = {"c": "c", "a": "a", "single": "single", "c-interact": "c", "a-interact": "a"}

# The simulator and the judge may borrow the agent's connection, but never how it samples.
_SAMPLING_ARGS = frozenset(
    {
        *("temperature", "top_p", "top_k", "seed", "stop", "n", "presence_penalty", "frequency_penalty"),
        *("max_tokens", "max_completion_tokens", "reasoning_effort", "thinking", "response_format"),
        *("tool_choice", "parallel_tool_calls"),
    }
)


def parse_settings(given: Mapping[str, Any], prefix: str = "--birdi-") -> Settings:
    """`given` maps option keys to text, lists of text or flags. `prefix` is how messages spell options."""
    given = {key: value for key, value in given.items() if value is not None and value not in ("", [])}
    fields: dict[str, Any] = {}
    for key, parse in _PARSERS.items():
        if key in given:
            try:
                fields[key] = parse(str(given[key]).strip())
            except ValueError as error:
                raise UsageError(f"{prefix}{key.replace('_', '-')}={given[key]}: {error}.") from None
    fields |= {key: bool(given.get(key)) for key in ("superuser", "resume", "guard_gate")}
    fields["fast_paths"] = not given.get("no_fast_paths")
    if given.get("hide_gold") or given.get("show_gold"):
        fields["show_gold"] = not given.get("hide_gold")
    fields["models"] = _models(given, prefix)
    fields["prices"] = dict(_price(text, prefix) for text in given.get("price", ()))
    fields.setdefault("user", "two-stage" if "user" in fields["models"] else "offline")
    players = [f"{prefix}{key.replace('_', '-')}" for key in PLAYER_KEYS if key in given]
    if len(players) > 1:
        raise UsageError(f"{' and '.join(players)} each choose who plays. Give only one of them.")
    return Settings(**fields)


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


def json_or_text(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _price(text: str, prefix: str) -> tuple[str, Price]:
    model, _, rates = text.rpartition("=")
    try:
        dollars_in, dollars_out = map(_number(0), rates.split(","))
        if not model:
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{prefix}price={text}: give MODEL=IN,OUT in dollars per million tokens, such as my-model=2.5,10."
        ) from None
    return model, Price(dollars_in, dollars_out)


def _number(least: float, *, above: bool = False) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or value < least or (above and value == least):
            raise ValueError(f"give a number {'above' if above else 'of at least'} {least:g}")
        return value

    return parse


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise ValueError(f"give a whole number of at least {least}")
        return int(text)

    return parse


def _choice(choices: Mapping[str, str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"choose one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


def _player(*built_in: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in built_in and ":" not in text:
            raise ValueError(f"choose one of {', '.join(built_in)}, or name your own as MODULE:NAME")
        return text

    return parse


def _path(text: str) -> Path:
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        raise ValueError("there is no such home folder") from None


def _patience(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(_whole(0), text.split(","))))


def _clock(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError("give a date as YYYY-MM-DD, such as 2025-02-19") from None


def _fail_under(text: str) -> float:
    points = _number(0)(text)
    if 0 < points < 1:
        raise ValueError(
            f"this is ambiguous, because rewards run from 0 to 100. For {points:.0%}, give {points * 100:g}"
        )
    if points > 100:
        raise ValueError("give a reward from 0 to 100")
    return points


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise ValueError("give I/N with I from 1 to N, such as 1/4")
    return int(index), int(count)


_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("set", "db", "postgresql_exec", "agent_cmd", "guard_tasks"), str),
    **dict.fromkeys(PATH_KEYS, _path),
    **dict.fromkeys(("timeout", "sql_timeout", "rpm"), _number(0, above=True)),
    **dict.fromkeys(("repeats", "sample"), _whole(1)),
    **dict.fromkeys(("seed", "retries"), _whole(0)),
    "mode": _choice(_MODES),
    "agent": _player("tools", "text", "oracle"),
    "user": _player("two-stage", "strict", "baseline", "offline"),
    "patience": _patience,
    "prompts_version": _choice({"v1": "v1", "v2": "v2"}),
    "grading": _choice({"official": "official", "corrected": "corrected"}),
    "clock": _clock,
    "fail_under": _fail_under,
    "shard": _shard,
    "max_cost": _number(0),
}
