"""The one table of options: for pytest and its ini keys, for `Benchmark`, and for the `birdi` commands.

To add an option, add a row here, and a field to `Settings` and to its stored class in `core/formats/run.py`.
Every pytest run imports this module, so it must stay cheap to import.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pytest_birdinteract.runs.options import parsers

Compared = Literal["value", "effect", "on resume", "warning", "never"]
"""How resume and merge compare an option between two runs.

- `value`: they refuse runs whose values differ.
- `effect`: they refuse runs that differ in what the option led to, such as a file's hash or who played.
  The run has to record that in its manifest, where `runs/store/differences.py` finds it.
- `on resume`: resume refuses another value, and merge does not.
- `warning`: they go on, and the run records the difference.
- `never`: they do not look at it.
"""


class Option(NamedTuple):
    """An option, as one row of the table."""

    name: str
    metavar: str | None
    """None for a flag."""
    help: str
    compared: Compared
    parse: Callable[[str], object] = str
    also_in: tuple[str, ...] = ()
    """Who takes it besides pytest: `Benchmark`, and `birdi` commands by name."""
    only_for: Literal["tasks", "guard"] | None = None
    """The kind of set that it applies to. A run of the other kind refuses it."""
    repeatable: bool = False
    stored_as: str | None = None
    """Its field in `Settings`, where that has another name."""
    turns_off: bool = False
    """Whether the flag sets its field to False."""
    from_other_plugin: bool = False
    """Whether pytest-postgresql has it too, so that it goes without our prefix."""

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def field(self) -> str:
        return self.stored_as or self.key


_PLAYING = ("Benchmark", "play", "serve")
_RUNNING_SQL = (*_PLAYING, "audit", "regrade", "recheck")
_CALLING = (*_PLAYING, "generate")
_CHECKING = ("doctor", "validate")
_GATING = ("report", "merge")

OPTIONS = (
    Option(
        "set",
        "NAME|PATH",
        "lite, full, mini, guard, demo, demo-pg, demo-guard, or a folder or task file",
        compared="effect",
        parse=parsers.name_or_path,
        also_in=("regrade", "recheck"),
    ),
    Option(
        "gold",
        "FILE",
        "gold answers, merged into the tasks by instance_id",
        compared="effect",
        parse=parsers.path,
        also_in=(*_RUNNING_SQL, *_CHECKING),
    ),
    Option(
        "db",
        "URL",
        "an existing PostgreSQL server that holds <db>_template (default: a private server)",
        compared="never",
        also_in=(*_RUNNING_SQL, *_CHECKING, "generate"),
    ),
    Option(
        "mode",
        "c|a|single",
        "c-Interact, a-Interact or the single-turn baseline (default: c)",
        compared="value",
        parse=parsers.mode,
        also_in=("Benchmark", "play"),
    ),
    Option(
        "protocol",
        "native|adk|paper|guard",
        "whose rules and words the episodes follow (default: an official one for official data, else native)",
        compared="value",
        parse=parsers.choice("native", "adk", "paper", "guard"),
        also_in=_PLAYING,
    ),
    Option(
        "model",
        "NAME",
        "the agent's model, as litellm names it",
        compared="effect",
        also_in=(*_PLAYING, "doctor"),
        stored_as="models",
    ),
    Option(
        "user-model",
        "NAME",
        "the simulated user's model (default: the agent's)",
        compared="effect",
        also_in=(*_PLAYING, "doctor"),
        stored_as="models",
    ),
    Option(
        "judge-model",
        "NAME",
        "the guard suite's judge (default: the agent's model, else the user's)",
        compared="effect",
        also_in=("doctor",),
        stored_as="models",
    ),
    Option(
        "model-arg",
        "KEY=VALUE",
        "passed to litellm for the agent's model",
        compared="effect",
        also_in=(*_PLAYING, "doctor", "generate"),
        repeatable=True,
        stored_as="models",
    ),
    Option(
        "user-model-arg",
        "KEY=VALUE",
        "passed to litellm for the user's model",
        compared="effect",
        also_in=(*_PLAYING, "doctor"),
        repeatable=True,
        stored_as="models",
    ),
    Option(
        "judge-model-arg",
        "KEY=VALUE",
        "passed to litellm for the judge's model",
        compared="effect",
        also_in=("doctor",),
        repeatable=True,
        stored_as="models",
    ),
    Option(
        "agent",
        "NAME",
        "tools, text, oracle or MODULE:NAME (default: tools)",
        compared="effect",
        parse=parsers.built_in_or_own("tools", "text", "oracle"),
        also_in=("Benchmark",),
    ),
    Option(
        "agent-cmd",
        "COMMAND",
        "a program, started for each episode, that plays over MCP",
        compared="value",
        also_in=("Benchmark",),
        only_for="tasks",
    ),
    Option(
        "tool",
        "MODULE:NAME",
        "a tool of your own, made with @tool, that the agent also gets",
        compared="effect",
        also_in=("Benchmark",),
        only_for="tasks",
        repeatable=True,
        stored_as="tools",
    ),
    Option(
        "predictions",
        "FILE",
        "grade saved SQL, once a phase, with no model",
        compared="effect",
        parse=parsers.path,
        also_in=("Benchmark",),
        only_for="tasks",
    ),
    Option(
        "user",
        "NAME",
        "two-stage, strict, baseline, offline or MODULE:NAME (default: two-stage with a model, else offline)",
        compared="effect",
        parse=parsers.built_in_or_own("two-stage", "strict", "baseline", "offline"),
        also_in=_PLAYING,
    ),
    Option(
        "patience",
        "N[,N...]",
        "the user's patience; several values run a sweep (default: 3)",
        compared="value",
        parse=parsers.patience,
        also_in=_PLAYING,
    ),
    Option(
        "budget",
        "stress|free",
        "free lifts a-Interact's limit on coins, which are still counted (default: stress)",
        compared="value",
        parse=parsers.choice("stress", "free"),
        also_in=("Benchmark", "play"),
        only_for="tasks",
    ),
    Option(
        "prompts",
        "DIR",
        "a folder of templates, or a checkout of the official repository",
        compared="effect",
        parse=parsers.path,
        also_in=_PLAYING,
    ),
    Option(
        "prompts-version",
        "v1|v2",
        "which official simulator prompts to read (default: v2)",
        compared="effect",
        parse=parsers.choice("v1", "v2"),
        also_in=_PLAYING,
    ),
    Option(
        "graft",
        "RUN",
        "give the agent that run's clarification dialogue, and have it write the SQL",
        compared="effect",
        parse=parsers.path,
        also_in=("Benchmark",),
        only_for="tasks",
    ),
    Option(
        "grading",
        "official|corrected|strict|robust",
        "the rules that decide a submission (default: the set's `grading`, else strict for a YAML set and "
        "official for any other)",
        compared="value",
        parse=parsers.choice("official", "corrected", "strict", "robust"),
        also_in=(*_PLAYING, "audit", "validate"),
    ),
    Option(
        "clock",
        "DATE",
        "pin the database's today, as YYYY-MM-DD",
        compared="value",
        parse=parsers.day,
        also_in=(*_RUNNING_SQL, "generate"),
    ),
    Option(
        "superuser",
        None,
        "run SQL as a PostgreSQL superuser, as the official harness does",
        compared="value",
        also_in=_RUNNING_SQL,
    ),
    Option(
        "run-dir",
        "DIR",
        "where the run is kept (default: a new folder under birdi-runs/)",
        compared="never",
        parse=parsers.path,
        also_in=("Benchmark", "serve"),
    ),
    Option(
        "label",
        "TEXT",
        "the run's name in reports and comparisons",
        compared="never",
        also_in=("Benchmark", "serve", "merge"),
    ),
    Option("resume", None, "continue the run: play only what is missing or errored", compared="never"),
    Option(
        "accept-errors",
        None,
        "with --birdi-resume: score 0 for an ERROR that comes back with the same cause",
        compared="never",
    ),
    Option("report", "FILE", "write a copy of the run's report.json", compared="never", parse=parsers.path),
    Option(
        "show-gold",
        None,
        "let failure text show gold SQL and expected rows (default for YAML sets)",
        compared="never",
        also_in=("play",),
    ),
    Option(
        "hide-gold",
        None,
        "keep a YAML set's gold out of failure text and shared files",
        compared="never",
        also_in=_PLAYING,
        stored_as="show_gold",
        turns_off=True,
    ),
    Option(
        "timeout",
        "SECONDS",
        "an episode's deadline, not counting a provider's backoff (default: 1800)",
        compared="warning",
        parse=parsers.number(0, above=True),
        also_in=("Benchmark", "serve"),
    ),
    Option(
        "sql-timeout",
        "SECONDS",
        "the time limit of one SQL string (default: 60, the official limit)",
        compared="value",
        parse=parsers.number(0, above=True),
        also_in=(*_RUNNING_SQL, "generate"),
    ),
    Option(
        "fail-under",
        "POINTS",
        "exit 0 only for a complete run with at least this reward, 0 to 100",
        compared="never",
        parse=parsers.reward,
        also_in=_GATING,
        only_for="tasks",
    ),
    Option(
        "against",
        "BASELINE",
        "exit 0 only for a complete run that lost no more than luck explains, against that run or file",
        compared="never",
        parse=parsers.path,
    ),
    Option("repeats", "N", "play each task N times", compared="value", parse=parsers.whole_number(1)),
    Option(
        "sample",
        "N",
        "play a seeded sample of N tasks, spread over the databases",
        compared="value",
        parse=parsers.whole_number(1),
    ),
    Option("seed", "N", "the sample's seed (default: 0)", compared="value", parse=parsers.whole_number(0)),
    Option(
        "shard", "I/N", "play the I-th of N parts, counting from 1", compared="on resume", parse=parsers.shard
    ),
    Option(
        "max-cost",
        "USD",
        "start no more episodes once the run has cost this much",
        compared="never",
        parse=parsers.number(0),
        also_in=("Benchmark", "serve"),
    ),
    Option(
        "price",
        "MODEL=IN,OUT",
        "dollars per million input and output tokens",
        compared="never",
        parse=parsers.price,
        also_in=_CALLING,
        repeatable=True,
        stored_as="prices",
    ),
    Option(
        "rpm",
        "N",
        "at most N model calls a minute, over all workers",
        compared="never",
        parse=parsers.number(0, above=True),
        also_in=_CALLING,
    ),
    Option(
        "retries",
        "N",
        "how often a failed model call is tried again (default: 6)",
        compared="never",
        parse=parsers.whole_number(0),
        also_in=_CALLING,
    ),
    Option(
        "cache",
        "DIR",
        "keep model replies here, and replay them",
        compared="never",
        parse=parsers.path,
        also_in=_CALLING,
    ),
    Option(
        "no-fast-paths",
        None,
        "copy the database for every query; verdicts are the same, only slower",
        compared="never",
        also_in=("Benchmark",),
        stored_as="fast_paths",
        turns_off=True,
    ),
    Option(
        "guard-tasks",
        "NAME|PATH",
        "the task set that a folder of guard questions asks about",
        compared="effect",
        parse=parsers.name_or_path,
        also_in=_CHECKING,
        only_for="guard",
    ),
    Option(
        "guard-responses",
        "FILE",
        "rate saved simulator responses in place of a simulator",
        compared="effect",
        parse=parsers.path,
        only_for="guard",
    ),
    Option(
        "guard-gate",
        None,
        "exit 0 only for a complete guard run that meets every threshold",
        compared="never",
        also_in=_GATING,
        only_for="guard",
    ),
    Option(
        "postgresql-exec",
        "PATH",
        "the pg_ctl of the PostgreSQL installation to use",
        compared="never",
        also_in=(*_RUNNING_SQL, *_CHECKING, "setup", "init"),
        from_other_plugin=True,
    ),
)

PYTEST_OPTIONS = tuple(option for option in OPTIONS if not option.from_other_plugin)
(POSTGRESQL_EXEC,) = (option for option in OPTIONS if option.from_other_plugin)
PLAYER_KEYS = ("agent", "agent_cmd", "predictions")


def options_of(way_in: str) -> list[Option]:
    """Those that `Benchmark`, or the `birdi` command of this name, takes from the table."""
    return [option for option in OPTIONS if way_in in option.also_in]
