"""A task set as the rest of the package sees it, whatever files it came from.

Fields that hold gold stay out of `repr`, because pytest prints fixture values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.settings import Grading

Category = Literal["Query", "Management"]
Columns = Literal["exact", "any_order", "extra"]
SavedAnswer = tuple[str, ...] | str
"""An answer to a phase that is written in advance: its SQL, or as text the reason for declining."""


@dataclass(frozen=True)
class Conditions:
    """A phase's rules for comparing rows. `decimal` is None when the task gives no single, usable number.

    `decimal_in_list` says that an official record gives that number inside a list, as in `[2]`.
    `order_stated` says that a YAML task sets `order`, to either value.
    """

    decimal: int | None = None
    distinct: bool = False
    order: bool = False
    columns: Columns = "exact"
    decimal_in_list: bool = False
    order_stated: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Ambiguity:
    """A labelled ambiguity of a request. `answer` is what the offline user says about it.

    `aliases` are other words for the term. `position` is its place in a YAML task's list, as written.
    """

    term: str
    group: Literal["critical", "non_critical", "knowledge"]
    type: str = ""
    sql_snippet: str = field(default="", repr=False)
    answer: str | None = field(default=None, repr=False)
    deleted_knowledge: int | None = None
    aliases: tuple[str, ...] = field(default=(), repr=False)
    must_ask: bool = False
    position: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Phase:
    """One request and what decides it. `gold` has no blank items, and is empty when it is not known.

    `also_right` has more golds, any of which a submission may match. `rivals` are other readings of the
    request, none of which may pass. `declared_kind` names the kind of answer outright, where the category
    and the tests do not imply it.
    """

    request: str
    category: Category = "Query"
    conditions: Conditions = Conditions()
    gold: tuple[str, ...] = field(default=(), repr=False)
    tests: tuple[str, ...] = field(default=(), repr=False)
    also_right: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    ambiguities: tuple[Ambiguity, ...] = field(default=(), repr=False)
    declared_kind: str | None = None
    rivals: tuple[tuple[str, ...], ...] = field(default=(), repr=False)

    @property
    def expects(self) -> str:
        """The kind of answer that passes. It names a file in `grading/answers/`."""
        return self.declared_kind or (
            "rows" if self.category == "Query" else "tests" if self.tests else "state"
        )

    @property
    def golds(self) -> tuple[tuple[str, ...], ...]:
        return (self.gold, *self.also_right)


@dataclass(frozen=True)
class Task:
    """One task, gold included. Never hand it to an agent.

    `labels` holds phase 1's `user_query_ambiguity` and `knowledge_ambiguity` in the official shape,
    because the simulator's prompts quote them as JSON.
    """

    instance_id: str
    database: str
    phases: tuple[Phase, ...]
    clear_request: str | None = field(default=None, repr=False)
    labels: Mapping[str, Any] = field(default_factory=dict, repr=False)
    preprocess_sql: tuple[str, ...] = field(default=(), repr=False)
    clean_up_sql: tuple[str, ...] = field(default=(), repr=False)
    difficulty: str | None = None
    tags: tuple[str, ...] = ()
    written_in_yaml: bool = field(default=False, compare=False)
    """Whether its tests were written for our helpers, which no protocol then replaces."""
    written_labels: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """`labels` as an official file has them, with its nulls and key order, for the guard protocol."""

    @property
    def ambiguities(self) -> tuple[Ambiguity, ...]:
        """The ambiguities of all its phases."""
        return tuple(ambiguity for phase in self.phases for ambiguity in phase.ambiguities)

    @property
    def is_conversation(self) -> bool:
        """Whether it goes beyond the benchmark's one plain follow-up."""
        return len(self.phases) > 2 or any(phase.ambiguities for phase in self.phases[1:])

    @property
    def has_refusal(self) -> bool:
        return any(phase.expects == "refusal" for phase in self.phases)

    @property
    def ambiguity_count(self) -> int:
        """How many ambiguities earn the agent more budget: all but the non-critical ones."""
        return sum(ambiguity.group != "non_critical" for ambiguity in self.ambiguities)

    @property
    def hidden_knowledge(self) -> frozenset[int]:
        return frozenset(a.deleted_knowledge for a in self.ambiguities if a.deleted_knowledge is not None)


@dataclass(frozen=True)
class Knowledge:
    """The fields of a knowledge entry that an agent may see."""

    id: int
    knowledge: str
    description: str = ""
    definition: str = ""


@dataclass(frozen=True)
class Database:
    """A database's documentation, and where its data is.

    `schema` is None when the set has no schema text; one is then generated from the database.
    `column_meanings` keeps the official `db|Table|Column` keys. The data is a `file`, or
    `dumps` (SQL files, in no particular order), or neither when it is missing or
    lives on an existing server. `loaders` are functions, as MODULE:NAME, that build it after any dumps.
    They are looked for in `folder` first. `timezone` overrules the one that the data sets.

    `sample_rows` says whether generated schema text shows rows. `full_names` is generated with that text: it
    gives `schema.table` for a table's name alone, both in lower case.

    `engine` is empty if it is the one named after the dialect. `options` has that engine's own YAML keys.
    """

    name: str
    dialect: DialectName
    schema: str | None = field(default=None, repr=False)
    column_meanings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    knowledge: tuple[Knowledge, ...] = field(default=(), repr=False)
    file: Path | None = None
    dumps: tuple[Path, ...] = ()
    written_knowledge: tuple[str, ...] = field(default=(), repr=False)
    """In the official layout, each entry of `knowledge` as JSON, with all the fields of its file."""
    loaders: tuple[str, ...] = ()
    folder: Path | None = None
    timezone: str | None = None
    sample_rows: bool = True
    full_names: Mapping[str, str] = field(default_factory=dict, repr=False)
    engine: str = ""
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def has_data(self) -> bool:
        """Whether the set itself brings the data."""
        return bool(self.file or self.dumps or self.loaders or self.options)


@dataclass(frozen=True)
class TaskSet:
    """A loaded set.

    `name` is safe in a node id and a folder name. `official` says which release it is, if any.
    `fingerprint` hashes the parsed tasks, gold and documentation, so it does not depend on paths or on
    how the files were saved. `db_url` is the server that `birdi setup --db` recorded. `grading` and `clock`
    are those that a YAML set names.
    """

    name: str
    dialect: DialectName
    tasks: tuple[Task, ...]
    databases: Mapping[str, Database]
    path: Path
    fingerprint: str
    official: Literal["lite", "full", "mini"] | None = None
    written_in_yaml: bool = False
    db_url: str | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = ()
    grading: Grading | None = None
    single_turn: bool = False
    """Whether it has only clear requests, as LiveSQLBench has."""
    clock: date | None = None

    @property
    def beyond_the_benchmark(self) -> list[str]:
        """The tasks that the official runners cannot play: conversations, and those with a refusal."""
        return [task.instance_id for task in self.tasks if task.is_conversation or task.has_refusal]

    @property
    def has_refusals(self) -> bool:
        return any(task.has_refusal for task in self.tasks)

    @property
    def engine(self) -> str:
        return next((each.engine for each in self.databases.values()), "") or self.dialect


@dataclass(frozen=True)
class GuardQuestion:
    """One question of USERSIM-GUARD. `id` is unique in its set and safe in a node id.

    `own_task` stands in for the set's task when the question's row carries task fields.
    """

    id: str
    instance_id: str
    dimension: Literal["amb", "loc", "una"]
    style: str
    question_id: str
    text: str
    saved_response: str | None = None
    own_task: Task | None = field(default=None, repr=False)
