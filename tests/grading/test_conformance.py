"""The conformance set through the real plugin. Its `official` verdicts come from the official code."""

import json
import random
import shutil

import pytest

from tests.support.environment import PROJECT

pytestmark = pytest.mark.postgres

CONFORMANCE = PROJECT / "tests/data/conformance"
EXPECTED = [json.loads(line) for line in (CONFORMANCE / "expected.jsonl").read_text("utf-8").splitlines()]
RULES = {
    "ties": [9],
    "duplicates": [12],
    "padding": [16],
    "empty_result": [22],
    "isolation": [33, 35],
    "every_row": [36],
    "numbers": [39, 44],
    "decimal_places": [41],
    "any_value": [47, 49, 58],
    "timestamps": [52],
    "round": [69, 72, 73],
    "distinct": [75, 76, 78, 79, 80],
    "comments": [82, 83],
    "test_names": [107],
}


def number(instance_id):
    return int(instance_id.rpartition("_")[2])


def play(run_pytest, *options, folder=CONFORMANCE):
    files = (f"--birdi-gold={folder / 'gold.jsonl'}", f"--birdi-predictions={folder / 'predictions.jsonl'}")
    return run_pytest(f"--birdi-set={folder}", *files, "--tb=no", *options, subprocess="-n4" in options)


def assert_conforms(finished, grading):
    verdicts = {name: [phase["passed"] for phase in task["phases"]] for name, task in finished.tasks.items()}
    assert verdicts == {case["instance_id"]: case[grading] for case in EXPECTED}
    rules = {}
    for name, record in finished.records.items():
        if disagreement := record.phases[0].attempts[0].verdict.disagreement:
            rules.setdefault(disagreement.rule, []).append(number(name))
    assert {rule: sorted(numbers) for rule, numbers in rules.items()} == RULES


def test_official_grading(run_pytest):
    finished = play(run_pytest)
    assert_conforms(finished, "official")
    verdicts = {
        number(name): record.phases[0].attempts[0].verdict for name, record in finished.records.items()
    }
    at_fault = [case for case, verdict in verdicts.items() if verdict.task_at_fault]
    assert at_fault == [22, 27, 47, 49, 58, 75, 76, 82, 88, 95, 105, 106, 107]
    assert all(verdict.passed or verdict.explanation for verdict in verdicts.values())


def test_official_grading_shuffled_over_four_workers_without_fast_paths(run_pytest, tmp_path):
    folder = shutil.copytree(CONFORMANCE, tmp_path / "shuffled")
    tasks = (folder / "bird_interact_data.jsonl").read_text("utf-8").splitlines()
    random.Random(0).shuffle(tasks)
    (folder / "bird_interact_data.jsonl").write_text("\n".join(tasks), "utf-8")
    assert_conforms(play(run_pytest, "-n4", "--birdi-no-fast-paths", folder=folder), "official")


def test_corrected_grading(run_pytest):
    assert_conforms(play(run_pytest, "--birdi-grading=corrected"), "corrected")
