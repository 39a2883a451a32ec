"""Whatever the fault, the engine and the way in, the verdict is a calm run's or an ERROR."""

import re
import shutil
import subprocess
import warnings
from contextlib import ExitStack, closing
from functools import cache

import pytest

from pytest_birdinteract import Benchmark
from tests.faults.table import DUMP, FAULTS, IDLE_EPISODES, IDLE_STATE, TEMPORARY_MEGABYTES, USER, Fault
from tests.faults.ways_in import WAYS_IN
from tests.support.made_sets import write_set
from tests.support.model_server import ModelServer, call
from tests.support.postgres import StockServer

# Ten failed episodes in a row would stop the run, so a calm one follows each fault of a provider.
ROWS = {}
for name, fault in FAULTS.items():
    ROWS[name] = fault
    if fault.ends == "provider_error":
        ROWS[f"after-{name}"] = Fault("calm")
IDLE = [f"idle_{number}" for number in range(IDLE_EPISODES)]


def answers_to(fault):
    return fault.answers or fault.task["sol_sql"]


def with_small_folder(folder):
    """The start of a command whose SQLite has a small temporary folder, or nothing where that cannot be."""
    folder.mkdir()
    mount = f'mount -t tmpfs -o size={TEMPORARY_MEGABYTES}m small "$0" && SQLITE_TMPDIR="$0" exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder)]
    works = (
        shutil.which("unshare") and subprocess.run([*launcher, "true"], capture_output=True).returncode == 0
    )
    if not works:
        warnings.warn("No folder can be mounted here, so the full-folder faults are not tried.", stacklevel=1)
    return launcher if works else []


class Model:
    """The script of a model that knows the answers, and starts each task's fault with its first reply."""

    def __init__(self, server):
        self.striking = ExitStack()
        self._server = server

    def __call__(self, request):
        fault = ROWS[re.search(r"Task <(.+?)>", request.text)[1]]
        if request.turn == 0:
            self.striking.close()
            self.striking.enter_context(fault.during(self._server))
        calls = [call("ask_user", question=fault.question)] if fault.question else []
        calls += [call("submit_sql", sql=sql) for sql in answers_to(fault)]
        return fault.reply or (calls[request.turn] if request.turn < len(calls) else "I give up.")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with ExitStack() as resources:
        yield Runs(tmp_path_factory, resources)


class Runs:
    """One run for each engine and way in, which meets all its faults, and one calm run for each engine."""

    def __init__(self, folders, resources):
        self._folders = folders
        self._resources = resources
        self.server, self.calm = cache(self._server), cache(self._calm)

    def _server(self):
        server = self._resources.enter_context(closing(StockServer()))
        server.start()
        server.query("CREATE DATABASE shop_template")
        server.query(DUMP, "shop_template")
        return server

    def _prepare(self, engine):
        folder = self._folders.mktemp(engine)
        names = [name for name, fault in ROWS.items() if engine in fault.engines]
        tasks = {name: ROWS[name].task for name in names}
        tasks |= {name: Fault("calm").task | {"preprocess_sql": [IDLE_STATE]} for name in IDLE}
        records = [
            {"instance_id": name, "selected_database": "shop", "amb_user_query": f"Task <{name}>.", **task}
            for name, task in tasks.items()
        ]
        write_set(folder / "shop", records, dialect=engine, script=DUMP if engine == "sqlite" else None)
        return folder, names, {"mode": "a"} | ({"db": self.server().url} if engine == "postgresql" else {})

    def _calm(self, engine):
        folder, names, options = self._prepare(engine)
        with Benchmark(folder / "shop", **options) as bench:
            return {
                name: bench.play(name, lambda i: [*map(i.submit_sql, answers_to(ROWS[i.instance_id]))])
                for name in names
                if ROWS[name].ends == "calm"
            }

    def faulty(self, engine, way):
        folder, names, options = self._prepare(engine)
        (folder / "own_user.py").write_text(USER)
        launcher = with_small_folder(folder / "small") if engine == "sqlite" else []
        names = [name for name in names if launcher or not ROWS[name].needs_small_folder]
        model = Model(self.server() if engine == "postgresql" else None)
        with ModelServer(model) as provider, model.striking:
            options |= {"model": "openai/gpt-4o", "model_arg": provider.args(), "retries": 0}
            options |= {"user": "own_user.py:user", "run_dir": "run"}
            launcher = [*launcher, "env", "PYTHONWARNINGS=error"]
            return names, WAYS_IN[way](folder, launcher, options, names, IDLE if engine == "sqlite" else [])


def ending_of(record, calm):
    if record.status == "error":
        return record.stop_reason
    if "luck" in " ".join(record.warnings):
        return "luck"
    same = calm and (record.status, record.reward) == (calm.status, calm.reward) == ("passed", 1)
    return "calm" if same else f"{record.status} with {record.reward}: {record.stop_reason}"


@pytest.mark.filterwarnings("ignore:The (gold|schema text|databases):UserWarning")
@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("engine", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)])
def test_the_verdict_is_a_calm_runs_or_an_error(runs, engine, way):
    calm = runs.calm(engine)
    names, records = runs.faulty(engine, way)
    endings = {name: ending_of(records[name], calm.get(name)) for name in names}
    errors = {name: records[name].error or "" for name in names}
    assert endings == {name: ROWS[name].ends for name in names}, errors
    assert {name: error for name, error in errors.items() if ROWS[name].named not in error} == {}
