"""Groups the rows of a sheet into conversations, and a conversation's rows into turns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_birdinteract.sets.init.reading import SheetRow
from pytest_birdinteract.sets.json_records import as_whole_number
from pytest_birdinteract.sets.problems import Problems, quoted, refusal


@dataclass
class Turn:
    """One request of a conversation. `ambiguities` are as YAML has them."""

    row: SheetRow
    number: int | None = None
    ambiguities: list[dict[str, str]] = field(default_factory=list)


def conversations_in(rows: Sequence[SheetRow], problems: Problems) -> list[list[Turn]]:
    """A turn belongs to the conversation that it names. Failing that, turn 2 follows the turn 1 above it."""
    found: list[list[Turn]] = []
    named: dict[object, list[Turn]] = {}
    current: list[Turn] = []
    for row in rows:
        with problems.collecting():
            turn = Turn(row, _number(row), list(_ambiguities(row)))
            if current and _only_adds_terms(turn, current[-1]):
                current[-1].ambiguities += turn.ambiguities
                continue
            if name := row.text("conversation"):
                current = named.setdefault((_sheet_of(row), name.casefold()), [])
            elif not (current and _comes_next(turn, current[-1])):
                current = []
            if not current:
                found.append(current)
            current.append(turn)
    # A row that could not be read would also show as a gap in its conversation.
    is_complete = len(problems.errors) == 0
    whole = []
    for turns in found:
        with problems.collecting():
            whole.append(
                [
                    each
                    for turn in (_in_order(turns) if is_complete else turns)
                    for each in (turn, *_follow_ups(turn.row))
                ]
            )
    return whole


def _sheet_of(row: SheetRow) -> object:
    """Two sheets may each have a conversation 1."""
    return row.place.path, row.place.field.rpartition("row")[0]


def _number(row: SheetRow) -> int | None:
    if not (text := row.text("turn")):
        return None
    if (number := as_whole_number(re.sub(r"^0+(?=\d)|[.,]0*$", "", text))) is None:
        raise refusal(
            row.place, f"the turn {quoted(text)} is not a number. Correct it, or rename the column."
        )
    return number


def _comes_next(turn: Turn, above: Turn) -> bool:
    return above.number is not None and turn.number == above.number + 1


def _only_adds_terms(turn: Turn, above: Turn) -> bool:
    """Whether a row holds more terms of the request above, which it leaves blank or repeats."""
    return bool(turn.ambiguities) and all(
        turn.row.text(name) in ("", above.row.text(name))
        for name in turn.row.cells
        if not _is_of_a_term(name)
    )


def _is_of_a_term(name: str) -> bool:
    return name.startswith(("term ", "answer "))


def _in_order(turns: list[Turn]) -> list[Turn]:
    """By their numbers, which start at 0 or 1. A turn that lacks the one before it would make no sense."""
    if all(turn.number is None for turn in turns):
        return turns
    ordered = sorted(turns, key=lambda turn: turn.number or 0)
    for expected, turn in enumerate(ordered, 0 if ordered[0].number == 0 else 1):
        if turn.number != expected:
            has = "has no turn number" if turn.number is None else f"is turn {turn.number}"
            raise refusal(
                turn.row.place, f"it {has}, where its conversation needs turn {expected}. Correct it."
            )
    return ordered


def _numbers_of(row: SheetRow, name: str) -> list[int]:
    return sorted(int(key.partition(" ")[2]) for key in row.cells if key.startswith(f"{name} "))


def _ambiguities(row: SheetRow) -> Iterator[dict[str, str]]:
    for number in _numbers_of(row, "term"):
        term, answer = row.text(f"term {number}"), row.text(f"answer {number}")
        if term:
            yield {"term": term, "answer": answer} if answer else {"term": term}
        elif answer:
            raise refusal(
                row.place, f"the answer {quoted(answer)} has no term. Write the words that it explains."
            )


def _follow_ups(row: SheetRow) -> Iterator[Turn]:
    """Those that are written in columns of the same row."""
    for number in _numbers_of(row, "follow_up"):
        cells = {
            "request": row.cells[f"follow_up {number}"],
            "gold": row.cells.get(f"follow_up_gold {number}"),
        }
        follow_up = SheetRow(row.place, cells, row.ignores_order)
        if follow_up.text("request") or follow_up.text("gold"):
            yield Turn(follow_up)
