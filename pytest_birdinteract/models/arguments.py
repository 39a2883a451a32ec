"""Which of a model's arguments can change its replies."""

from typing import Any

from pytest_birdinteract.support.secrets import MASK, hide_secret_args
from pytest_birdinteract.values.settings import ModelSpec

ADDRESS_ARGS = ("api_base", "base_url")
_TRANSPORT_ARGS = ("timeout", "request_timeout", "max_retries", "num_retries", "ssl_verify")
_PRICE_ARGS = ("input_cost_per_token", "output_cost_per_token")


def deciding_args(spec: ModelSpec) -> dict[str, Any]:
    """All but keys, timeouts, retries and prices, which change between jobs of one experiment."""
    return {
        name: value
        for name, value in hide_secret_args(spec.args).items()
        if name not in _TRANSPORT_ARGS + _PRICE_ARGS and value != MASK
    }
