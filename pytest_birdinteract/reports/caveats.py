"""What produced a run, and what keeps its score from standing beside the published ones."""

import re
from collections.abc import Iterator

from pytest_birdinteract.databases.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.reports.item_results import (
    Completion,
    completion_of,
    headline_patience,
    results_of,
)
from pytest_birdinteract.reports.scores import subject_noun, subject_of
from pytest_birdinteract.runs.players import cast_of
from pytest_birdinteract.store.log import RunLog
from pytest_birdinteract.support.phrases import counted
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.settings import STANDARD_PATIENCE, Role, Settings

MODE_NAMES = {"c": "c-Interact", "a": "a-Interact", "single": "single-turn"}

_LEADERBOARD_SIMULATORS = re.compile(r"gpt-4o(?!-mini)|gemini-2\.0-flash(?!-lite)|claude-haiku-4[-.]5", re.I)
_OFFICIAL_COLLATION = re.compile(r"en_US\.utf-?8", re.I)


def title_of(manifest: Manifest) -> str:
    if manifest.kind == "guard":
        return f"{manifest.set_name}, USERSIM-GUARD, {role_label(manifest, 'user')}"
    return f"{manifest.set_name}, {MODE_NAMES[manifest.settings.mode]}, {role_label(manifest, 'agent')}"


def model_name(manifest: Manifest, role: Role) -> str | None:
    spec = manifest.settings.models.get(role)
    return spec.name if spec else None


def role_label(manifest: Manifest, role: Role) -> str:
    player = manifest.provenance.agent if role == "agent" else manifest.provenance.user
    model = model_name(manifest, role)
    return f"{player} ({model})" if model else player


def setup_of(manifest: Manifest) -> dict[str, str]:
    """Who played, under which prompts and settings."""
    settings, tasks = manifest.settings, manifest.kind == "tasks"
    asked = cast_of(settings, guard=not tasks, agent=manifest.provenance.agent).user_is_asked
    facts = {
        "agent": tasks and role_label(manifest, "agent"),
        "simulator": role_label(manifest, "user") if asked else "none",
        "judge": model_name(manifest, "judge"),
        "prompts": manifest.provenance.prompts,
        "grading": tasks and settings.grading,
        "patience": tasks and settings.mode != "single" and ", ".join(map(str, settings.patience)),
        "repeats": settings.repeats > 1 and settings.repeats,
        "clock": settings.clock,
        "SQL role": settings.superuser and "superuser",
        "model notes": "; ".join(manifest.provenance.model_notes),
    }
    return {name: str(value) for name, value in facts.items() if value}


def incomplete_notice(completion: Completion) -> str | None:
    if completion.complete:
        return None
    gaps = {"ended in an error": completion.errors, "not played": completion.not_played}
    said = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
    return f"{completion.scored:,} of {counted(completion.planned, 'planned item')} scored ({said})"


def subset_notice(manifest: Manifest) -> str | None:
    if not manifest.subset:
        return None
    chosen = len(set(map(subject_of, manifest.planned)))
    whole = counted(manifest.set_size, subject_noun(manifest))
    return f"{chosen:,} of the set's {whole}, chosen by {', '.join(manifest.subset)}"


def not_comparable(log: RunLog) -> list[str]:
    """Empty when the score can stand beside the leaderboard's."""
    gaps = {
        "an incomplete run": not completion_of(results_of(log)).complete,
        "a subset of the set": log.manifest.subset,
    }
    return [*(gap for gap, found in gaps.items() if found), *unusual_settings(log.manifest)]


def unusual_settings(manifest: Manifest, patience: int | None = None) -> list[str]:
    """`patience` is that of the figures in question, by default the headline's."""
    reasons = [] if manifest.official_set else ["not an official set"]
    if manifest.kind == "guard":
        return reasons + list(_unusual_guard(manifest))
    patience = headline_patience(manifest) if patience is None else patience
    return [*reasons, *_unusual_play(manifest, patience), *_unusual_grading(manifest)]


def _unusual_prompts(manifest: Manifest) -> Iterator[str]:
    prompts = manifest.provenance.prompts
    if not prompts.startswith("official"):
        yield f"{prompts} prompts, not the official ones"


def _unusual_guard(manifest: Manifest) -> Iterator[str]:
    yield from _unusual_prompts(manifest)
    if manifest.provenance.user == "offline":
        yield "the offline user"
    if not re.search(r"gpt-4o(?!-mini)", model_name(manifest, "judge") or "", re.I):
        yield "a judge other than GPT-4o"


def _unusual_play(manifest: Manifest, patience: int) -> Iterator[str]:
    settings, provenance = manifest.settings, manifest.provenance
    if provenance.agent == "oracle":
        yield "the oracle submits the gold"
    if provenance.agent == "predictions":
        yield "saved predictions, with no dialogue and one submission a phase"
        return
    if settings.mode == "single":
        yield "the single-turn baseline"
        return
    if settings.graft:
        yield "a dialogue grafted from another run"
    elif provenance.user != "two-stage":
        yield f"the {provenance.user} user, not the two-stage simulator"
    elif not _LEADERBOARD_SIMULATORS.search(model_name(manifest, "user") or ""):
        yield "a simulator model other than GPT-4o, Gemini-2.0-Flash or Claude Haiku 4.5"
    yield from _unusual_prompts(manifest)
    if patience != STANDARD_PATIENCE:
        yield f"patience {patience}, not {STANDARD_PATIENCE}"
    if not manifest.budget_enforced:
        yield "the budget was tallied, not enforced"


def _unusual_grading(manifest: Manifest) -> Iterator[str]:
    settings, server = manifest.settings, manifest.provenance.server
    if settings.grading != "official":
        yield f"{settings.grading} grading"
    if manifest.regraded_from:
        yield f"regraded from run {manifest.regraded_from}, so a lower bound"
    if settings.clock:
        yield f"the clock is pinned to {settings.clock}"
    if settings.sql_timeout != Settings.sql_timeout:
        yield f"a SQL time limit of {settings.sql_timeout:g} s, not {Settings.sql_timeout:g}"
    if server.get("time_zone", OFFICIAL_TIME_ZONE) != OFFICIAL_TIME_ZONE:
        yield f"time zone {server['time_zone']}, not {OFFICIAL_TIME_ZONE}"
    if "collation" in server and not _OFFICIAL_COLLATION.fullmatch(server["collation"]):
        yield f"collation {server['collation']}, not en_US.utf8"
