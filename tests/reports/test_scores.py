"""report.json, and the gates on it."""

import json
from importlib.resources import files

import jsonschema
import pytest

from pytest_birdinteract.core.records import Disagreement, Usage, Verdict
from tests.support.made_runs import episode, episodes, question, write_run

SCHEMA = json.loads((files("pytest_birdinteract.reports") / "report.schema.json").read_text(encoding="utf-8"))
FIGURES = ("phase1_first_try", "phase1", "phase2_first_try", "phase2", "reward")


@pytest.fixture
def report_of(tmp_path, run_birdi):
    def report(played, **options):
        result = run_birdi(
            "report", write_run(tmp_path / "run", played, **options), "--json", tmp_path / "r.json"
        )
        assert result.code == 0, result.err
        report = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
        jsonschema.validate(report | {"tasks": report["tasks"][:20]}, SCHEMA)
        return report

    return report


@pytest.fixture
def gate(tmp_path, run_birdi):
    return lambda played, option, **options: run_birdi(
        "report", write_run(tmp_path / "run", played, **options), option
    )


def test_the_leaderboards_c_interact_row(report_of):
    stories = ["+ +"] * 83 + ["+ -+"] * 15 + ["+ --"] * 15 + ["-+ --"] * 37 + ["--"] * 450
    summary = report_of(episodes(*stories))["summary"]
    assert [round(summary[name], 2) for name in FIGURES] == [18.83, 25.00, 13.83, 16.33, 20.92]


def test_the_leaderboards_a_interact_row(report_of):
    stories = ["--+ +"] * 102 + ["+ -"] * 73 + ["-"] * 425
    summary = report_of(episodes(*stories, mode="a"), settings={"mode": "a"})["summary"]
    assert [round(summary[name], 2) for name in ("phase1", "phase2", "reward")] == [29.17, 17.00, 25.52]


def test_errors_and_unplayed_items_stay_in_the_denominator(report_of):
    half_done = episode("shop_4", "+ -", status="error", stop_reason="database_error", error="It died.")
    report = report_of([*episodes("+ +", "error", None), half_done])
    counts = {"planned": 4, "scored": 1, "errors": 2, "not_played": 1, "complete": False}
    assert report["summary"].items() >= (counts | dict.fromkeys(FIGURES, 25.0)).items()
    assert [(task["status"], task["reward"], task["error"]) for task in report["tasks"]] == [
        ("passed", 1.0, None),
        ("error", 0.0, "HTTP 503"),
        ("error", 0.0, "It died."),
    ]
    assert report["run"]["not_comparable"] == ["an incomplete run"]


def test_a_shard_is_complete_and_a_subset(report_of):
    elsewhere = (episode("shop_9", None)[0],)
    report = report_of(episodes("+ +"), subset=("shard",), other_shards=elsewhere, set_size=2)
    assert (
        report["summary"].items() >= {"complete": True, "subset": True, "planned": 1, "set_size": 2}.items()
    )


def test_a_run_that_planned_nothing_has_no_score(report_of):
    assert report_of([])["summary"]["reward"] is None


def test_a_failure_has_its_cause_and_the_other_gradings_view_but_no_gold(report_of):
    other = Disagreement("ties", "The rows are tied.")
    wrong = Verdict(False, "row_order", "Another order.", disagreement=other, gold_detail="SELECT secret")
    report = report_of(episodes("-+ --", wrong=wrong))
    task = report["tasks"][0]
    assert (task["cause"], task["explanation"], task["reward"]) == ("row_order", "Another order.", 0.5)
    assert [(phase["passed"], phase["attempts"]) for phase in task["phases"]] == [(True, 2), (False, 2)]
    assert task["phases"][1]["disagreement"] == {"rule": "ties", "reason": "The rows are tied."}
    assert "SELECT" not in json.dumps(report)


def test_breakdowns_use_the_tasks_own_facts(report_of):
    managed = {"category": "Management", "database": "depot", "ambiguity_types": ("sort", "sort", "intent")}
    played = [episode("a", "+ +", item={"ambiguity_types": ("sort",)}), episode("b", "+ --", item=managed)]
    summary = report_of(played)["summary"]
    rewards = {
        key: {name: group["reward"] for name, group in summary[key].items()}
        for key in ("by_category", "by_database", "by_ambiguity_type")
    }
    assert rewards == {
        "by_category": {"Query": 100, "Management": 70},
        "by_database": {"shop": 100, "depot": 70},
        "by_ambiguity_type": {"sort": 85, "intent": 70},
    }


@pytest.mark.parametrize(
    ("agent", "costs", "expected"),
    [
        ("tools", [0.25, 0.5], 0.75),
        ("tools", [0.25, None], None),
        ("oracle", [], 0),
        ("command", [], None),
        ("mine:agent", [0.25], 0.25),
    ],
)
def test_an_unknown_cost_is_null(report_of, agent, costs, expected):
    paid = [episode(f"t{n}", "error", usage={"agent": Usage(1, cost_usd=c)}) for n, c in enumerate(costs)]
    assert (
        report_of([*episodes("+ +"), *paid], provenance={"agent": agent})["summary"]["cost_usd"] == expected
    )


@pytest.mark.parametrize(("patience", "headline"), [((0, 3), 100), ((7, 0), 70)])
def test_a_sweeps_headline_is_patience_3_or_else_the_first(report_of, patience, headline):
    stories = {0: "error", 3: "+ +", 7: "+ --"}
    played = [episode("a", stories[p], item={"patience": p}) for p in patience]
    report = report_of(played, settings={"patience": patience})
    summary = report["summary"]
    assert (summary["reward"], summary["planned"], summary["errors"], summary["complete"]) == (
        headline,
        2,
        1,
        False,
    )
    assert {entry["patience"]: entry["reward"] for entry in summary["by_patience"]} == {
        0: 0,
        max(patience): headline,
    }
    assert tuple(task["patience"] for task in report["tasks"]) == patience


def test_repeats_give_pass_at_k_and_an_error_is_no_flip(report_of):
    rounds = [("+ +", "+ +", "--", "+ +"), ("+ +", "+ --", "--", "error")]
    played = [each for n, stories in enumerate(rounds) for each in episodes(*stories, item={"repeat": n})]
    assert report_of(played, settings={"repeats": 2})["summary"]["repeats"] == {
        "pass_at_k": {"1": 50, "2": 75},
        "pass_all_k": {"1": 50, "2": 25},
        "flips": ["shop_2"],
    }


def test_a_guard_run_has_its_own_figures(report_of):
    played = [
        question(1, "amb", "B", action="labeled"),
        question(1, "amb", "C", action="unanswerable", style="verbose"),
        question(2, "una", "A", action="unanswerable"),
        question(3, "una", None),
    ]
    summary = report_of(played)["summary"]
    assert [summary[name] for name in ("amb", "loc", "una", "complete")] == [50, None, 50, False]
    assert not summary.keys() & set(FIGURES)
    assert [style["amb"] for style in summary["by_style"].values()] == [100, 0]
    assert summary["confusion"]["amb"] == {"labeled": 1, "unlabeled": 0, "unanswerable": 1}
    assert summary["thresholds"] == {"amb": 90, "loc": 90, "una": 80}
    assert summary["repeats"] is None


@pytest.mark.parametrize(
    ("stories", "points", "complaint"),
    [
        (["+ -+"] * 7, "90", None),
        (["+ --"] * 3, "70", None),
        (["+ -+", "+ -+", "+ +"] + ["--"] * 22, "11.2", None),
        (["+ +", "+ +", "--"], "66.66", None),
        (["+ +", "+ +", "--"], "66.67", "Reward 66.66 is under the required 66.67."),
        (["--"], "0", None),
        (["+ +", "error"], "0", "incomplete"),
        (["+ +", None], "10", "incomplete"),
        ([], "0", "no items"),
    ],
)
def test_fail_under(gate, stories, points, complaint):
    result = gate(episodes(*stories), f"--fail-under={points}")
    assert result.code == bool(complaint)
    assert complaint in result.err if complaint else not result.err


def test_fail_under_judges_every_patience(gate):
    played = [episode("a", story, item={"patience": p}) for p, story in ((3, "+ +"), (7, "+ --"))]
    result = gate(played, "--fail-under=80", settings={"patience": (3, 7)})
    assert result.code == 1
    assert "Reward 70.00 at patience 7 is under the required 80." in result.err


@pytest.mark.parametrize(
    ("amb", "una", "complaint"),
    [
        ("AAAAABBBBC", "AAAAB", None),
        ("AAAAABBBC", "A", "AMB 88.88 is under its threshold of 90."),
        ("A", "AAAB", "UNA 75.00 is under its threshold of 80."),
        ("A", [*"AAAAA", None], "incomplete"),
    ],
)
def test_the_guard_gate(gate, amb, una, complaint):
    played = [
        question(n, name, r) for name, marks in (("amb", amb), ("una", una)) for n, r in enumerate(marks)
    ]
    result = gate(played, "--guard-gate")
    assert result.code == bool(complaint)
    assert complaint in result.err if complaint else not result.err


@pytest.mark.parametrize(
    ("played", "option"), [([question(1, "amb", "A")], "--fail-under=0"), (episodes("+ +"), "--guard-gate")]
)
def test_a_gate_for_the_other_kind_of_run_never_passes(gate, played, option):
    assert gate(played, option).code == 1
