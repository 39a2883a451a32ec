"""Who played in a run, and what keeps its score from standing beside the published ones."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.releases import OFFICIAL_POSTGRESQL, is_official_postgresql
from pytest_birdinteract.core.settings import STANDARD_PATIENCE, Role, Settings
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.protocols.finding import NATIVE, find_protocol
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.store.differences import answering_args

# These say where a provider keeps the model, and leave the request as it is.
_ROUTING = re.compile(
    r"^(?:aws|vertex|azure)_|^(?:client|deployment|model|project|space|tenant)_id$"
    r"|^(?:api_version|base_model|custom_llm_provider|organization|project|region_name|stream_timeout)$"
)
# No runner could have sent a model a parameter that it does not take.
_NOT_TAKEN = re.compile(r" (?:refuses temperature=0|takes no \w+)\b")
_OFFICIAL_COLLATION = re.compile(r"en_US\.utf-?8", re.I)


def model_name(manifest: Manifest, role: Role) -> str | None:
    spec = manifest.settings.models.get(role)
    return spec.name if spec else None


def role_label(manifest: Manifest, role: Role) -> str:
    """The agent's or the user's name, with its model."""
    name = manifest.provenance.agent if role == "agent" else manifest.provenance.user
    model = model_name(manifest, role)
    return f"{name} ({model})" if model else name


def accepted_errors_notice(results: Iterable[ItemResult]) -> str | None:
    names = [f"{each.item.id} ({each.cause})" for each in results if each.accepted_error]
    errors = counted(len(names), "ERROR that came back was", "ERRORs that came back were")
    return f"{errors} accepted and scored 0 (--birdi-accept-errors): {some_of(names, 3)}" if names else None


def highest_phase_2(results: Sequence[ItemResult]) -> float:
    """The phase 2 rate of a perfect run."""
    return 100 * sum(result.item.phase_count > 1 for result in results) / len(results)


def follow_up_notice(results: Sequence[ItemResult]) -> str | None:
    """Says why a perfect run's phase 2 is below 100."""
    follow_ups = {result.item.instance_id: result.item.phase_count > 1 for result in results}
    if len(set(follow_ups.values())) < 2:
        return None
    tasks = counted(list(follow_ups.values()).count(False), "task has", "tasks have")
    most = highest_phase_2(results)
    return f"{tasks} no follow-up, and phase 2's rates are over all tasks, so at most {most:.2f}"


def lacked_the_official_copy(manifest: Manifest) -> bool:
    """Whether an official set was played under `native` though nobody chose that."""
    settings = manifest.settings
    chosen = "protocol" in settings.given or settings.prompts
    return bool(manifest.official_set) and settings.protocol == NATIVE.name and not chosen


def unusual_data(manifest: Manifest) -> Iterator[str]:
    if check := manifest.provenance.data_check:
        yield from check.faults
    elif manifest.official_set:
        yield "no record that the data was checked against the published release"


def unusual_protocol(manifest: Manifest) -> Iterator[str]:
    """How the rules and words differ from those of an official runner."""
    provenance, protocol = manifest.provenance, find_protocol(manifest.settings.protocol)
    if protocol is NATIVE:
        yield "the native protocol, which is no official runner's"
    elif manifest.dialect not in protocol.dialects:
        yield f"the {protocol.name} protocol, which was not written for {DIALECTS[manifest.dialect].title}"
    if not provenance.prompts.startswith("official"):
        yield f"{provenance.prompts} prompts, not the official ones"
    if provenance.edited_files:
        yield f"an edited copy of the official repository ({some_of(provenance.edited_files, 3)})"


def unusual_requests(manifest: Manifest) -> Iterator[str]:
    """How the calls to models differ from the protocol's."""
    for role, spec in manifest.settings.models.items():
        own = answering_args(spec).items()
        if arguments := {k: v for k, v in own if not _ROUTING.search(k) and k != "drop_params"}:
            given = ", ".join(f"{name}={value}" for name, value in arguments.items())
            yield f"arguments of its own for the {role} model ({one_line(given, 120)})"
    if not all(map(_NOT_TAKEN.search, manifest.provenance.model_notes)):
        yield "what the model notes say"


def unusual_play(manifest: Manifest, patience: int) -> Iterator[str]:
    settings, provenance = manifest.settings, manifest.provenance
    yield from _unusual_agent(manifest)
    yield from changed_code(manifest)
    if provenance.tools:
        yield f"tools of one's own: {', '.join(provenance.tools)}"
    ruleset = find_ruleset(settings.mode)
    if not ruleset.asks_user:
        yield f"the {ruleset.title} baseline"
    elif not ruleset.on_leaderboard:
        yield f"the {ruleset.title} mode, which the leaderboard does not have"
    yield from unusual_protocol(manifest)
    yield from unusual_requests(manifest)
    if provenance.agent == "predictions" or not ruleset.asks_user:
        return
    if settings.graft:
        yield "a dialogue grafted from another run"
    elif provenance.user != "two-stage":
        yield other_user(manifest)
    if settings.budget == "free":
        yield "Free mode, which compares only with other Free mode scores"
    elif patience != STANDARD_PATIENCE:
        yield f"patience {patience}, not {STANDARD_PATIENCE}"
    yield from unenforced_budget(manifest)


def other_user(manifest: Manifest) -> str:
    return f"the {manifest.provenance.user} user, not the two-stage simulator"


def unenforced_budget(manifest: Manifest) -> Iterator[str]:
    if not manifest.budget_enforced:
        yield "the budget was tallied, not enforced"


def lower_bound(manifest: Manifest) -> Iterator[str]:
    if manifest.regraded_from:
        yield f"regraded from run {manifest.regraded_from}, so a lower bound"


def changed_code(manifest: Manifest) -> Iterator[str]:
    """Resuming and merging store a warning for each version that differs."""
    for role in ("agent", "user"):
        if any(f"a different {role} code version" in warning for warning in manifest.warnings):
            yield f"the {role}'s code changed between the parts of this run, so the score mixes versions"


def _unusual_agent(manifest: Manifest) -> Iterator[str]:
    agent = manifest.provenance.agent
    if agent == "oracle":
        yield "the oracle submits the gold"
    elif agent == "predictions":
        yield "saved predictions, with no dialogue and one submission a phase"
    elif agent != find_protocol(manifest.settings.protocol).agent:
        yield f"the agent {agent}, not the protocol's own"


def unusual_grading(manifest: Manifest) -> Iterator[str]:
    settings, server = manifest.settings, manifest.provenance.server
    if settings.grading != "official":
        yield f"{settings.grading} grading"
    yield from lower_bound(manifest)
    if settings.clock:
        yield f"the clock is pinned to {settings.clock}"
    if settings.sql_timeout != Settings.sql_timeout:
        yield f"a SQL time limit of {settings.sql_timeout:g} s, not {Settings.sql_timeout:g}"
    version = server.get("version", str(OFFICIAL_POSTGRESQL))
    if manifest.dialect == "postgresql" and not is_official_postgresql(version):
        yield f"PostgreSQL {version}, not {OFFICIAL_POSTGRESQL}, which `birdi setup postgres` installs"
    if server.get("time_zone", OFFICIAL_TIME_ZONE) != OFFICIAL_TIME_ZONE:
        yield f"time zone {server['time_zone']}, not {OFFICIAL_TIME_ZONE}"
    if "collation" in server and not _OFFICIAL_COLLATION.fullmatch(server["collation"]):
        yield f"collation {server['collation']}, not en_US.utf8"
