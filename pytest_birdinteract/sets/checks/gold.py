"""Checks that the selected tasks' gold is there, and fits this set.

Patterns take microseconds where a parser takes milliseconds, and this runs over a whole set before every run.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.core.dialects import DIALECTS, Dialect
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import how_to_get_gold
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Database, Phase, Task, TaskSet
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.sets.checks.findings import Finding, require_no_problem

_STRINGS_AND_COMMENTS = re.compile(r"'[^']*'|--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_SOURCE = re.compile(r'\b(?:from|join|update)\s+(?:"?\w+"?\.)?["`\[]?+(\w++)(?!\s*\()')
_OWN_NAME = re.compile(r'\b(\w++)"?\s*+(?:\([^()]*+\)\s*+)?as\s*+(?:not\s+)?(?:materialized\s*)?\(')
_SYSTEM = re.compile(r"\b(?:pg_\w+|information_schema|sqlite_\w+)\b")
_WRITE = re.compile(r"[\s']*(?:insert|update|delete|create|alter|drop|truncate)\b")
_WORD = re.compile(r"\w+")


def require_gold(task_set: TaskSet, tasks: Sequence[Task]) -> list[str]:
    """Raises `UsageError` for gold that is missing or unusable, and returns warnings."""
    return require_no_problem([*unfit_gold(task_set, tasks), *missing_gold(task_set, tasks)])


def require_fitting_gold(task_set: TaskSet, tasks: Sequence[Task]) -> list[str]:
    """As `require_gold`, but gold may be missing."""
    return require_no_problem(unfit_gold(task_set, tasks))


def missing_gold(task_set: TaskSet, tasks: Sequence[Task]) -> Iterator[Finding]:
    if lacking := lacking_gold(tasks):
        yield Finding(
            "problem",
            "gold",
            f"There is no gold for {len(lacking)} of the {len(tasks)} selected tasks: {some_of(lacking)}.\n"
            + _missing_files(task_set, tasks)
            + gold_advice(task_set)
            + (" Or leave these tasks out with -k." if len(lacking) < len(tasks) else ""),
        )
    if only_tests := [task.instance_id for task in tasks if not all(map(has_oracle, task.phases))]:
        text = (
            f"Tests but no gold SQL, which the oracle and the simulated user need: {some_of(only_tests, 5)}."
        )
        yield Finding("warning", "gold", text)
    if hopeless := [t.instance_id for t in tasks if any(cannot_pass(p, task_set.grading) for p in t.phases)]:
        text = f"No answer can pass {some_of(hopeless, 5)}: the gold returns no rows, and no tests grade it."
        yield Finding("warning", "gold", text)


def has_gold(task: Task) -> bool:
    return all(map(_can_be_graded, task.phases))


def lacking_gold(tasks: Sequence[Task]) -> list[str]:
    return [
        task.instance_id + (" (follow-up)" if _can_be_graded(task.phases[0]) else "")
        for task in tasks
        if not has_gold(task)
    ]


def has_oracle(phase: Phase) -> bool:
    """Whether a right answer is known."""
    return kind_of(phase).is_declined or bool(kind_of(phase).oracle(phase))


def _can_be_graded(phase: Phase) -> bool:
    return kind_of(phase).can_be_graded(phase)


def cannot_pass(phase: Phase, grading: Grading | None) -> bool:
    """Whether rows would be compared, though the gold ends in a statement that returns none."""
    if not kind_of(phase).compares_rows(grading):
        return False
    last = _code(phase.gold[-1:]).rstrip("; \t\n").rpartition(";")[2]
    return bool(_WRITE.match(last)) and "returning" not in last


def gold_advice(task_set: TaskSet) -> str:
    if task_set.written_in_yaml:
        return "Correct the tasks' `gold`, or the database's `dialect`."
    keep = f", or keep it with `birdi setup {task_set.official} --gold FILE`" if task_set.official else ""
    which = "the" if task_set.official else "an official set's"
    return (
        f"Pass this set's gold file as --birdi-gold=FILE{keep}. "
        f"To get {which} gold, {how_to_get_gold(task_set.official)}."
    )


def _missing_files(task_set: TaskSet, tasks: Sequence[Task]) -> str:
    """A line on the databases that are missing too, so that the user learns of both obstacles at once."""
    used = [task_set.databases[name] for name in sorted({task.database for task in tasks})]
    names = [each.name for each in used if not (engine_of(task_set).has_server or each.has_data)]
    return f"These databases are missing too: {some_of(names, 30)}.\n" if names else ""


def unfit_gold(task_set: TaskSet, tasks: Sequence[Task]) -> Iterator[Finding]:
    """Signs that the gold file is another set's. All tasks count, since a small selection could mislead."""
    ours = DIALECTS[task_set.dialect].title
    foreign = _in_other_dialect(task_set)
    suspect_code = "\n".join(foreign.suspects.values())
    theirs = " or ".join(
        each.title for each in _other_dialects(task_set) if re.search(each.own_syntax, suspect_code)
    )
    signs = (
        (
            _reading_other_tables(task_set),
            "from another set",
            "reads only tables that the schema text does not have",
        ),
        (
            foreign,
            "in the other SQL dialect",
            f"is written for {theirs}, and the set is {ours}",
        ),
    )
    selected = {task.instance_id for task in tasks}
    for evidence, conclusion, sign in signs:
        if evidence.shows_wrong_gold:
            text = f"The gold is {conclusion}: that of {some_of(evidence.suspects, 3)} {sign}."
            yield Finding("problem", "gold", f"{text}\n{gold_advice(task_set)}")
            return
        if suspects := [task_id for task_id in evidence.suspects if task_id in selected]:
            yield Finding("warning", "gold", f"The gold of {some_of(suspects, 5)} may not run: it {sign}.")


@dataclass
class Evidence:
    """The tasks whose gold shows one sign of being the wrong gold.

    `suspects` maps a task's id to its gold. `examined` counts the tasks that could have been suspects.
    """

    suspects: dict[str, str] = field(default_factory=dict)
    examined: int = 0

    @property
    def shows_wrong_gold(self) -> bool:
        """Whether the gold as a whole is wrong. Real sets have a few broken golds, which prove nothing."""
        distinct = len(set(self.suspects.values()))
        if len(self.suspects) == self.examined:
            return self.examined > 1
        return distinct > 2 and len(self.suspects) > self.examined / 2


def _in_other_dialect(task_set: TaskSet) -> Evidence:
    ours = re.compile(DIALECTS[task_set.dialect].own_syntax)
    theirs = re.compile("|".join(dialect.own_syntax for dialect in _other_dialects(task_set)))
    evidence = Evidence()
    with_gold = native = 0
    for task in task_set.tasks:
        if code := _code(sql for phase in task.phases for sql in phase.gold):
            with_gold += 1
            if ours.search(code):
                native += 1
            elif theirs.search(code):
                evidence.suspects[task.instance_id] = code
    # Most SQL suits every dialect. Once there are enough suspects, count only gold that fits just one.
    telling = len(evidence.suspects) >= max(5, with_gold / 10)
    evidence.examined = len(evidence.suspects) + native if telling else with_gold
    return evidence


def _reading_other_tables(task_set: TaskSet) -> Evidence:
    """The tasks whose first gold reads tables, none of which the documentation mentions."""
    known = {name: _documented_words(database) for name, database in task_set.databases.items()}
    evidence = Evidence()
    for task in task_set.tasks:
        code = _code(task.phases[0].gold)
        if known[task.database] and (sources := _sources(task, code)):
            evidence.examined += 1
            if sources.isdisjoint(known[task.database]):
                evidence.suspects[task.instance_id] = code
    return evidence


def _documented_words(database: Database) -> set[str]:
    words = _words([database.schema or "", *database.column_meanings])
    # Schema text may be prose, and then says too little about which tables there are.
    return words if database.schema and {"create", "table"} <= words else set()


def _sources(task: Task, code: str) -> set[str]:
    if _SYSTEM.search(code) or "create " in code:
        return set()
    return set(_SOURCE.findall(code)) - set(_OWN_NAME.findall(code)) - _words(task.preprocess_sql)


def _code(sqls: Iterable[str]) -> str:
    return "\n".join(_STRINGS_AND_COMMENTS.sub("''", sql) for sql in sqls).lower()


def _words(texts: Sequence[str]) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))


def _other_dialects(task_set: TaskSet) -> list[Dialect]:
    return [
        dialect for dialect in DIALECTS.values() if dialect.own_syntax and dialect.name != task_set.dialect
    ]
