"""Names the ways in which two runs were not played under the same conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_birdinteract.core.codec import to_plain
from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.settings import STRICT_GRADINGS, ModelSpec
from pytest_birdinteract.grading.gradings import revision_of_rules
from pytest_birdinteract.models.cache import ADDRESS_ARGS, deciding_args
from pytest_birdinteract.runs.options.table import OPTIONS, Compared

GRADING_RULES = "revision of the grading rules"

# How a model is reached, as opposed to what it answers.
_CONNECTION_ARGS = (*ADDRESS_ARGS, "extra_headers", "headers")
# What a call costs and whom it is booked to.
_BILLING_ARGS = re.compile(
    r"cache_control.*|prompt_cache_.+|service_?tier|.+_cost(?:_.+)?|user|safety_identifier|metadata|store",
    re.I,
)
_MODEL_OPTIONS = {"agent": "model", "user": "user-model", "judge": "judge-model"}


@dataclass(frozen=True)
class RunDifference:
    """One way in which two runs differ.

    `name` is an option without its prefix, or `data`, `prompts`, `database:<name>` and the like.
    """

    name: str
    first: Any
    second: Any

    def __str__(self) -> str:
        return f"{self.name}: {_shown(self.first)} against {_shown(self.second)}"


def differences(first: Manifest, second: Manifest) -> list[RunDifference]:
    """The differences that forbid merging the two runs into one score."""
    ours, theirs = _conditions(first), _conditions(second)
    # A run hashes only the databases that it uses.
    names = [
        name
        for name in ours | theirs
        if not name.startswith("database:") or (name in ours and name in theirs)
    ]
    found = [RunDifference(n, ours.get(n), theirs.get(n)) for n in names if ours.get(n) != theirs.get(n)]
    found = found or _edited_tasks(first, second)
    # The revisions of the other gradings change few verdicts, and only warn.
    return found + (_revised_rules(first, second) if first.settings.grading in STRICT_GRADINGS else [])


def resume_differences(earlier: Manifest, now: Manifest) -> list[RunDifference]:
    """The differences that forbid resuming the earlier run."""
    return differences(earlier, now) + _unequal(_options(earlier, "on resume"), _options(now, "on resume"))


def minor_differences(first: Manifest, second: Manifest) -> list[RunDifference]:
    """The differences that seldom change a verdict. They give a warning."""
    revised = [] if first.settings.grading in STRICT_GRADINGS else _revised_rules(first, second)
    return revised + _unequal(_circumstances(first), _circumstances(second))


def _edited_tasks(first: Manifest, second: Manifest) -> list[RunDifference]:
    """The first task with an edit that the set's hash leaves out, as it does `order: false`."""
    if not all("data" in each.provenance.hashes for each in (first, second)):
        return []
    ours, theirs = (
        {
            f"task {item.instance_id}": f"hash {item.hashes.gold}"
            for item in (*each.planned, *each.other_shards)
            if item.hashes.gold
        }
        for each in (first, second)
    )
    return _unequal(ours, theirs)[:1]


def _revised_rules(first: Manifest, second: Manifest) -> list[RunDifference]:
    """The difference, if the runs have one grading and its rules changed between them."""
    grading = first.settings.grading
    # Official grading was revised only for dialects where fetching fails on a statement with no result.
    if grading != second.settings.grading or (
        grading == "official" and not DIALECTS[first.dialect].fetch_needs_result
    ):
        return []
    revisions = [each.provenance.grading_revision for each in (first, second)]
    rules = {revision_of_rules(grading, revision) for revision in revisions}
    return [RunDifference(GRADING_RULES, *revisions)] if len(rules) > 1 else []


def _unequal(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[RunDifference]:
    """The differences among the names that both have."""
    return [RunDifference(n, value, theirs[n]) for n, value in ours.items() if theirs.get(n, value) != value]


def _options(manifest: Manifest, compared: Compared) -> dict[str, Any]:
    return {
        option.name: to_plain(getattr(manifest.settings, option.field))
        for option in OPTIONS
        if option.compared == compared
    }


def _conditions(manifest: Manifest) -> dict[str, Any]:
    provenance = manifest.provenance
    conditions = _options(manifest, "value") | {
        "agent": provenance.agent,
        "user": provenance.user,
        "budget enforced": manifest.budget_enforced,
    }
    for role, spec in manifest.settings.models.items():
        conditions[_MODEL_OPTIONS[role]] = spec.name
        conditions |= {
            f"{_MODEL_OPTIONS[role]}-arg {key}": value for key, value in answering_args(spec).items()
        }
    return conditions | {name: f"hash {digest[:12]}" for name, digest in provenance.hashes.items()}


def answering_args(spec: ModelSpec) -> Mapping[str, Any]:
    """The arguments that can change what a model answers."""
    return _answering(deciding_args(spec))


def _answering(args: Mapping[str, Any]) -> dict[str, Any]:
    kept = {k: v for k, v in args.items() if k not in _CONNECTION_ARGS and not _BILLING_ARGS.fullmatch(k)}
    if isinstance(body := kept.pop("extra_body", None), Mapping) and (body := _answering(body)):
        kept["extra_body"] = body
    return kept


def _circumstances(manifest: Manifest) -> dict[str, Any]:
    return {
        **_options(manifest, "warning"),
        **({"commit": commit} if (commit := manifest.provenance.commit_text) else {}),
        **{f"{name} version": value for name, value in manifest.provenance.versions.items()},
        **{f"server {name}": value for name, value in manifest.provenance.server.items()},
    }


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)
