"""Tasks that are built in code: one with three phases, and one that expects a new kind of answer."""

import json
from dataclasses import replace

import pytest

from pytest_birdinteract import Benchmark
from pytest_birdinteract.core.fingerprints import data_fingerprint
from pytest_birdinteract.core.task import Ambiguity, Phase, Task
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import episode_of
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.grading import answers
from pytest_birdinteract.protocols.finding import find_protocol
from pytest_birdinteract.sets.own import layout, schema
from tests.support.made_sets import write_sqlite

# Each phase needs what all those before it left.
MAKE, ADD, SUM = (
    "CREATE TABLE made AS SELECT 1 AS n",
    "INSERT INTO made SELECT n + 1 FROM made",
    "SELECT sum(n) FROM made",
)
THREE = (
    Phase("Make it.", "Management", gold=(MAKE,)),
    Phase("Add one.", "Management", gold=(ADD,)),
    Phase("Sum them.", gold=(SUM,)),
)

ANY_ROW = """
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.grading.answer_kind import AnswerKind
from pytest_birdinteract.grading.causes import failure
from pytest_birdinteract.grading.runner import SqlRunner


class AnyRow(AnswerKind):
    def grade(self, submission, phase, database, grading, time_limit):
        rows = SqlRunner(database).alone("submission", submission).rows
        return Verdict(True) if rows else failure("row_count", "There is no row.")

    def oracle(self, phase):
        return ["SELECT 'a row'"]

    def audit(self, audit, phase, database, gradings, time_limit):
        audit.passable_under.update(gradings)
        audit.add("too_easy", "Any row passes.")


KIND = AnyRow()
"""


@pytest.fixture
def set_with(tmp_path, monkeypatch):
    """Gives a YAML set whose one task, `t`, has these phases in place of its own."""

    def make(phases, **fields):
        folder = tmp_path / "set"
        folder.mkdir()
        write_sqlite(folder / "shop.sqlite")
        (folder / "tasks.yaml").write_text(
            "grading: strict\ndatabase: {file: shop.sqlite}\ntasks: [{id: t, request: Go., gold: SELECT 1}]"
        )
        read = layout._read_task

        def read_and_replace(section, task_id, database, draft):
            task = read(section, task_id, database, draft)
            for number in range(len(phases)):
                draft.places[task_id, number, "gold"] = section.place("gold")
            return replace(task, phases=phases, **fields)

        monkeypatch.setattr(layout, "_read_task", read_and_replace)
        return folder

    return make


def play(folder, run_dir, *sqls):
    with Benchmark(folder, run_dir=run_dir) as bench, bench.episode("t") as episode:
        results = [episode.submit_sql(sql) for sql in sqls]
    return episode.record, results


def audit_of(run_birdi, folder):
    run_birdi("audit", folder, "--json", folder.parent / "audit.json")
    return json.loads((folder.parent / "audit.json").read_text())


def test_each_of_three_phases_starts_from_those_before_and_pays_a_third(set_with, tmp_path):
    folder = set_with(THREE, clean_up_sql=("UPDATE made SET n = n * 10",))

    record, results = play(folder, tmp_path / "run", MAKE, ADD, "SELECT 21")

    assert [result.follow_up for result in results] == ["Add one.", "Sum them.", None]
    assert "Phase 3 passed. Reward: 0.333333\n" in results[2].message + "\n"
    assert [phase.reward for phase in record.phases] == [1 / 3] * 3
    assert (record.status, record.reward, record.warnings) == ("passed", 1, ())


def test_the_oracle_passes_three_phases_under_pytest(set_with, run_pytest):
    run = run_pytest(f"--birdi-set={set_with(THREE)}", "--birdi-agent=oracle")

    assert run.result.ret == 0
    assert (run.tasks["t"]["reward"], len(run.tasks["t"]["phases"])) == (1, 3)


def test_an_episode_plays_with_no_locks_or_pool(set_with):
    with Benchmark(set_with(THREE)) as bench, bench.episode("t") as opened:
        shared = episode_of(opened)
        episode = Episode(
            *(shared.task, shared.database, shared.state.another_at(()), shared.ruleset, shared.options),
            user=lambda question: f"It is phase {question.phase}.",
            complete=None,
            time_left=lambda: 60,
        )
        for sql in (MAKE, ADD):
            episode.call("submit_sql", {"sql": sql})

        assert episode.call("ask_user", {"question": "Where are we?"}).plain == "It is phase 3."
        assert episode.call("submit_sql", {"sql": "SELECT 3"}).succeeded
        assert episode.record("t").reward == 1


def test_regrade_and_recheck_reach_the_third_phase(set_with, run_birdi, tmp_path):
    folder, run = set_with(THREE), tmp_path / "run"
    record, _ = play(folder, run, MAKE, ADD, "SELECT 1", "SELECT sum(n + 0) FROM made")
    assert record.reward == pytest.approx(1 / 3 + 1 / 3 + 1 / 6, abs=1e-6)

    regraded = run_birdi("regrade", run, "--grading", "strict")
    rechecked = run_birdi("recheck", run)

    assert regraded.code == 0, regraded.err
    assert "83.33" in regraded.out
    assert rechecked.code == 0, rechecked.err
    findings = json.loads((run / "recheck.json").read_text())["submissions"]
    assert [(each["phase"], each["finding"]) for each in findings] == [
        (number, "upheld") for number in (1, 2, 3, 3)
    ]


def test_audit_and_validate_reach_the_third_phase(set_with, run_birdi):
    folder = set_with((*THREE[:2], replace(THREE[2], gold=(f"{SUM} HAVING count(*) < 2",))))

    audit = audit_of(run_birdi, folder)

    assert [(each["phase"], each["kind"]) for each in audit["findings"]] == [(3, "gold_returns_nothing")]
    assert (audit["not_audited"], audit["highest_reward"]) == ([], {"strict": 100})
    assert "it returns no rows" in run_birdi("validate", folder).out


def test_a_gold_that_does_not_run_keeps_every_later_phase_from_the_audit(set_with, run_birdi):
    audit = audit_of(run_birdi, set_with((replace(THREE[0], gold=("DROP TABLE absent",)), *THREE[1:])))

    assert [(each["phase"], each["kind"]) for each in audit["findings"]] == [(1, "gold_does_not_run")]
    assert [each["phase"] for each in audit["not_audited"]] == [2, 3]


@pytest.mark.parametrize("protocol", ["native", "adk", "paper"])
@pytest.mark.parametrize("mode", ["a", "c", "single"])
@pytest.mark.parametrize("count", [3, 7])
def test_many_phases_pay_equal_shares_under_every_protocol(protocol, mode, count):
    rules = find_protocol(protocol).rules(mode, "postgresql")

    assert [rules.reward(number, count, 1) for number in range(1, count + 1)] == [1 / count] * count


def test_a_mode_may_pay_by_a_function():
    rules = replace(find_ruleset("c"), rewards=lambda phase, count, attempt: phase / count / attempt)

    assert rules.reward(3, 4, 2) == 0.375


def test_the_hash_says_which_phase_an_ambiguity_belongs_to():
    plain = Phase("Go.")
    vague = replace(plain, ambiguities=(Ambiguity("go", "critical"),))
    cases = [(plain, plain), (vague, plain), (plain, vague)]

    assert len({data_fingerprint("sqlite", [Task("t", "shop", phases)], {}) for phases in cases}) == 3


def test_one_file_adds_a_kind_of_answer(run_birdi, run_pytest, tmp_path, monkeypatch):
    (tmp_path / "any_row.py").write_text(ANY_ROW)
    monkeypatch.setattr(answers, "__path__", [*answers.__path__, str(tmp_path)])
    monkeypatch.setattr(schema, "_schema", schema._schema.__wrapped__)
    folder, run = tmp_path / "set", tmp_path / "run"
    folder.mkdir()
    write_sqlite(folder / "shop.sqlite")
    (folder / "tasks.yaml").write_text("tasks: [{id: t, request: Show anything., expect: any_row}]")

    record, results = play(folder, run, "SELECT 1 WHERE 0", "SELECT 5")

    assert ([result.passed for result in results], record.reward) == ([False, True], 0.5)
    assert run_pytest(f"--birdi-set={folder}", "--birdi-agent=oracle").records["t"].reward == 1
    audit = audit_of(run_birdi, folder)
    assert [each["kind"] for each in audit["findings"]] == ["too_easy"]
    assert audit["highest_reward"] == {"strict": 100}
    for command in (["validate", folder], ["regrade", run, "--grading", "strict"], ["recheck", run]):
        assert run_birdi(*command).code == 0, command
