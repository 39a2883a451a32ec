"""The SQL that made an episode's state, and whether running it again would surely make the same one.

Such a state can be handed to a phase's tests in place of a copy. It is made again only if it is needed again.
"""

import re
from collections.abc import Sequence

from pytest_birdinteract.engines.postgres import leftovers

# A state that took longer than this to make is copied, and never made again.
_QUICK_SECONDS = 0.1
# Words through which a value can differ between two runs or two copies. A false alarm costs only a copy.
_MAY_DIFFER = re.compile(
    r"""random|uuid|_salt|encrypt|shuffle|sample|analy[sz]e|clock|timeofday|_timestamp|localtime
    |current_|session_user|u&|information_schema
    |\b(now|today|tomorrow|yesterday|age|oid|tableoid|xmin|xmax|(pg|txid|inet|lo)_\w+)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Code in the database that SQL runs indirectly. 16384 is the first id that is not built in.
STORED_CODE = """
    SET LOCAL search_path = pg_catalog;
    SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
    UNION ALL SELECT typdefault FROM pg_type WHERE typdefault IS NOT NULL AND oid >= 16384
    UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE oid >= 16384 AND probin IS NULL AND prokind IN ('f', 'p')
            AND pronamespace <> 'pg_catalog'::regnamespace"""


def may_differ(code: str) -> bool:
    return bool(_MAY_DIFFER.search(code))


def reads_counters(code: str) -> bool:
    """Whether it reads the server's statistics, which start from zero in a copy and not in the state."""
    return "pg_stat" in code.lower()


class Recipe:
    """The steps that led from a template to an episode's own state. Each ran on a connection of its own."""

    def __init__(self) -> None:
        self.steps: list[list[str]] = []
        self._seconds = 0.0
        self._ruled_out = False

    @property
    def repeatable(self) -> bool:
        return bool(self.steps) and not self._ruled_out and self._seconds <= _QUICK_SECONDS

    def add(self, sqls: Sequence[str], seconds: float, *, failed: bool = False) -> None:
        self.steps.append(list(sqls))
        self._seconds += seconds
        self._ruled_out |= failed or leftovers.may_change_roles(sqls) or any(map(may_differ, sqls))

    def keep_state(self) -> None:
        """Never make this state or a later one again: it has been read, and must not change at all."""
        self._ruled_out |= bool(self.steps)
