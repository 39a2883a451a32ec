"""Everything that the options decide, in one frozen value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

Mode = str
"""The name of a ruleset in `episode/modes/`."""
Grading = Literal["official", "corrected", "strict", "robust"]
STRICT_GRADINGS = ("strict", "robust")
"""Those that judge SQL as it is written."""
GRADING_REVISION = 3
"""Raised whenever a grading comes to decide some submission differently."""
Role = Literal["agent", "user", "judge"]

STANDARD_PATIENCE = 3


@dataclass(frozen=True)
class ModelSpec:
    """A litellm model name and its arguments, which may hold keys.

    `defaulted` says that the name was taken from another role.
    """

    name: str
    args: Mapping[str, Any] = field(default_factory=dict, repr=False)
    defaulted: bool = False


@dataclass(frozen=True)
class Price:
    """A model's price, in dollars per million tokens."""

    input: float
    output: float


@dataclass(frozen=True)
class Settings:
    """The values of all options, parsed. `runs/options/table.py` describes them.

    `models` has an entry for each role that a model was named for, directly or by default.
    `given` names the options that the user set, among those whose default a protocol or a set decides.
    `grading_revision` is no option: a resumed run keeps the one that it began under.
    """

    set: str
    gold: Path | None = None
    db: str | None = field(default=None, repr=False)
    postgresql_exec: str | None = None
    mode: Mode = "c"
    models: Mapping[Role, ModelSpec] = field(default_factory=dict)
    agent: str = "tools"
    agent_cmd: str | None = None
    predictions: Path | None = None
    user: str = "offline"
    patience: tuple[int, ...] = (STANDARD_PATIENCE,)
    prompts: Path | None = None
    prompts_version: Literal["v1", "v2"] = "v2"
    graft: Path | None = None
    grading: Grading = "official"
    grading_revision: int = GRADING_REVISION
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
    prices: Mapping[str, Price] = field(default_factory=dict)
    rpm: float | None = None
    retries: int = 6
    cache: Path | None = None
    fast_paths: bool = True
    guard_tasks: str | None = None
    guard_responses: Path | None = None
    guard_gate: bool = False
    protocol: str = "native"
    budget: Literal["stress", "free"] = "stress"
    given: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    label: str | None = None
    against: Path | None = None
