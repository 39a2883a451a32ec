"""Writes a release's stored files. tests/data/released/README.md says how to run it."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from json import dumps
from pathlib import Path

import pytest

import pytest_birdinteract
from tests.released import surface
from tests.released.stored import (
    LATER_PLAYS,
    LUCKY,
    PLACEHOLDER,
    PLAYS,
    RELEASES,
    calls_of,
    outcome_of,
    read_json,
    role_of,
    scripted_model,
)
from tests.support.environment import WITHOUT_OTHER_PLUGINS
from tests.support.model_server import Fault, ModelServer

*_, DATA = RELEASES.values()
KEPT = ("runs", "cache", "home", "expected")


def output_of(program, *words):
    command = [Path(sys.executable).with_name(program), *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def birdi(*words):
    return output_of("birdi", *words)


def run(folder, *options):
    pytest.main([*WITHOUT_OTHER_PLUGINS, "-q", "--tb=no", f"--birdi-run-dir={folder}", *options])
    return read_json(f"{folder}/report.json")


def play(name, folder, *more, stop_at=None):
    """From call number `stop_at` on, the provider refuses the key, which stops the run."""
    script = scripted_model(PLAYS[name])
    with ModelServer(lambda r: Fault(401) if stop_at and r.number >= stop_at else script(r)) as server:
        return run(folder, *PLAYS[name], *server.options(), *more), server.requests


def expect(name, value, indent=None):
    Path(f"expected/{name}.json").write_text(dumps(value, indent=indent) + "\n")


def record_runs():
    whole = {}
    for name in LATER_PLAYS:
        _, whole[name] = play(name, f"scratch/whole-{name}")
        play(name, f"scratch/cached-{name}", "--birdi-cache=cache")
        report, requests = play(name, f"scratch/replayed-{name}", "--birdi-cache=cache")
        assert report["summary"]["complete"] and not requests
        expect(f"replayed-{name}", outcome_of(report))
    for name in LATER_PLAYS:
        # It stops inside an item: after the simulator has answered, or else before the last call.
        users = [request.number for request in whole[name] if role_of(request) == "user"]
        stop_at = users[3] + 1 if users else len(whole[name])
        play(name, f"runs/unfinished-{name}", stop_at=stop_at)
        shutil.copytree(f"runs/unfinished-{name}", f"scratch/resumed-{name}")
        report, requests = play(name, f"scratch/resumed-{name}", "--birdi-resume")
        assert calls_of(requests) == calls_of(whole[name][stop_at - 1 :])
        expect(f"resumed-{name}", {"calls": calls_of(requests), "report": outcome_of(report)})
    play("tools-a", "runs/finished")
    play("guard", "runs/guard")
    for number in (1, 2):
        play("tools-c", f"runs/shard-{number}", f"--birdi-shard={number}/2")
    birdi("merge", "runs/shard-1", "runs/shard-2", "--out=scratch/merged")
    expect("merged", outcome_of(read_json("scratch/merged/report.json")))
    birdi("regrade", "runs/finished", "--json=expected/regrade.json", "--out=runs/regraded")
    birdi("recheck", "runs/finished")
    birdi("report", "runs/finished", "--junit=expected/finished.xml")
    for form in ("leaderboard", "adk"):
        birdi(
            "export", "runs/finished", f"--format={form}", f"--out=expected/export-{form}.json", "--show-gold"
        )


def record_lucky_runs():
    for name, options in LUCKY.items():
        expect(f"lucky-{name}", outcome_of(run(f"runs/lucky-{name}", *options)))
        # What a run leaves when it is killed before its first episode ends.
        Path(f"runs/unplayed-{name}").mkdir()
        shutil.copy(f"runs/lucky-{name}/run.json", f"runs/unplayed-{name}")
        birdi("recheck", f"runs/lucky-{name}")
        birdi("regrade", f"runs/lucky-{name}", f"--json=expected/regrade-{name}.json")


def record_growing_run():
    """A copy of a script's run, taken with one episode open, is what a killed script leaves."""
    with pytest_birdinteract.Benchmark("sets/shop", agent="oracle", run_dir="runs/grown") as bench:
        for task_id in ("shop_1", "best_customers", "shop_1"):
            bench.play(task_id)
        with bench.episode("dead_orders") as episode:
            shutil.copytree("runs/grown", "runs/growing")
            episode.submit_sql("DELETE FROM orders WHERE status = 'cancelled'")
    birdi("report", "runs/growing", "--json=runs/growing/report.json")
    birdi("regrade", "runs/growing", "--json=expected/regrade-growing.json")


def record_set_ups():
    source = Path("sets/official")
    for name, task_file in (("mini", "mini_interact.jsonl"), ("lite", "bird_interact_data.jsonl")):
        shutil.copytree(source / "shop", f"downloads/{name}/shop")
        shutil.copy(source / "tasks.jsonl", f"downloads/{name}/{task_file}")
    with closing(sqlite3.connect("downloads/mini/shop/shop.sqlite")) as connection:
        connection.executescript((source / "postgre_table_dumps/shop_template/customers.sql").read_text())
    gold = f"--gold={source}/gold.jsonl"
    birdi("setup", "mini", "--from=downloads/mini", gold)
    birdi("setup", "lite", "--from=downloads/lite", gold, f"--dumps={source}/postgre_table_dumps")
    birdi("setup", "guard", "--from=sets/questions")
    for name in ("mini", "lite"):
        run(f"runs/{name}", f"--birdi-set={name}", "--birdi-agent=oracle")
    (index,) = Path("home/postgres").glob("*/index.json")
    expect("database-cache", read_json(index), indent=2)
    shutil.rmtree("home/postgres")


def record_surface():
    pytest_help = output_of("pytest", "--help")
    commands = re.findall(r"^    (\w+)  ", birdi("--help"), re.MULTILINE)
    methods = [
        f"{name}.{member}"
        for name in ("Benchmark", "Interaction", "OpenEpisode", "OwnToolContext")
        for member, value in vars(getattr(pytest_birdinteract, name)).items()
        if callable(value) and not member.startswith("_")
    ]
    names = {
        "options": surface.pytest_options(pytest_help),
        "ini_keys": surface.ini_keys(pytest_help),
        "commands": {command: surface.flags_in(birdi(command, "--help")) for command in commands},
        "exports": pytest_birdinteract.__all__,
        "parameters": {
            name: surface.parameters_of(name) for name in ("Benchmark", "Reply", "tool", *methods)
        },
    }
    expect("surface", names, indent=2)


def keep(folder):
    for name in KEPT:
        shutil.rmtree(DATA / name, ignore_errors=True)
        shutil.copytree(name, DATA / name, ignore=shutil.ignore_patterns("*lock", ".gitignore"))
        for path in filter(Path.is_file, (DATA / name).rglob("*")):
            path.write_bytes(path.read_bytes().replace(bytes(folder), PLACEHOLDER))


def main():
    print("Recording with", pytest_birdinteract.__file__)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        os.chdir(folder)
        os.environ["BIRDI_HOME"] = str(folder / "home")
        shutil.copytree(DATA / "sets", "sets")
        Path("expected").mkdir()
        record_runs()
        record_lucky_runs()
        record_growing_run()
        record_set_ups()
        record_surface()
        keep(folder)


if __name__ == "__main__":
    main()
