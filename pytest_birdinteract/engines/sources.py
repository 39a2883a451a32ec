"""Opens the database that `birdi init --db` names."""

from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import LFS_POINTER
from pytest_birdinteract.engines.dump_files import LFS_FAULT
from pytest_birdinteract.engines.engine import Engine
from pytest_birdinteract.engines.registry import (
    ENGINES,
    HEADER_BYTES,
    default_engine,
    engine_for_header,
    engine_for_scheme,
    engine_for_suffix,
    url_scheme,
)
from pytest_birdinteract.engines.snapshot import Source


def open_source(db: str, *, live: bool = False) -> Source:
    """Open what `--db` names, with the engine that knows it, or with the one that makes no copy."""
    if live:
        return next(engine for engine in ENGINES.values() if engine.reads_in_place).open_source(db)
    if scheme := url_scheme(db):
        if not (engine := engine_for_scheme(scheme)):
            raise UsageError(f"--db takes {_source_forms()}, and not a {scheme}:// URL.")
        return engine.open_source(db)
    path = Path(db).expanduser()
    addressed = (each for each in ENGINES.values() if each.knows_address(db) and not path.exists())
    engine = next(addressed, None) or engine_for_header(path) or engine_for_suffix(path)
    return (engine or default_engine("file")).open_source(db)


def source_file(db: str, engine: Engine) -> Path:
    """The file that a path or a URL such as `sqlite:///shop.db` names, once its header is checked."""
    path = Path(db.partition("://")[2].removeprefix("/")) if url_scheme(db) else Path(db).expanduser()
    try:
        with path.open("rb") as stream:
            header = stream.read(HEADER_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give --db {_source_forms()}.") from None
    if header.startswith(LFS_POINTER):
        raise UsageError(f"{path} {LFS_FAULT}.")
    if not engine.knows_header(header):
        raise UsageError(
            f"{path} is not a {engine.title} database. Give --db {_source_forms()}. "
            "To use a SQL dump, load it into a database first, or name it under `sql` in a tasks.yaml."
        )
    return path


def _source_forms() -> str:
    """The engine that reads in place comes last, since it takes what the others do not."""
    *most, last = (each.source_forms for each in sorted(ENGINES.values(), key=lambda e: e.reads_in_place))
    return f"{', '.join(most)}, or {last}"
