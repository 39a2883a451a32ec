"""What a call costs. A price that is not known is None, never 0."""

from collections.abc import Mapping
from typing import Any

from pytest_birdinteract.models.library import load_litellm
from pytest_birdinteract.values.records import Usage
from pytest_birdinteract.values.settings import ModelSpec, Price

_MILLION = 1_000_000


def listed_facts(spec: ModelSpec) -> Mapping[str, Any]:
    """litellm's entry for the model, or nothing."""
    litellm = load_litellm()
    try:
        return dict(litellm.get_model_info(_listed_name(spec), spec.args.get("custom_llm_provider")))
    except Exception:
        return {}


class Pricing:
    """A price that the user gave comes before litellm's."""

    def __init__(self, spec: ModelSpec, prices: Mapping[str, Price]) -> None:
        self._spec = spec
        self._given = prices.get(spec.name) or prices.get(spec.name.partition("/")[2]) or _in_args(spec)
        # litellm lists 0 for models that it only recognises by their family.
        self._listed = bool(listed_facts(spec).get("input_cost_per_token"))

    @property
    def known(self) -> bool:
        return self._given is not None or self._listed

    def cost(self, usage: Usage, reported: float | None) -> float | None:
        """`reported` is litellm's own figure, which knows of cache writes and price tiers."""
        if not (usage.input_tokens or usage.output_tokens):
            return 0.0 if self._given == Price(0, 0) else None
        if self._given is not None:
            dollars = usage.input_tokens * self._given.input + usage.output_tokens * self._given.output
            return dollars / _MILLION
        if reported or not self._listed:
            return reported or None
        parts = load_litellm().cost_per_token(
            _listed_name(self._spec),
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cached_input_tokens,
            custom_llm_provider=self._spec.args.get("custom_llm_provider"),
        )
        return float(sum(parts)) or None


def _listed_name(spec: ModelSpec) -> str:
    """An Azure deployment has a name of the user's choice, and `base_model` says what it runs."""
    return str(spec.args.get("base_model") or spec.name)


def _in_args(spec: ModelSpec) -> Price | None:
    match spec.args.get("input_cost_per_token"), spec.args.get("output_cost_per_token"):
        case (int() | float() as dollars_in, int() | float() as dollars_out):
            return Price(dollars_in * _MILLION, dollars_out * _MILLION)
    return None
