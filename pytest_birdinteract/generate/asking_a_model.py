"""A model's part: it rewords what the rules made, and proposes a term where they found none.

Nothing that it writes is trusted. A reply is checked here, and then goes through the same proof as the rest.
"""

import json
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, ProviderError
from pytest_birdinteract.core.files import birdi_home
from pytest_birdinteract.core.records import Usage
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.generate.english import mentions
from pytest_birdinteract.generate.examining import Examined
from pytest_birdinteract.generate.glossary import Wording
from pytest_birdinteract.generate.hiding import TERM, Hiding, Rival
from pytest_birdinteract.models.account import Account
from pytest_birdinteract.models.model import Model

_CALLS_AT_ONCE = 8
_LONGEST_SCHEMA = 12_000
_LONGEST_TERM = 60
_SPARE_CHARACTERS = 200

_REWORD = """\
A colleague asks an analyst for some data, and uses a term that the analyst does not know.

Request: {request}
Term: {term}
Answer, when asked what the term means: {answer}

These two sentences come from a template. Say each in other, everyday words, as that colleague would. \
Do not copy them. The request must ask for exactly the same data, keep the words "{term}", and not explain \
them. The answer must keep the words "{secret}".

Reply with JSON only: {{"request": "...", "answer": "..."}}"""

_PROPOSE = """\
Here is a database, a clear request, and the SQL that answers it.

{schema}

Request: {request}
SQL: {gold}

Make the request ambiguous. Choose a few of its words on which the result depends, such as a period, a \
measure, a grouping or a condition. Replace them with a term that a colleague might use, and whose meaning \
cannot be guessed.

Reply with JSON only, with these keys:
"hidden": the words that you chose, exactly as the request has them
"term": the term
"request": the new request, which has the term and not the hidden words
"answer": what the colleague says when asked about the term. It has the hidden words, and no SQL
"rivals": a list of three SQL queries, each for another meaning that the term could have"""


@dataclass(frozen=True)
class Replies:
    """The replies in the order of their prompts, with None for a call that failed or was never made."""

    texts: Sequence[str | None]
    spent: Usage
    notes: Sequence[str]
    stopped: str | None


def check_model(settings: Settings) -> None:
    with _account(settings) as account:
        Model(settings.models["agent"], account).check()


def prompt_for(pair: Examined, wording: Wording | None, schema: str) -> str:
    if wording:
        secret = wording.hiding.secret
        return _REWORD.format(
            request=wording.request, term=wording.term, answer=wording.answer, secret=secret
        )
    first = pair.task.phases[0]
    return _PROPOSE.format(schema=schema[:_LONGEST_SCHEMA].strip(), request=first.request, gold=first.gold[0])


def ask_all(prompts: Sequence[str], settings: Settings) -> Replies:
    """Raises `FatalError` only if it stopped the calls before any reply came."""
    from tqdm import tqdm

    failures: list[Exception] = []
    with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool, _account(settings) as account:
        model = Model(settings.models["agent"], account)

        def ask(prompt: str) -> str | None:
            try:
                return model.ask(prompt).content
            except (FatalError, ProviderError, ContextOverflow) as error:
                failures.append(error)
                return None

        futures = {prompt: pool.submit(ask, prompt) for prompt in dict.fromkeys(prompts)}
        try:
            pause = 0.1 if sys.stderr.isatty() else 10
            for _ in tqdm(
                as_completed(futures.values()), "Asking", len(futures), unit="call", mininterval=pause
            ):
                pass
        except KeyboardInterrupt:
            print(f"Waiting for the replies on their way, to keep them in {account.cache}.", file=sys.stderr)
            raise
    texts = [futures[prompt].result() for prompt in prompts]
    fatal = next((error for error in failures if isinstance(error, FatalError)), None)
    if failures and all(text is None for text in texts):
        raise FatalError(str(fatal or failures[0]))
    notes = [*account.notes, *(f"Calls that failed: {len(failures)}. {e}" for e in failures[: not fatal])]
    return Replies(texts, account.spent, notes, str(fatal) if fatal else None)


def reworded(pair: Examined, wording: Wording, reply: str) -> Wording | None:
    """The wording in the model's words, unless they lose the term, the secret or another value."""
    fields = _json_in(reply)
    request, answer = _prose(fields, "request", wording.request), _prose(fields, "answer", wording.answer)
    if not (_keeps_values(pair, wording.request, request) and mentions(request, wording.term) and answer):
        return None
    # The visible half of a chain is a part of the answer too.
    kept = [entry.depends_on for entry in wording.entries if entry.depends_on]
    answer = answer if all(mentions(answer, name) for name in kept) else wording.answer
    return replace(wording, request=request, answer=answer)


def proposed(pair: Examined, reply: str) -> Hiding | None:
    fields, clear = _json_in(reply), pair.task.phases[0].request
    hidden, term, request, answer = (
        _prose(fields, key, clear) for key in ("hidden", "term", "request", "answer")
    )
    rivals = fields.get("rivals")
    if not (isinstance(rivals, list) and mentions(clear, hidden) and term in request and answer):
        return None
    if not 0 < len(term) <= _LONGEST_TERM or mentions(clear, term):
        return None
    if not _keeps_values(pair, re.sub(f"(?i){re.escape(hidden)}", " ", clear), request):
        return None
    return Hiding(
        kind="proposed",
        span=(0, len(clear)),
        phrase=request.replace(term, TERM),
        names=(term,),
        answer=answer,
        definition="",
        secret=hidden,
        sql="",
        rivals=tuple(Rival(sql.strip()) for sql in rivals if isinstance(sql, str) and _is_text(sql)),
    )


def _account(settings: Settings) -> Account:
    cache = settings.cache or birdi_home() / "generate-cache"
    return Account(cache, settings.max_cost, settings.prices, settings.rpm, settings.retries)


def _keeps_values(pair: Examined, before: str, after: str) -> bool:
    """Whether `after` has the gold's values that `before` has, and its numbers and no others."""
    numbers = [set(re.findall(r"\d+", text)) for text in (before, after)]
    values = (value for value in pair.constants if mentions(before, value))
    return numbers[0] == numbers[1] and all(mentions(after, value) for value in values)


def _json_in(reply: str) -> dict[str, Any]:
    """The object in a reply, which may stand in a code fence or after some thinking."""
    text = reply.rpartition("</think>")[2]
    try:
        value = json.loads(text[text.find("{") : text.rfind("}") + 1], strict=False)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _prose(fields: dict[str, Any], key: str, like: str) -> str:
    """A field, if it is a text that is no SQL and is about as long as `like`. Else empty."""
    text = fields.get(key)
    if not isinstance(text, str) or len(text) > 2 * len(like) + _SPARE_CHARACTERS or not _is_text(text):
        return ""
    return "" if re.search(r"(?s)\bSELECT\b.*\bFROM\b", text) else text.strip()


def _is_text(text: str) -> bool:
    return "".join(text.split()).isprintable()
