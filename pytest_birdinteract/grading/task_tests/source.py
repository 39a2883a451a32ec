"""Compiles a test, and reads from its code what it depends on."""

import dis
import threading
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

FILE_NAME = "<task test>"

_ANY_NAME = frozenset({"globals", "eval", "exec"})
_warnings_lock = threading.Lock()


@lru_cache(maxsize=256)
def compile_test(source: str) -> CodeType | str:
    """The code, or why there is none. The user's -O and -W flags must not change a verdict."""
    try:
        with _warnings_lock, warnings.catch_warnings(action="ignore"):
            return compile(source, FILE_NAME, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"


def uses_own_top_level_names(source: str) -> bool:
    """Whether it can matter that the test's functions see the names which its top level defines."""
    code = compile_test(source)
    if isinstance(code, str):
        return False
    defined = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    used = set(_names_used_within(code))
    return "*" in _imported(code) or bool(used & (defined | _ANY_NAME))


def _imported(code: CodeType) -> set[object]:
    return {name for constant in code.co_consts if isinstance(constant, tuple) for name in constant}


def _names_used_within(code: CodeType) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            steps = dis.get_instructions(inner)
            yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
            yield from _names_used_within(inner)
