"""`--birdi-accept-errors`: an ERROR that comes back on resume, with the same cause, is scored 0."""

import re
from dataclasses import replace

from pytest_birdinteract.core.errors import FatalError
from pytest_birdinteract.core.records import EpisodeRecord

# Request ids, times, ports and workers' names change from try to try. An HTTP status does not.
_CHANGING = re.compile(r"(?<![\w./-])(?![45]\d\d\b(?!\.\d))[\w./-]*\d[\w./-]*")


def came_back(earlier: EpisodeRecord | None, record: EpisodeRecord) -> bool:
    """Whether both tries ended in the same ERROR. One that stopped the run, as a bad key does, is not it."""
    return (
        earlier is not None
        and earlier.status == record.status == "error"
        and record.stop_reason != FatalError.stop_reason
        and _cause(earlier) == _cause(record)
    )


def accepted(record: EpisodeRecord) -> EpisodeRecord:
    """The errored record as a failure that earns nothing, and keeps its error."""
    phases = tuple(replace(phase, reward=0.0) for phase in record.phases)
    return replace(record, status="failed", reward=0.0, phases=phases)


def _cause(record: EpisodeRecord) -> tuple[str, str]:
    return record.stop_reason, _CHANGING.sub("#", record.error or "")
