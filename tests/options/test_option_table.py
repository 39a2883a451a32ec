"""The table of options agrees with `Settings`, the commands, and what resume does."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.entry.cli.main import COMMANDS
from pytest_birdinteract.runs.options.table import OPTIONS
from tests.released.stored import GUARD, SHOP, copy_into, scripted_model
from tests.support.adk_checkout import write_adk_checkout

REFUSED_ON_RESUME = ("value", "effect", "on resume")

# For each option that is compared, a change to the stored run, and how the refusal names it.
CHANGES = {
    "set": ("=sets/other", "data: hash"),
    "gold": ("=gold.jsonl", "data: hash"),
    "mode": ("=c", "mode: a against c"),
    "protocol": ("=adk --birdi-prompts=checkout", "protocol: native against adk"),
    "model": ("=openai/other", "model: openai/gpt-4o against openai/other"),
    "user-model": ("=openai/other", "user-model: openai/gpt-4o against openai/other"),
    "judge-model": ("=openai/other", "judge-model: openai/gpt-4o against openai/other"),
    "model-arg": ("=top_p=1", "model-arg top_p: none against 1"),
    "user-model-arg": ("=top_p=1", "user-model-arg top_p: none against 1"),
    "judge-model-arg": ("=top_p=1", "judge-model-arg top_p: none against 1"),
    "agent": ("=text", "agent: tools against text"),
    "agent-cmd": ("=true", "agent-cmd: none against true"),
    "tool": ("=tests.training.test_own_tools:labels", "tool labels: none against hash"),
    "predictions": ("=predictions.jsonl", "predictions: none against hash"),
    "user": ("=strict", "user: two-stage against strict"),
    "budget": ("=free", "budget: stress against free"),
    "patience": ("=5", "patience: 3 against 5"),
    "prompts": ("=checkout", "prompts: hash"),
    "graft": ("=runs/regraded", "graft: none against hash"),
    "grading": ("=corrected", "grading: official against corrected"),
    "clock": ("=2025-02-19", "clock: none against 2025-02-19"),
    "superuser": ("", "superuser: False against True"),
    "sql-timeout": ("=5", "sql-timeout: 60.0 against 5.0"),
    "repeats": ("=2", "repeats: 1 against 2"),
    "sample": ("=1", "sample: none against 1"),
    "seed": ("=1", "seed: 0 against 1"),
    "shard": ("=1/2", "shard: none against 1,2"),
    "guard-tasks": ("=sets/other", "data: hash"),
    "guard-responses": ("=responses.jsonl", "data: hash"),
}


@pytest.fixture
def stored(pytester):
    """The release's runs, and the files that `CHANGES` names."""
    copy_into(pytester.path)
    write_adk_checkout(pytester.path / "checkout")
    other = Path(shutil.copytree("sets/shop", "sets/other"), "shop.yaml")
    other.write_text(other.read_text().replace("count(*) FROM customers", "count(1) FROM customers"))
    Path("gold.jsonl").write_text(json.dumps({"instance_id": "shop_1", "sol_sql": ["SELECT 1"]}))
    Path("predictions.jsonl").write_text(json.dumps({"instance_id": "shop_1", "pred_sqls": ["SELECT 1"]}))
    question = {"instance_id": "best_customers", "question_id": "question_1"}
    responses = (
        json.dumps(question | {"dimension": dimension, "question_type": style, "response": "No."})
        for dimension, style in (("amb", "normal"), ("amb", "concise"), ("loc", "normal"), ("una", "normal"))
    )
    Path("responses.jsonl").write_text("\n".join(responses))


def test_every_option_has_a_field_in_settings_and_every_field_an_option():
    set_by_the_run = {"given", "grading_revision"}

    assert {option.field for option in OPTIONS} == {field.name for field in fields(Settings)} - set_by_the_run


def test_an_option_is_offered_only_by_commands_that_exist():
    assert {name for option in OPTIONS for name in option.also_in} <= {"Benchmark", *COMMANDS}


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    "option",
    [each for each in OPTIONS if each.compared in REFUSED_ON_RESUME and each.name != "prompts-version"],
    ids=lambda option: option.name,
)
def test_resume_refuses_a_change_in_each_compared_option(run_pytest, model_server, option):
    value, phrase = CHANGES[option.name]
    is_guard = option.only_for == "guard" or option.name.startswith("judge")
    command, folder = (GUARD, "runs/guard") if is_guard else ((SHOP, "--birdi-mode=a"), "runs/finished")
    models = [word for role in ("agent", "user", "judge") for word in model_server.options(role=role)]

    run = run_pytest(
        *command, *models, *f"--birdi-{option.name}{value}".split(), "--birdi-resume", run_dir=folder
    )

    assert run.result.ret == pytest.ExitCode.USAGE_ERROR, run.output
    assert f"  {phrase}" in run.output, run.output


@pytest.mark.usefixtures("stored")
def test_resume_refuses_another_version_of_the_official_prompts(run_pytest, model_server):
    model_server.script = scripted_model(())
    command = SHOP, "--birdi-agent=oracle", "--birdi-prompts=checkout", *model_server.options(), "-kshop_1"
    run_pytest(*command, run_dir="run")

    run = run_pytest(*command, "--birdi-prompts-version=v1", "--birdi-resume", run_dir="run")

    assert (run.result.ret, "  prompts: hash" in run.output) == (pytest.ExitCode.USAGE_ERROR, True)
