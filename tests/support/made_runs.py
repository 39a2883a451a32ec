"""Writes run folders from scratch, for reports on runs that would take long to play."""

from dataclasses import replace

from pytest_birdinteract.core.formats.episode import EPISODE
from pytest_birdinteract.core.formats.run import RUN
from pytest_birdinteract.core.manifest import DataCheck, Item, Manifest, Provenance
from pytest_birdinteract.core.records import (
    Attempt,
    Budget,
    EpisodeRecord,
    GuardResult,
    PhaseRecord,
    Step,
    Verdict,
)
from pytest_birdinteract.core.settings import ModelSpec, Settings
from pytest_birdinteract.runs.store.log import EPISODES_FILE, MANIFEST_FILE, PRIVATE_FOLDER

RIGHT = Verdict(True)
WRONG = Verdict(False, "row_count", "The result has the wrong number of rows.")
NASTY = "'></script><img src=x onerror=alert(1)> \x1b[31m\x00\ud800\u202e\r é ![x](y) | `z` **w**\n::error::x"

_REWARDS = {"c": ((0.7, 0.5), (0.3, 0.2)), "a": ((0.7, 0.7), (0.3, 0.3))}
_MODELS = {"agent": ModelSpec("gpt-4o"), "user": ModelSpec("gpt-4o")}


def episode(name, story, *, mode="c", wrong=WRONG, item=None, **fields):
    """`story` spells each phase's submissions, as in "-+ +". "error" is an ERROR and None was not played."""
    item = dict(item or {})
    item_id = "-".join([name, *(f"{key[0]}{item[key]}" for key in ("repeat", "patience") if key in item)])
    planned = Item(item_id, name, **{"database": "shop", "phase_count": 2, **item})
    if story is None:
        return planned, None
    if story == "error":
        return planned, EpisodeRecord(item_id, "error", "provider_error", **{"error": "HTTP 503", **fields})
    phases, steps = [], []
    for number, marks in enumerate(story.split(" "), start=1):
        attempts = tuple(
            Attempt((f"SELECT {number}{n}",), RIGHT if mark == "+" else wrong) for n, mark in enumerate(marks)
        )
        reward = _REWARDS[mode][number - 1][len(marks) > 1] if marks.endswith("+") else 0.0
        phases.append(PhaseRecord(f"Request {number} of {name}", "Query", attempts, reward))
        steps += [Step(number, "submit_sql", {"sql": attempt.sql[0]}, "Graded.") for attempt in attempts]
    status, stop = ("passed", "solved") if phases[-1].passed else ("failed", "out_of_submissions")
    reward = sum(phase.reward for phase in phases)
    record = EpisodeRecord(
        item_id, status, stop, reward, phases=tuple(phases), steps=tuple(steps), budget=Budget(5, 4)
    )
    return planned, replace(record, **fields)


def episodes(*stories, **options):
    return [episode(f"shop_{number}", story, **options) for number, story in enumerate(stories, start=1)]


def question(number, dimension, rating, *, style="normal", action=None, reply="The last quarter.", leaks=()):
    item_id = f"{dimension}-{number}-{style}"
    item = Item(item_id, f"shop_{number}", "shop", dimension=dimension, style=style, question_id="1")
    if rating is None:
        return item, EpisodeRecord(item_id, "error", "provider_error", error="no readable rating")
    passed = rating in ("A" if dimension == "una" else "AB")
    result = GuardResult("Which period?", reply, rating, "The judge's reasons.", action, leaks)
    return item, EpisodeRecord(item_id, "passed" if passed else "failed", "rated", guard=result)


def write_run(folder, played, *, settings=None, provenance=None, private=(), **fields):
    """By default the run is comparable with the leaderboard. `private` records go to `private/`."""
    items = tuple(item for item, _ in played)
    manifest = Manifest(
        id=folder.name,
        created="2026-01-05T09:30:00+00:00",
        kind="guard" if any(item.dimension for item in items) else "tasks",
        set_name="lite",
        set_size=len({item.instance_id for item in items}),
        dialect="postgresql",
        settings=Settings(
            **{"set": "lite", "protocol": "adk", "user": "two-stage", "models": _MODELS, **(settings or {})}
        ),
        provenance=Provenance(
            **{
                "agent": "tools",
                "user": "two-stage",
                "prompts": "official-v2",
                "data_check": DataCheck("0a1b"),
                **(provenance or {}),
            }
        ),
        planned=items,
        official_set="lite",
    )
    (folder / PRIVATE_FOLDER).mkdir(parents=True)
    (folder / MANIFEST_FILE).write_text(RUN.write(replace(manifest, **fields)), encoding="ascii")
    for place, records in ((folder, [record for _, record in played]), (folder / PRIVATE_FOLDER, private)):
        lines = "".join(f"{EPISODE.write(record)}\n" for record in records if record)
        (place / EPISODES_FILE).write_text(lines, encoding="ascii")
    return folder
