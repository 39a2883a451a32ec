"""A person plays an episode, by typing or from a pipe."""

import json
import re
import shlex
import sqlite3
import sys
from contextlib import suppress

from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, TOOLS, Tool

_COMMANDS = {
    "ask": ASK,
    "submit": SUBMIT,
    "sql": EXECUTE,
    "schema": TOOLS["get_schema"],
    "columns": TOOLS["get_all_column_meanings"],
    "column": TOOLS["get_column_meaning"],
    "names": TOOLS["get_all_external_knowledge_names"],
    "define": TOOLS["get_knowledge_definition"],
    "knowledge": TOOLS["get_all_knowledge_definitions"],
}
_OTHER_COMMANDS = {"request": "Show the current request.", "help": "Show this list.", "quit": "Give up."}
_DOLLAR_TAG = r"\$(?:[A-Za-z_]\w*)?\$"
_DOLLAR_QUOTED = re.compile(rf"({_DOLLAR_TAG}).*?\1", re.DOTALL)
_PROMPT, _GOING_ON = "\nbirdi> ", "   ... "
_SQL_HINT = "SQL may span lines. It ends at a semicolon or an empty line."


class Console:
    """The prompt at which a person plays one episode."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._commands = _COMMANDS | {t.name: t for t in episode.ruleset.tools if t.name not in TOOLS}
        self._at_terminal = sys.stdin.isatty()
        self._pushed_back: str | None = None
        if self._at_terminal:
            with suppress(ImportError):
                import readline  # noqa: F401 (importing it gives input() editing and history)

    def play(self) -> None:
        """Until the episode is over, the person quits, or the input ends."""
        episode, task = self._episode, self._episode.task
        mode = episode.ruleset.title
        _show(f"{task.instance_id}: {mode} on {task.database} ({episode.database.dialect})")
        _show(f"\n{self._help()}\n\n{self._request()}")
        while not episode.done:
            line = self._read(_PROMPT)
            if line is None:
                return
            self._echo(_PROMPT, line)
            name, rest = [*line.split(maxsplit=1), "", ""][:2]
            if name.lower() in ("quit", "exit"):
                return
            if name and (answer := self._obey(name.lower(), rest.strip())):
                _show(answer)

    def _obey(self, name: str, rest: str) -> str:
        if name in ("help", "?"):
            return self._help()
        if name == "request":
            return self._request()
        if name in ("select", "with"):
            self._sql(f"{name} {rest}")
            return "Put a command before SQL: submit to hand it in" + (
                ", or sql to run it." if self._episode.ruleset.tool(EXECUTE.name) else "."
            )
        if (tool := self._commands.get(name) or TOOLS.get(name)) is None:
            return f"There is no command {name[:40]!r}. Type help for the list."
        values = self._values(tool, rest)
        if len(values) != len(tool.arguments) or not all(values):
            return f"Usage: {_usage(name, tool)}"
        result = self._episode.call(tool.name, dict(zip(tool.arguments, values, strict=True)))
        body = _readable(result.plain) if tool.name.startswith("get_") else result.plain
        return (f"User: {body}" if tool is ASK and not result.refused else body) + result.footer

    def _values(self, tool: Tool, rest: str) -> list[str]:
        if "sql" in tool.arguments:
            return [self._sql(rest)]
        if len(tool.arguments) == 1:
            return [rest]
        try:
            return shlex.split(rest)
        except ValueError:
            return []

    def _sql(self, text: str) -> str:
        """Read on to the end of the SQL. In a script, the next command ends it too."""
        while not _is_complete(text):
            line = self._read(_GOING_ON)
            if line is None or not (line.strip() or _is_open(text)):
                break
            if not self._at_terminal and self._is_command(line) and not _is_open(text):
                self._pushed_back = line
                break
            self._echo(_GOING_ON, line)
            text += f"\n{line}"
        return text.strip()

    def _is_command(self, line: str) -> bool:
        return line.partition(" ")[0] in (*self._commands, *TOOLS, *_OTHER_COMMANDS)

    def _read(self, prompt: str) -> str | None:
        """None at the end of the input."""
        if self._pushed_back is not None:
            line, self._pushed_back = self._pushed_back, None
            return line
        try:
            return input(prompt if self._at_terminal else "").removeprefix("\ufeff").rstrip("\r")
        except EOFError:
            return None

    def _echo(self, prompt: str, line: str) -> None:
        """So that the output of a script reads as a dialogue."""
        if not self._at_terminal and line.strip():
            _show(prompt + line)

    def _request(self) -> str:
        episode = self._episode
        today = f"{episode.wording.today(episode.options.today)}\n" if episode.options.today else ""
        return f"{today}Request: {episode.progress.current.request}" + (
            episode.balance.footer(ASK.name) if episode.ruleset.asks_user else ""
        )

    def _help(self) -> str:
        ruleset = self._episode.ruleset
        rows = {
            _usage(name, tool): ruleset.description(tool)
            for name, tool in self._commands.items()
            if ruleset.tool(tool.name)
        }
        lines = [f"  {usage:<22}{text}" for usage, text in (rows | _OTHER_COMMANDS).items()]
        tries = ruleset.submissions
        return "\n".join([*lines, _SQL_HINT + (f" Submissions for each request: {tries}." if tries else "")])


def _usage(name: str, tool: Tool) -> str:
    return " ".join([name, *(each.removesuffix("_name").upper() for each in tool.arguments)])


def _is_complete(sql: str) -> bool:
    """SQLite's tokenizer knows quotes, comments and trigger bodies. Dollar quotes are PostgreSQL's."""
    outside = _DOLLAR_QUOTED.sub("''", sql.replace("\0", " ")).encode(errors="replace").decode()
    return not _is_open(sql) and sqlite3.complete_statement(outside)


def _is_open(sql: str) -> bool:
    return bool(re.search(_DOLLAR_TAG, _DOLLAR_QUOTED.sub("", re.sub(r"'[^'\n]*'", "", sql))))


def _readable(text: str) -> str:
    """The documentation tools answer in one line of JSON."""
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except ValueError:
        return text


def _show(text: str) -> None:
    print(text, flush=True)
