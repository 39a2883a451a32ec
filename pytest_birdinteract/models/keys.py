"""Finds a model's provider, and the keys that it lacks, without calling it."""

import os

from pytest_birdinteract.models.library import load_litellm
from pytest_birdinteract.values.settings import ModelSpec

# These also sign in by roles, profiles and tokens, so only a call can tell.
_OTHER_SIGN_INS = ("azure", "bedrock", "sagemaker", "vertex_ai", "watsonx", "databricks")


def provider_of(spec: ModelSpec) -> str | None:
    """None for a name that litellm cannot route."""
    litellm = load_litellm()
    hints = {name: spec.args.get(name) for name in ("custom_llm_provider", "api_base")}
    try:
        return str(litellm.get_llm_provider(spec.name, **hints)[1])
    except Exception:
        return None


def missing_keys(spec: ModelSpec) -> list[str]:
    """The environment variables that must be set before the model can be called."""
    provider = provider_of(spec)
    if provider is None or provider.startswith(_OTHER_SIGN_INS) or spec.args.get("api_key"):
        return []
    prefix = f"{provider.upper()}_"
    # A CI system passes a secret that it does not have as an empty variable.
    if os.environ.get(f"{prefix}API_KEY") == "" and not os.environ.get(f"{prefix}AUTH_TOKEN"):
        return [f"{prefix}API_KEY"]
    routed = f"{provider}/{spec.name.removeprefix(f'{provider}/')}"
    missing = load_litellm().validate_environment(routed)["missing_keys"]
    return [name for name in missing if name.endswith("_KEY")]
