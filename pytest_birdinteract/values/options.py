"""The options, described once for pytest, its ini keys and the `birdi` command.

Every pytest run imports this module, so it imports nothing of ours.
"""

from typing import NamedTuple


class Option(NamedTuple):
    """An option with no `metavar` is a flag."""

    name: str
    metavar: str | None
    help: str
    repeatable: bool = False

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


OPTIONS = (
    Option(
        "set", "NAME|PATH", "lite, full, mini, guard, demo, demo-pg, demo-guard, or a folder or task file"
    ),
    Option("gold", "FILE", "gold answers, merged into the tasks by instance_id"),
    Option("db", "URL", "an existing PostgreSQL server that holds <db>_template (default: a private server)"),
    Option("mode", "c|a|single", "c-Interact, a-Interact or the single-turn baseline (default: c)"),
    Option("model", "NAME", "the agent's model, as litellm names it"),
    Option("user-model", "NAME", "the simulated user's model (default: the agent's)"),
    Option("judge-model", "NAME", "the guard suite's judge (default: the agent's model, else the user's)"),
    Option("model-arg", "KEY=VALUE", "passed to litellm for the agent's model", repeatable=True),
    Option("user-model-arg", "KEY=VALUE", "passed to litellm for the user's model", repeatable=True),
    Option("judge-model-arg", "KEY=VALUE", "passed to litellm for the judge's model", repeatable=True),
    Option("agent", "NAME", "tools, text, oracle or MODULE:NAME (default: tools)"),
    Option("agent-cmd", "COMMAND", "a program, started for each episode, that plays over MCP"),
    Option("predictions", "FILE", "grade saved SQL, once a phase, with no model"),
    Option(
        "user",
        "NAME",
        "two-stage, strict, baseline, offline or MODULE:NAME (default: two-stage with a model, else offline)",
    ),
    Option("patience", "N[,N...]", "the user's patience; several values run a sweep (default: 3)"),
    Option("prompts", "DIR", "a folder of templates, or a checkout of the official repository"),
    Option("prompts-version", "v1|v2", "which official simulator prompts to read (default: v2)"),
    Option("graft", "RUN", "give the agent that run's clarification dialogue, and have it write the SQL"),
    Option("grading", "official|corrected", "the rules that decide a submission (default: official)"),
    Option("clock", "DATE", "pin the database's today, as YYYY-MM-DD"),
    Option("superuser", None, "run SQL as a PostgreSQL superuser, as the official harness does"),
    Option("run-dir", "DIR", "where the run is kept (default: a new folder under birdi-runs/)"),
    Option("resume", None, "continue the run: play only what is missing or errored"),
    Option("report", "FILE", "write a copy of the run's report.json"),
    Option("show-gold", None, "let failure text show gold SQL and expected rows (default for YAML sets)"),
    Option("hide-gold", None, "keep gold out of failure text"),
    Option("timeout", "SECONDS", "an episode's deadline, not counting a provider's backoff (default: 1800)"),
    Option("sql-timeout", "SECONDS", "the time limit of one SQL string (default: 60, the official limit)"),
    Option("fail-under", "POINTS", "exit 0 only for a complete run with at least this reward, 0 to 100"),
    Option("repeats", "N", "play each task N times"),
    Option("sample", "N", "play a seeded sample of N tasks, spread over the databases"),
    Option("seed", "N", "the sample's seed (default: 0)"),
    Option("shard", "I/N", "play the I-th of N parts, counting from 1"),
    Option("max-cost", "USD", "start no more episodes once the run has cost this much"),
    Option("price", "MODEL=IN,OUT", "dollars per million input and output tokens", repeatable=True),
    Option("rpm", "N", "at most N model calls a minute, over all workers"),
    Option("retries", "N", "how often a failed model call is tried again (default: 6)"),
    Option("cache", "DIR", "keep model replies here, and replay them"),
    Option("no-fast-paths", None, "copy the database for every query; verdicts are the same, only slower"),
    Option("guard-tasks", "NAME|PATH", "the task set that a folder of guard questions asks about"),
    Option("guard-responses", "FILE", "rate saved simulator responses in place of a simulator"),
    Option("guard-gate", None, "exit 0 only for a complete guard run that meets every threshold"),
)
