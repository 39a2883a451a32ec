"""What a run is and what produced it. `formats/run.py` says how it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Category

KindName = Literal["tasks", "guard"]


@dataclass(frozen=True)
class TaskHashes:
    """Short hashes by which a comparison finds a task under another id, and sees that it was edited.

    `request` is of the first request, and `wording` of all of them. `gold` is of all that decides a verdict.
    Each is None where it is not known.
    """

    request: str | None = None
    wording: str | None = None
    gold: str | None = None


@dataclass(frozen=True)
class Item:
    """One planned episode or guard question, with all that a report needs to know before it is played.

    `id` is the parameter in the node id, and the key of the item everywhere. `repeat` counts from 0.
    `dimension`, `style` and `question_id` are set for guard questions only.
    """

    id: str
    instance_id: str
    database: str
    repeat: int = 0
    patience: int | None = None
    category: Category = "Query"
    phase_count: int = 1
    difficulty: str | None = None
    ambiguity_types: tuple[str, ...] = ()
    dimension: Literal["amb", "loc", "una"] | None = None
    style: str | None = None
    question_id: str | None = None
    tags: tuple[str, ...] = ()
    hashes: TaskHashes = field(default=TaskHashes(), compare=False)


@dataclass(frozen=True)
class DataCheck:
    """How an official set's data compared with its release when a run started.

    `gold` is a fingerprint of all the gold, which no public fact can verify. `faults` say how the data
    differs, and `unverified` what else could not be verified. Both hold phrases.
    """

    gold: str
    faults: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


@dataclass(frozen=True)
class Provenance:
    """The record of who played a run, and with what data, prompts and software.

    `agent` is `tools`, `text`, `oracle`, `predictions`, `command`, `fixture`, `served`, `none` (guard)
    or a MODULE:NAME. `user` is a simulator's name, `fixture`, `saved` or a MODULE:NAME. `prompts` is
    `built-in`, `custom`, `official-v1` or `official-v2`. `hashes` has `data` and `prompts`, and where
    they apply `database:<name>`, `predictions` and `graft`. `server` has `version`, and on PostgreSQL
    `time_zone` and `collation`. `model_notes` lists what was changed for a model, such as a dropped
    temperature. `edited_files` are those of the official copy that were read and are not as pinned.
    `tools` has the description, parameters and cost of each tool of one's own, by name.
    `grading_revision` is the oldest revision of the gradings that gave any of the verdicts.
    `commit` is the git commit of the folder that the run was started in, and `uncommitted_changes` says
    that a tracked file differed from it. `data_check` is None if the data was not compared with a release.
    """

    agent: str
    user: str
    prompts: str = "built-in"
    hashes: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    server: Mapping[str, str] = field(default_factory=dict)
    model_notes: tuple[str, ...] = ()
    edited_files: tuple[str, ...] = ()
    tools: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    grading_revision: int = 1
    commit: str | None = None
    uncommitted_changes: bool = False
    data_check: DataCheck | None = None

    @property
    def commit_text(self) -> str | None:
        return self.commit and self.commit[:12] + " with uncommitted changes" * self.uncommitted_changes


@dataclass(frozen=True)
class Manifest:
    """A run's description: its set, settings and planned items.

    `settings` has no keys or passwords, and only the models that the run calls.
    `set_size` counts the set's tasks, or its guard questions. `subset` names what left some out (`-k`,
    `-m`, `--lf`, `node ids`, `sample`, `shard`, `served`), and is empty for a whole set. `other_shards`
    holds the selected items that `--birdi-shard` left to other runs. `regraded_from` is a run's id.
    `written_in_yaml` marks a set that nobody would take for an official one.
    `published_size` is the number of tasks in the release that `official_set` names.
    `growing` marks a run whose plan is still in `plan.jsonl`, and not in `planned`.
    """

    id: str
    created: str
    kind: KindName
    set_name: str
    set_size: int
    dialect: DialectName
    settings: Settings
    provenance: Provenance
    planned: tuple[Item, ...]
    official_set: str | None = None
    subset: tuple[str, ...] = ()
    other_shards: tuple[Item, ...] = ()
    budget_enforced: bool = True
    resumable: bool = True
    regraded_from: str | None = None
    warnings: tuple[str, ...] = ()
    written_in_yaml: bool = False
    published_size: int | None = None
    growing: bool = False

    @property
    def gold_is_hidden(self) -> bool:
        """It is in every set but a YAML one, unless that was played with `--birdi-hide-gold`."""
        return not self.written_in_yaml or self.settings.show_gold is False
