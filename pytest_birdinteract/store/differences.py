"""Names the ways in which two runs were not played under the same conditions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_birdinteract.models.cache import ADDRESS_ARGS, deciding_args
from pytest_birdinteract.support.codec import to_plain
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.settings import ModelSpec

# How a model is reached, as opposed to what it answers.
_CONNECTION_ARGS = (*ADDRESS_ARGS, "extra_headers", "headers")
_SCORING_SETTINGS = (
    *("mode", "agent_cmd", "patience", "grading", "clock", "superuser", "sql_timeout"),
    *("repeats", "sample", "seed"),
)
_MODEL_OPTIONS = {"agent": "model", "user": "user-model", "judge": "judge-model"}


@dataclass(frozen=True)
class Difference:
    """`name` is an option without its prefix, or `data`, `prompts`, `database:<name>` and the like."""

    name: str
    first: Any
    second: Any

    def __str__(self) -> str:
        return f"{self.name}: {_shown(self.first)} against {_shown(self.second)}"


def differences(first: Manifest, second: Manifest) -> list[Difference]:
    """What forbids adding the two runs' episodes up to one score."""
    ours, theirs = _conditions(first), _conditions(second)
    # A run hashes only the databases that it uses.
    names = [
        name
        for name in ours | theirs
        if not name.startswith("database:") or (name in ours and name in theirs)
    ]
    return [Difference(n, ours.get(n), theirs.get(n)) for n in names if ours.get(n) != theirs.get(n)]


def minor_differences(first: Manifest, second: Manifest) -> list[Difference]:
    """What seldom changes a verdict, and is only recorded."""
    ours, theirs = _circumstances(first), _circumstances(second)
    return [
        Difference(name, value, theirs[name])
        for name, value in ours.items()
        if theirs.get(name, value) != value
    ]


def _conditions(manifest: Manifest) -> dict[str, Any]:
    provenance = manifest.provenance
    conditions = {
        name.replace("_", "-"): to_plain(getattr(manifest.settings, name)) for name in _SCORING_SETTINGS
    }
    conditions |= {
        "agent": provenance.agent,
        "user": provenance.user,
        "budget enforced": manifest.budget_enforced,
    }
    for role, spec in manifest.settings.models.items():
        conditions[_MODEL_OPTIONS[role]] = spec.name
        conditions |= {f"{_MODEL_OPTIONS[role]}-arg {key}": value for key, value in _model_args(spec).items()}
    return conditions | {name: f"hash {digest[:12]}" for name, digest in provenance.hashes.items()}


def _model_args(spec: ModelSpec) -> Mapping[str, Any]:
    return {key: value for key, value in deciding_args(spec).items() if key not in _CONNECTION_ARGS}


def _circumstances(manifest: Manifest) -> dict[str, Any]:
    return {
        "timeout": manifest.settings.timeout,
        **{f"{name} version": value for name, value in manifest.provenance.versions.items()},
        **{f"server {name}": value for name, value in manifest.provenance.server.items()},
    }


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)
