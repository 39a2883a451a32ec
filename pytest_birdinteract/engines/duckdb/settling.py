"""Gets at a user's DuckDB file without writing to it, even if it has a log or another program has it open."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.engines.duckdb.journals import JOURNALS
from pytest_birdinteract.engines.duckdb.opening import Stored, open_to_build, open_to_read
from pytest_birdinteract.engines.duckdb.process import Failed, Process
from pytest_birdinteract.engines.file_host import copy_with_journals


def settled(process: Process, source: Stored, new_file: Callable[[], Path]) -> Stored:
    """Open the file itself or, if it is locked or has a log, a copy that has neither. Raises `Failed`."""
    if not any(Path(f"{source.file}{ending}").exists() for ending in JOURNALS):
        try:
            open_to_read(process, source)
            return source
        except Failed as error:
            if "Could not set lock" not in str(error):
                raise
    copy = replace(source, file=new_file())
    copy_with_journals(source.file, copy.file, ("", *JOURNALS))
    open_to_build(process, copy)
    process.rows("CHECKPOINT")
    open_to_read(process, copy)
    return copy


def reason_for(error: Exception) -> str:
    reason = str(error).partition("\n")[0].rstrip(".")
    return f"{reason}. Upgrade the duckdb package" if "version number" in reason else reason
