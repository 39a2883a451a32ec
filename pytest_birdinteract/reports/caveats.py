"""Who played in a run, and what keeps its score from standing beside the published ones."""

import re
from collections.abc import Iterable, Iterator

from pytest_birdinteract.databases.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.reports.item_results import Completion, ItemResult
from pytest_birdinteract.support.phrases import counted, some_of
from pytest_birdinteract.values.manifest import Manifest
from pytest_birdinteract.values.settings import STANDARD_PATIENCE, Role, Settings

_LEADERBOARD_SIMULATORS = re.compile(r"gpt-4o(?!-mini)|gemini-2\.0-flash(?!-lite)|claude-haiku-4[-.]5", re.I)
_OFFICIAL_COLLATION = re.compile(r"en_US\.utf-?8", re.I)


def model_name(manifest: Manifest, role: Role) -> str | None:
    spec = manifest.settings.models.get(role)
    return spec.name if spec else None


def role_label(manifest: Manifest, role: Role) -> str:
    """The agent's or the user's name, with its model."""
    name = manifest.provenance.agent if role == "agent" else manifest.provenance.user
    model = model_name(manifest, role)
    return f"{name} ({model})" if model else name


def incomplete_notice(completion: Completion) -> str | None:
    if completion.complete:
        return None
    gaps = {"ended in an error": completion.errors, "not played": completion.not_played}
    said = ", ".join(f"{number:,} {what}" for what, number in gaps.items() if number)
    return f"{completion.scored:,} of {counted(completion.planned, 'planned item')} scored ({said})"


def accepted_errors_notice(results: Iterable[ItemResult]) -> str | None:
    names = [f"{each.item.id} ({each.cause})" for each in results if each.accepted_error]
    errors = counted(len(names), "ERROR that came back was", "ERRORs that came back were")
    return f"{errors} accepted and scored 0 (--birdi-accept-errors): {some_of(names, 3)}" if names else None


def unusual_prompts(manifest: Manifest) -> Iterator[str]:
    prompts = manifest.provenance.prompts
    if not prompts.startswith("official"):
        yield f"{prompts} prompts, not the official ones"


def unusual_play(manifest: Manifest, patience: int) -> Iterator[str]:
    settings, provenance = manifest.settings, manifest.provenance
    if provenance.agent == "oracle":
        yield "the oracle submits the gold"
    if provenance.agent == "predictions":
        yield "saved predictions, with no dialogue and one submission a phase"
        return
    ruleset = find_ruleset(settings.mode)
    if not ruleset.asks_user:
        yield f"the {ruleset.title} baseline"
        return
    if not ruleset.on_leaderboard:
        yield f"the {ruleset.title} mode, which the leaderboard does not have"
    if settings.graft:
        yield "a dialogue grafted from another run"
    elif provenance.user != "two-stage":
        yield f"the {provenance.user} user, not the two-stage simulator"
    elif not _LEADERBOARD_SIMULATORS.search(model_name(manifest, "user") or ""):
        yield "a simulator model other than GPT-4o, Gemini-2.0-Flash or Claude Haiku 4.5"
    yield from unusual_prompts(manifest)
    if patience != STANDARD_PATIENCE:
        yield f"patience {patience}, not {STANDARD_PATIENCE}"
    if not manifest.budget_enforced:
        yield "the budget was tallied, not enforced"


def unusual_grading(manifest: Manifest) -> Iterator[str]:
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
