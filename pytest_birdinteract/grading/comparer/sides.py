"""Compares the schemas that a gold and a submission leave, and pairs up the outputs to read from each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.engines.interface import Row
from pytest_birdinteract.engines.workspace import SchemaObject, Workspace
from pytest_birdinteract.grading.comparer.difference import Output, Part
from pytest_birdinteract.grading.comparer.effects import Side
from pytest_birdinteract.sql.text import SqlText

_NAMING = frozenset({"view", "function", "macro", "procedure", "exists", "table"})
_ROUTINES = ("function", "procedure")
_PARTS: Mapping[str, Part] = {
    "table": "table",
    "view": "view",
    "index": "index",
    "trigger": "write",
    "function": "call",
    "procedure": "call",
}


@dataclass(frozen=True)
class Sides:
    """A gold and a submission, and what they leave in the schema.

    `routines` are the gold's, of those that both make. `numbered` has the columns that number themselves.
    `mismatch` names something that only one of the two leaves. `same_outline` says that the two
    schemas have the same names, types and keys.
    """

    gold: Side
    submission: Side
    routines: Sequence[SchemaObject] = ()
    numbered: frozenset[str] = field(default_factory=frozenset)
    mismatch: Output | None = None
    same_outline: bool = True
    has_code: bool = False


def sides_of(
    workspace: Workspace,
    gold: Sequence[SqlText],
    submission: Sequence[SqlText],
    before: Sequence[SchemaObject],
    tables: Sequence[str],
    *,
    managing: bool,
) -> Sides:
    """`tables` are those that either reaches. Unless `managing`, new objects are not compared.

    Raises `SqlFailed` if either side fails.
    """
    gold_sqls, sqls = ([text.sql for text in texts] for texts in (gold, submission))
    if all(text.only_reads for text in (*gold, *submission)):
        return Sides(Side(gold_sqls), Side(sqls))
    (golds, gold_outline), (ours, outline) = (_schema_after(workspace, each) for each in (gold_sqls, sqls))
    old = {each.name for each in before if each.kind in ("table", "view")}
    gold_names, names = ({e.name: e for e in side if e.kind in ("table", "view")} for side in (golds, ours))
    pairs = [(name, name) for name in tables if name in gold_names and name in names]
    problems = [Output("table", name) for name in sorted(old) if (name in gold_names) != (name in names)]
    routines: list[SchemaObject] = []
    covered: tuple[dict[Output, str], ...] = ({}, {})
    gold_made, made = ([each for each in side if each not in before] for side in (golds, ours))
    if managing:
        spare = [each for each in made if each.name in names and each.name not in {*old, *gold_names}]
        for each in (e for e in (*gold_made, *made) if e.kind in ("table", "view") and e.name in gold_names):
            if each.name in names:
                pairs.append((each.name, each.name))
                theirs, own = gold_names[each.name], names[each.name]
                if theirs.kind == own.kind == "view" and theirs.parts != own.parts:
                    problems.append(Output("view", f"{each.name} materialized"))
            elif each.name not in old and not _is_helper(each, gold):
                # A request may leave the name open.
                if other := next((e for e in spare if e.kind == each.kind), None):
                    spare.remove(other)
                    pairs.append((each.name, other.name))
                else:
                    problems.append(Output(_PARTS[each.kind], each.name))
        left_over = (each for each in spare if each.kind == "table" and not _is_helper(each, submission))
        problems += [Output("table", each.name) for each in left_over]
        routines = [each for each in gold_made if each.kind in _ROUTINES and _has_twin(each, ours)]
        problems += _without_defaults(routines, ours)
        problems += _missing(gold_made, made, gold, {each.word for each in before if each.kind == "table"})
        problems += _not_dropped(before, golds, ours)
        indexes = {_index_key(each, workspace.dialect): each for each in made if each.kind == "index"}
        for each in (each for each in gold_made if each.kind == "index"):
            if twin := indexes.get(_index_key(each, workspace.dialect)):
                for side, index in zip(covered, (each, twin), strict=True):
                    if rows := _rows_covered(index, workspace.dialect):
                        side[Output("index", each.name)] = rows

    def reads(side: int) -> dict[Output, str]:
        tables = {Output(_PARTS[gold_names[pair[0]].kind], pair[0]): pair[side] for pair in pairs}
        return tables | covered[side]

    return Sides(
        Side(gold_sqls, reads(0)),
        Side(sqls, reads(1)),
        routines,
        frozenset(part.lower() for each in golds if each.kind == "table" for part in each.parts),
        next(iter(problems), None),
        same_outline=gold_outline == outline or not managing,
        has_code=any(each.kind in (*_ROUTINES, "trigger") for each in gold_made),
    )


def _schema_after(workspace: Workspace, sqls: Sequence[str]) -> tuple[list[SchemaObject], set[Row]]:
    with workspace.undone():
        workspace.run(sqls)
        return workspace.objects(), workspace.outline()


def _is_helper(made: SchemaObject, texts: Sequence[SqlText]) -> bool:
    """Whether the SQL that makes it also reads or calls it, so that other SQL may do without."""
    return any(
        word == made.word
        and (text.key(index - 1) in ("from", "join") or made.kind in _ROUTINES)
        and _NAMING.isdisjoint((text.key(index - 1), text.key(index - 3) * (text.key(index - 1) == ".")))
        for text in texts
        for index, word in enumerate(text.words)
    )


def _has_twin(routine: SchemaObject, others: Sequence[SchemaObject]) -> bool:
    return any(
        (e.kind, e.name, len(e.parts)) == (routine.kind, routine.name, len(routine.parts)) for e in others
    )


def _without_defaults(routines: Sequence[SchemaObject], ours: Sequence[SchemaObject]) -> Iterator[Output]:
    """The gold's routines that can be called with fewer arguments than the submission's.

    No call shows this, because one that a side cannot bind decides nothing.
    """
    for routine in routines:
        required = (len(each.parts) - each.optional for each in ours if _has_twin(routine, [each]))
        if min(required) > len(routine.parts) - routine.optional:
            yield Output("call", f"{routine.name} with a default for an argument")


def _missing(
    gold_made: Sequence[SchemaObject],
    made: Sequence[SchemaObject],
    gold: Sequence[SqlText],
    old_tables: Collection[str],
) -> Iterator[Output]:
    """The gold's indexes and routines that the submission lacks.

    A gold may add an index unasked. So one counts only if the gold makes nothing else, or if it is on an
    existing table and the submission makes an index too.
    """
    dialect = gold[0].dialect
    indexes = {_index_key(each, dialect) for each in made if each.kind == "index"}
    creates_index = any("index" in text.keys for text in gold)
    only_indexes = all(each.kind == "index" for each in gold_made)
    for each in gold_made:
        if each.kind == "index" and creates_index and (only_indexes or (indexes and each.word in old_tables)):
            if _index_key(each, dialect) not in indexes:
                yield Output("index", each.name)
        elif (
            each.kind in _ROUTINES
            and not _is_helper(each, gold)
            and all(e.kind not in _ROUTINES for e in made)
        ):
            yield Output("call", each.name)


def _not_dropped(
    before: Sequence[SchemaObject], golds: Sequence[SchemaObject], ours: Sequence[SchemaObject]
) -> Iterator[Output]:
    """What the gold drops and the submission keeps, unless the gold makes another of that kind."""
    replaced = {each.kind for each in golds if each not in before}
    for each in before:
        if each.kind not in {"table", "view", "other", *replaced} and each not in golds and each in ours:
            yield Output(_PARTS[each.kind], each.name)


def _index_key(index: SchemaObject, dialect: DialectName) -> tuple[object, ...]:
    """What two indexes that do the same have in common. Of an expression, that is the names in it."""
    if all(index.parts):
        return index.word, index.parts
    text = SqlText(index.definition, dialect)
    end = text.keys.index("where") if "where" in text.keys else len(text.keys)
    names = {text.words[n] for n in range(text.keys.index("("), end) if text.key(n - 1) != "::"}
    return index.word, index.parts, frozenset(names - {"", "asc", "desc"})


def _rows_covered(index: SchemaObject, dialect: DialectName) -> str | None:
    """A partial index's table and condition, as they follow FROM."""
    text = SqlText(index.definition, dialect)
    if "where" not in text.keys:
        return None
    start = text.keys.index("on") + 1
    end = next(n for n in range(start, len(text.keys)) if text.keys[n] in ("using", "("))
    return f"{text.text(range(start, end))} {text.text(range(text.keys.index('where'), len(text.keys)))}"
