"""Where SQL calls ROUND, and to how many places."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from pytest_birdinteract.sql.tokens import Token, closing_of, first_comma


def round_calls(tokens: Sequence[Token]) -> Iterator[tuple[int, int, int]]:
    """For each `ROUND(...)`, the indexes of its name, of what follows its first argument, and of its `)`."""
    for index, token in enumerate(tokens):
        if (token.name or "").lower() == "round" and (closing := closing_of(tokens, index + 1)):
            yield index, first_comma(tokens, index + 1) or closing, closing


def places_kept(tokens: Sequence[Token], *, only_first: bool = False) -> set[int]:
    """The numbers of places that the calls of ROUND keep, where those are written as plain numbers."""
    written = (
        "".join(token.text for token in tokens[comma + 1 : min(closing, comma + 4)]) or "0"
        for _, comma, closing in islice(round_calls(tokens), 1 if only_first else None)
    )
    return {int(text) for text in written if re.fullmatch(r"-?\d{1,2}", text)}
