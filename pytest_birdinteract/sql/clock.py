"""Whether SQL reads the clock."""

from pytest_birdinteract.core.dialects import DIALECTS, DialectName


def reads_clock(sql: str, dialect: DialectName) -> bool:
    return DIALECTS[dialect].reads_clock(sql)
