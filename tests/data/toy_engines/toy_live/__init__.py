"""An engine that reads a database where it is, by a YAML key of its own, in another engine's dialect."""

from pathlib import Path
from types import SimpleNamespace

from pytest_birdinteract.engines.toy import ToyEngine, nothing

from pytest_birdinteract.engines.snapshot import Snapshot


class LiveToyEngine(ToyEngine):
    name = "toy_live"
    title = "live toy"
    yaml_keys = file_suffixes = ()
    file_header = b""
    own_keys = {"address": {"type": "string"}}  # noqa: RUF012
    url_schemes = ("toy",)
    source_forms = "a toy:// URL"
    lacks = ToyEngine.lacks | {"changes": "It is read where it is."}

    def dialect_of(self, options, stated):
        return "sqlite"

    def script_of(self, access, name):
        return Path(access.details[name].removeprefix("toy://")).read_text()

    def access_for(self, request):
        return request.access({each.name: each.options["address"] for each in request.databases})

    def open_source(self, db):
        snapshot = Snapshot("jars", [], {"address": db})
        return SimpleNamespace(
            dialect="sqlite", name=Path(db).stem, file_name=None, snapshot=lambda *_: snapshot, close=nothing
        )


ENGINE = LiveToyEngine()
