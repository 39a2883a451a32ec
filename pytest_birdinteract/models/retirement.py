"""The day on which a provider retires a model, by litellm's list."""

from datetime import date, timedelta

from pytest_birdinteract.core.settings import ModelSpec
from pytest_birdinteract.models.library import listed_facts, load_litellm

_NEAR = timedelta(days=90)


def retirement_warning(spec: ModelSpec) -> str | None:
    """For a retirement that is past or near."""
    entry = load_litellm().model_cost.get(listed_facts(spec).get("key"), {})
    try:
        day = date.fromisoformat(str(entry.get("deprecation_date")))
    except ValueError:
        return None
    if day > date.today() + _NEAR:
        return None
    state = "retiring" if day > date.today() else "retired"
    return f"litellm lists {spec.name} as {state} on {day}. To repeat a run later, use a newer model."
