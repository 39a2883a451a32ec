"""No field is lost between a released file, its stored class and the class in memory."""

import json
from dataclasses import dataclass

import pytest
from msgspec import Struct, field, inspect

from pytest_birdinteract.core.formats.calls import CACHE_ENTRY, JOURNAL_ENTRY
from pytest_birdinteract.core.formats.episode import EPISODE
from pytest_birdinteract.core.formats.run import PLAN_CHANGE, RUN
from pytest_birdinteract.core.formats.versioned import Format, NewerFormat
from pytest_birdinteract.core.manifest import Manifest
from pytest_birdinteract.core.recheck_findings import Recheck
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.models.journal import JournalEntry
from pytest_birdinteract.models.results import CallResult
from pytest_birdinteract.runs.store.log import read_run
from pytest_birdinteract.runs.store.plan_changes import PlanChange
from pytest_birdinteract.runs.store.recheck_file import RECHECK
from pytest_birdinteract.sets.set_up import SET_UP, SetUp
from tests.released.stored import RELEASES, assert_holds

FILES = {
    "run.json": (RUN, Manifest),
    "plan.jsonl": (PLAN_CHANGE, PlanChange),
    "episodes.jsonl": (EPISODE, EpisodeRecord),
    "recheck.json": (RECHECK, Recheck),
    "replies/*.jsonl": (JOURNAL_ENTRY, JournalEntry),
    "cache/v1/*/*.json": (CACHE_ENTRY, CallResult),
    "setup.json": (SET_UP, SetUp),
}
# Fields that are in memory only, by their place, such as `.steps.footer`.
NOT_STORED = {".settings.grading_revision"}


def places(kind, place=""):
    if isinstance(kind, inspect.DataclassType | inspect.StructType):
        for each in kind.fields:
            yield f"{place}.{each.name}"
            yield from places(each.type, f"{place}.{each.name}")
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from places(member, place)
    elif inner := getattr(kind, "item_type", None) or getattr(kind, "value_type", None):
        yield from places(inner, place)


@pytest.mark.parametrize("name", FILES)
def test_the_stored_class_has_the_fields_of_the_class_in_memory(name):
    stored_as, kind = FILES[name]
    stored, in_memory = (set(places(inspect.type_info(each))) for each in (stored_as.stored, kind))
    assert stored == in_memory - NOT_STORED, "Add the field in core/formats/, or to NOT_STORED."


@pytest.mark.parametrize("name", FILES)
def test_released_files_are_written_back_with_every_value(name):
    stored_as, kind = FILES[name]
    paths = [path for folder in RELEASES.values() for path in folder.rglob(name)]
    assert paths
    for path in paths:
        for text in path.read_bytes().splitlines() if path.suffix == ".jsonl" else [path.read_bytes()]:
            released = json.loads(text) | {"format_version": stored_as.version}
            for step in released.get("steps", ()):
                if step.get("footer", "") is None:
                    del step["footer"]
            assert_holds(released, json.loads(stored_as.write(stored_as.read(text, kind))))


@pytest.mark.parametrize(("release", "offline_user"), [("v1", "1"), ("v2", None)])
def test_a_run_of_version_1_has_its_whole_plan_and_the_offline_users_version(release, offline_user):
    manifest = RUN.read((RELEASES[release] / "runs/mini/run.json").read_bytes(), Manifest)
    assert (manifest.growing, manifest.provenance.versions.get("offline user")) == (False, offline_user)


def test_a_run_of_version_2_is_growing():
    folder = RELEASES["v2"] / "runs/growing"
    assert RUN.read((folder / "run.json").read_bytes(), Manifest).growing
    assert [item.repeat for item in read_run(folder).manifest.planned] == [0, 0, 1, 0]


@pytest.mark.parametrize("release", RELEASES)
def test_a_step_of_version_1_gets_its_footer(release):
    steps = read_run(RELEASES[release] / "runs/finished").records["shop_1"].steps
    schema = next(step for step in steps if step.tool == "get_schema")
    assert schema.footer.startswith("\n\n[Coins left: ") and schema.plain + schema.footer == schema.result
    assert {step.footer for step in steps if step.tool == "model"} == {""}


class StoredNote(Struct):
    text: str = field(name="words")
    pinned: bool = False


@dataclass
class Note:
    text: str
    pinned: bool = True


NOTE = Format(
    StoredNote, [lambda note: note.update(words=note["word"]), lambda note: note.update(pinned=True)]
)


def test_the_class_in_memory_has_names_and_defaults_of_its_own():
    assert json.loads(NOTE.write(Note("a"))) == {"words": "a", "pinned": True, "format_version": 3}
    assert NOTE.read('{"words": "a", "format_version": 3}', Note) == Note("a", pinned=False)


@pytest.mark.parametrize("text", ['{"word": "a"}', '{"words": "a", "format_version": 2}'])
def test_a_file_goes_through_the_upgrades_from_its_version_on(text):
    assert NOTE.read(text, Note) == Note("a", pinned=True)


@pytest.mark.parametrize(
    "text",
    ["", "[]", "{}", '{"format_version": "3"}', '{"word": "a", "format_version": 0}', "[" * 100_000],
    ids=len,
)
def test_damage_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"Expecting value|format|deeply"):
        NOTE.read(text, Note)


def test_a_newer_version_is_refused():
    with pytest.raises(NewerFormat, match="format 4"):
        NOTE.read('{"words": "a", "format_version": 4}', Note)
