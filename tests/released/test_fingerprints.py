"""Hashes stay those of release 0.1.0 when classes gain fields, and a new field can be made to count."""

import json
from dataclasses import field, fields, make_dataclass
from pathlib import Path

import pytest

from pytest_birdinteract.core import fingerprints
from pytest_birdinteract.core.fingerprints import (
    HASHED_FIELDS,
    TEMPLATES_ALWAYS_HASHED,
    TEMPLATES_HASHED_WHEN_USED,
    data_fingerprint,
    prompts_fingerprint,
)
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, Phase, Task
from pytest_birdinteract.protocols.words.prompts import load_prompts
from tests.released.stored import SHOP
from tests.support.official_checkout import write_checkout


@pytest.mark.parametrize("kind", HASHED_FIELDS, ids=lambda kind: kind.__name__)
def test_every_field_is_hashed_or_left_out_on_purpose(kind):
    hashed = HASHED_FIELDS[kind]
    assert sorted((*hashed.always, *hashed.when_set, *hashed.never)) == sorted(
        f.name for f in fields(kind)
    ), "List a new field in core/fingerprints.py, under when_set or never."


def test_every_template_is_hashed_always_or_when_used(tmp_path):
    templates = load_prompts(write_checkout(tmp_path)).templates
    assert set(templates) <= {*TEMPLATES_ALWAYS_HASHED, *TEMPLATES_HASHED_WHEN_USED}, (
        "List a new template in core/fingerprints.py, in TEMPLATES_HASHED_WHEN_USED."
    )


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("options", "name", "released"),
    [
        (["--birdi-predictions=saved.jsonl"], "predictions", "a7a55da17cc96b4a"),
        (["--birdi-agent=oracle", "--birdi-graft=runs/finished"], "graft", "5ed762eefd9d0d8a"),
        (["--birdi-agent=oracle", "--birdi-prompts=checkout"], "prompts", "cf294f0b1900ed9c"),
    ],
)
def test_hashes_that_no_stored_run_holds_are_the_released_ones(run_pytest, options, name, released):
    Path("saved.jsonl").write_text(json.dumps({"instance_id": "shop_1", "pred_sqls": ["SELECT 1"]}))
    write_checkout(Path("checkout"))

    run = run_pytest(SHOP, *options, "-kshop_1")

    assert run.report["run"]["hashes"][name][:16] == released


@pytest.mark.parametrize("kind", [Task, Phase, Database], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("listed_under", ["when_set", "never"])
def test_a_new_field_counts_only_when_it_is_set_and_meant_to(monkeypatch, kind, listed_under):
    later = make_dataclass("Later", [("new", tuple, field(default=()))], bases=(kind,), frozen=True)
    listed = (*getattr(HASHED_FIELDS[kind], listed_under), "new")
    monkeypatch.setitem(HASHED_FIELDS, later, HASHED_FIELDS[kind]._replace(**{listed_under: listed}))

    def fingerprint_with(replacement, **new):
        def make(wanted, *values):
            return replacement(*values, **new) if wanted is kind else wanted(*values)

        task = make(Task, "shop_1", "shop", (make(Phase, "How many?"),))
        return data_fingerprint("sqlite", [task], {"shop": make(Database, "shop", "sqlite")})

    assert fingerprint_with(later) == fingerprint_with(kind)
    assert (fingerprint_with(later, new=("x",)) != fingerprint_with(kind)) == (listed_under == "when_set")


def test_a_new_template_counts_only_in_runs_that_use_it(monkeypatch):
    monkeypatch.setattr(fingerprints, "TEMPLATES_HASHED_WHEN_USED", {"new": lambda run: run.mode == "a"})
    before = load_prompts(None).templates
    after = {**before, "new": "Be brief."}

    for mode, changes in (("c", False), ("a", True)):
        settings = Settings("demo", mode=mode)
        assert (prompts_fingerprint(after, settings) != prompts_fingerprint(before, settings)) == changes


def test_a_modes_own_templates_count():
    templates, settings = load_prompts(None).templates, Settings("demo")
    of_modes = ({}, {"agent_own": "Be brief."}, {"agent_own": "Be thorough."})
    assert len({prompts_fingerprint(templates, settings, of_mode) for of_mode in of_modes}) == len(of_modes)
