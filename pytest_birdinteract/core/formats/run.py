"""The formats of `run.json`, and of a line of `plan.jsonl`. `core/manifest.py` explains the fields."""

from datetime import date
from pathlib import Path
from typing import Any

from msgspec import Struct

from pytest_birdinteract.core.formats.versioned import Format, Plain


class _Model(Struct):
    name: str
    args: dict[str, Any] = {}
    defaulted: bool = False


class _Price(Struct):
    input: float
    output: float


class _Settings(Struct):
    set: str
    gold: Path | None = None
    db: str | None = None
    postgresql_exec: str | None = None
    mode: str = "c"
    models: dict[str, _Model] = {}
    agent: str = "tools"
    agent_cmd: str | None = None
    predictions: Path | None = None
    user: str = "offline"
    patience: tuple[int, ...] = (3,)
    prompts: Path | None = None
    prompts_version: str = "v2"
    graft: Path | None = None
    grading: str = "official"
    clock: date | None = None
    superuser: bool = False
    run_dir: Path | None = None
    resume: bool = False
    accept_errors: bool = False
    report: Path | None = None
    show_gold: bool | None = None
    timeout: float = 1800.0
    sql_timeout: float = 60.0
    fail_under: float | None = None
    repeats: int = 1
    sample: int | None = None
    seed: int = 0
    shard: tuple[int, int] | None = None
    max_cost: float | None = None
    prices: dict[str, _Price] = {}
    rpm: float | None = None
    retries: int = 6
    cache: Path | None = None
    fast_paths: bool = True
    guard_tasks: str | None = None
    guard_responses: Path | None = None
    guard_gate: bool = False
    protocol: str = "native"
    budget: str = "stress"
    given: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    label: str | None = None
    against: Path | None = None


class _DataCheck(Struct):
    gold: str
    faults: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


class _Provenance(Struct):
    agent: str
    user: str
    prompts: str = "built-in"
    hashes: dict[str, str] = {}
    versions: dict[str, str] = {}
    server: dict[str, str] = {}
    model_notes: tuple[str, ...] = ()
    edited_files: tuple[str, ...] = ()
    tools: dict[str, dict[str, Any]] = {}
    grading_revision: int = 1
    commit: str | None = None
    uncommitted_changes: bool = False
    data_check: _DataCheck | None = None


class _TaskHashes(Struct, frozen=True):
    request: str | None = None
    wording: str | None = None
    gold: str | None = None


class _Item(Struct):
    id: str
    instance_id: str
    database: str
    repeat: int = 0
    patience: int | None = None
    category: str = "Query"
    phase_count: int = 1
    difficulty: str | None = None
    ambiguity_types: tuple[str, ...] = ()
    dimension: str | None = None
    style: str | None = None
    question_id: str | None = None
    tags: tuple[str, ...] = ()
    hashes: _TaskHashes = _TaskHashes()


class _Run(Struct):
    id: str
    created: str
    kind: str
    set_name: str
    set_size: int
    dialect: str
    settings: _Settings
    provenance: _Provenance
    planned: tuple[_Item, ...]
    official_set: str | None = None
    subset: tuple[str, ...] = ()
    other_shards: tuple[_Item, ...] = ()
    budget_enforced: bool = True
    resumable: bool = True
    regraded_from: str | None = None
    warnings: tuple[str, ...] = ()
    written_in_yaml: bool = False
    published_size: int | None = None
    growing: bool = False


class _PlanChange(Struct):
    added: _Item | None = None
    removed: str | None = None
    player: str | None = None


def _from_1(run: Plain) -> None:
    """Version 1 holds its whole plan. Runs from before `grading_revision` had the first offline user."""
    run["growing"] = False
    provenance = run["provenance"]
    if provenance["user"] == "offline" and "grading_revision" not in provenance:
        provenance.setdefault("versions", {})["offline user"] = "1"


def _from_2(run: Plain) -> None:
    """Version 2 was written only while a run grew."""
    run.setdefault("growing", True)


RUN = Format(_Run, (_from_1, _from_2))
PLAN_CHANGE = Format(_PlanChange)
