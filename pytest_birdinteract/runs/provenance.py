"""Writes down what a run is, and checks that a resumed run is still the same one."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.fingerprints import tool_fingerprint
from pytest_birdinteract.core.git import current_commit
from pytest_birdinteract.core.manifest import DataCheck, KindName, Manifest, Provenance
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import RELEASES, is_official_postgresql
from pytest_birdinteract.core.secrets import Scrubber, hide_passwords, hide_secret_args
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.interface import Catalog, Host
from pytest_birdinteract.episode.own_tools.tool import OwnTool
from pytest_birdinteract.runs.plan import Plan
from pytest_birdinteract.runs.player_code import code_hashes
from pytest_birdinteract.runs.players import Players
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.runs.store.differences import minor_differences, resume_differences

_RECORDED_PACKAGES = ("pytest-birdinteract", "pytest", "litellm", "sqlglot")
# Raise it when the offline user comes to answer other questions.
_OFFLINE_USER_VERSION = "2"


def without_secrets(settings: Settings) -> Settings:
    models = {role: replace(spec, args=hide_secret_args(spec.args)) for role, spec in settings.models.items()}
    return replace(settings, models=models, db=settings.db and hide_passwords(settings.db))


def describe_run(
    run_id: str,
    kind: KindName,
    plan: Plan,
    selection: Selection,
    players: Players,
    host: Host | None,
    catalog: Catalog,
    tools: Sequence[OwnTool],
) -> Manifest:
    stored = without_secrets(replace(plan.settings, set=plan.source, models=players.models))
    if stored.agent_cmd:
        stored = replace(stored, agent_cmd=hide_passwords(Scrubber()(stored.agent_cmd)))
    database_hashes = {f"database:{name}": digest for name, digest in host.hashes.items()} if host else {}
    tool_hashes = {f"tool {tool.name}": tool_fingerprint(tool.terms) for tool in tools}
    commit, uncommitted_changes = current_commit()
    return Manifest(
        id=run_id,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        kind=kind,
        set_name=plan.name,
        set_size=plan.size,
        dialect=plan.task_set.dialect,
        settings=stored,
        provenance=Provenance(
            agent=players.agent,
            user=players.user,
            prompts=plan.prompts.source,
            edited_files=plan.prompts.edited,
            tools={tool.name: tool.terms for tool in tools},
            hashes={**plan.hashes, **database_hashes, **tool_hashes},
            versions=_versions(players, selection, tools),
            grading_revision=plan.settings.grading_revision,
            server=dict(host.facts) if host else {},
            commit=commit,
            uncommitted_changes=uncommitted_changes,
            data_check=_data_check(plan, selection, host, catalog),
        ),
        planned=tuple(plan.items[item_id] for item_id in selection.planned),
        official_set=plan.official,
        subset=selection.subset,
        other_shards=tuple(plan.items[item_id] for item_id in selection.other_shards),
        written_in_yaml=plan.task_set.written_in_yaml,
        published_size=RELEASES[plan.official].tasks if plan.official else None,
    )


def _data_check(plan: Plan, selection: Selection, host: Host | None, catalog: Catalog) -> DataCheck | None:
    if not plan.official:
        return None
    from pytest_birdinteract.sets.checks.release import check_data

    return check_data(plan.task_set, plan.tasks_for(selection.planned), host, catalog)


def _versions(players: Players, selection: Selection, tools: Sequence[OwnTool]) -> dict[str, str]:
    """A changed version only warns a resumed run, so a player's or a tool's code may be mended in between."""
    versions = {"python": platform.python_version(), **{name: version(name) for name in _RECORDED_PACKAGES}}
    if players.user == "offline" and players.user_is_asked:
        versions["offline user"] = _OFFLINE_USER_VERSION
    code = code_hashes(players, selection.fixture_code)
    versions |= {f"{role} code": digest for role, digest in code.items()}
    return versions | {f"tool {tool.name}": tool_fingerprint(tool.source)[:12] for tool in tools}


def continued(earlier: Manifest, now: Manifest, folder: Path) -> Manifest:
    """The manifest that a resumed run goes on under. Raises `UsageError` if it is not the same run."""
    problems = [str(difference) for difference in resume_differences(earlier, now)]
    known = {item.id for item in earlier.planned}
    if not problems and (added := [item.id for item in now.planned if item.id not in known]):
        problems.append(f"selection: the run did not plan {some_of(added)}")
    if earlier.regraded_from:
        problems.append("the run is a regraded copy, and was not played")
    if problems:
        raise UsageError(
            f"Cannot resume {folder}, because this differs (the run against this command):\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + "Use the data and options that the run was started with, or start a new run."
        )
    notes = [f"resumed under a different {difference}" for difference in minor_differences(earlier, now)]
    settings = replace(earlier.settings, label=now.settings.label or earlier.settings.label)
    warnings = tuple(dict.fromkeys([*earlier.warnings, *notes]))
    return replace(earlier, settings=settings, provenance=joint_provenance([earlier, now]), warnings=warnings)


def joint_provenance(parts: Sequence[Manifest]) -> Provenance:
    """The first part's, with all that speaks against the data or the server of any part of the run."""
    first, checks = parts[0], [part.provenance.data_check for part in parts]
    if not first.official_set:
        return first.provenance
    servers = [
        part.provenance.server for part in parts if part.dialect == "postgresql" and part.provenance.server
    ]
    others = (server for server in servers if not is_official_postgresql(server["version"]))
    return replace(first.provenance, server=next(others, first.provenance.server), data_check=_joint(checks))


def _joint(of_parts: Sequence[DataCheck | None]) -> DataCheck | None:
    """Each part checked only the databases that it used."""
    checks = [check for check in of_parts if check]
    if len(checks) < len(of_parts):
        return None
    faults = dict.fromkeys(fault for check in checks for fault in check.faults)
    unverified = (part for part in checks[0].unverified if all(part in check.unverified for check in checks))
    return DataCheck(checks[0].gold, tuple(faults), tuple(unverified))
