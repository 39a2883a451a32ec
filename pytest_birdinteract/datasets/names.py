"""Names that end up in node ids, paths and SQL."""

import re
import unicodedata

from pytest_birdinteract.datasets.problems import Place, Problems, quoted

_LONGEST_ID = 200
_LONGEST_NAME = 63
_ID = re.compile(rf"\w[\w.+-]{{0,{_LONGEST_ID - 1}}}", re.ASCII)
_DATABASE_NAME = re.compile(rf"\w[\w-]{{0,{_LONGEST_NAME - 1}}}", re.ASCII)


class Ids:
    """The task ids of one file or set. `-k` ignores letter case, so ids must differ by more than that."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._first: dict[str, Place] = {}

    def claim(self, task_id: str, place: Place) -> bool:
        if not _ID.fullmatch(task_id):
            self._problems.add(
                place,
                f"{quoted(task_id)} cannot be a task id. Use up to {_LONGEST_ID} ASCII letters, digits and "
                "the signs _ . + -, and start with a letter or a digit.",
            )
            return False
        first = self._first.setdefault(task_id.lower(), place)
        if first is not place:
            where = f"line {first.line}" + ("" if first.path == place.path else f" of {first.path}")
            self._problems.add(
                place, f"the id {task_id!r} is repeated from {where}. Keep one, or rename one."
            )
        return first is place


def check_database_name(name: str, place: Place, problems: Problems) -> bool:
    if _DATABASE_NAME.fullmatch(name):
        return True
    problems.add(
        place,
        f"{quoted(name)} is not a plain database name. "
        f"Use up to {_LONGEST_NAME} ASCII letters, digits, underscores and hyphens.",
    )
    return False


def plain_name(text: str, fallback: str) -> str:
    """A file or folder's name, made fit for a set or a database."""
    # Under a non-UTF-8 locale, the accents of a file name arrive as surrogates.
    readable = text.encode("utf-8", "surrogateescape").decode("utf-8", "ignore")
    letters = unicodedata.normalize("NFKD", readable).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w-]+", "_", letters).strip("_-")[:_LONGEST_NAME] or fallback
