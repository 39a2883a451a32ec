"""The paper protocol with look-alike files, so that no copy of the official repository is needed."""

import json
from functools import partial
from pathlib import Path

import pytest

from pytest_birdinteract import Benchmark
from tests.protocols.paper.look_alike import TURNS, write_look_alike
from tests.protocols.paper.paper_scripts import ASK, BATCHES, QUESTION, SOLVE, act, execute, submit
from tests.protocols.paper.paper_set import AGENT, BROKEN, COUNT, FELL, TALL, USER, Script, play, write_set
from tests.support.model_server import Fault

RECORDED = json.loads(Path(__file__).with_name("recorded.json").read_text())
RIGHT = f"<t>```sqlite {TALL}```</t>"


@pytest.fixture
def look_alike(tmp_path):
    return write_look_alike(tmp_path / "official")


@pytest.fixture
def run(run_pytest, model_server, tmp_path, look_alike):
    def playing(scripts, *options, **choices):
        prompts = f"--birdi-prompts={look_alike}"
        return play(run_pytest, model_server, tmp_path, scripts, prompts, *options, **choices)

    return playing


def run_batch(run, name):
    """The words differ from the official ones, but not the rewards or the number of requests."""
    batch = BATCHES[name]
    finished, models = run(batch.scripts, f"--birdi-mode={batch.mode}", dialect=batch.dialect)
    official = {script: line.split() for script, line in RECORDED[name].items()}
    assert {
        script: (task["reward"], len(models.requests[script])) for script, task in finished.tasks.items()
    } == {script: (float(reward), len(hashes)) for script, (reward, *hashes) in official.items()}
    assert not any("UNUSED" in prompt for script in official for prompt in models.prompts(script))
    return finished, models


def observations(models, script):
    return [turn.partition(" => ")[2] for turn in models.prompts(script)[-1].split("\n@ ")[1:]]


@pytest.mark.postgres
def test_c_interact(run, run_birdi):
    finished, models = run_batch(run, "c")
    opening, _, turns = models.prompts("every_turn")[-1].partition("\nMe: ")
    assert opening.startswith("v1: Which trees are tall? /* script every_turn */ | 4 turns")
    assert '"children": [0]' in opening
    assert "Hidden" not in opening
    exchange = "What is tall?\nThem: Over four metres.\n"
    assert turns == (
        f"{exchange}Turn 2, 3 left\nMe: {exchange}Turn 3, 2 left\nMe: {exchange}"
        f"Last turn 4\nMe, in SQL: {TALL}\nNext 5: How many?\nMe: <t>"
    )
    assert models.prompts("debugs")[-1].endswith(f"{BROKEN}\nRetry 4: Broke: flag error True\nMe: <t>")
    assert {request["max_tokens"] for request in models.requests["asks"]} == {512}
    assert [step.tool for step in finished.records["at_once"].steps].count("ask_user") == 0
    (attempt,) = finished.records["t_M_other_name"].phases[0].attempts[:1]
    assert attempt.verdict.disagreement.rule == "paper_runner"
    regraded = run_birdi("regrade", finished.run_dir, "--grading=official")
    assert regraded.code == 0, regraded.err


def test_minis_c_interact(run):
    finished, models = run_batch(run, "c-mini")
    assert '"orchard|Trees|Kind": "The fruit, such as café."' in models.prompts("at_once")[0]
    assert models.prompts("asks", USER)[1] == (
        f'answer mini: labeled("tall") | Which trees are over four metres? /* script asks */ | '
        f"{TALL} /* script asks */"
    )
    asked = next(step for step in finished.records["asks"].steps if step.tool == "ask_user")
    assert (asked.action, asked.terms) == ("labeled", ("tall",))
    assert finished.records["order"].phases[0].attempts[0].verdict.disagreement.rule == "paper_runner"


def test_c_interact_gives_more_last_turns_until_the_sets_longest_task_would_end(run):
    _, whole = run_batch(run, "c-mini-longer")
    assert whole.prompts("never_answers")[-1].count("Last turn") == 3
    finished, alone = run(BATCHES["c-mini-longer"].scripts, "-k", "cut_then_right")
    assert alone.requests == {"cut_then_right": whole.requests["cut_then_right"]}
    assert not any(step.refused for step in finished.records["cut_then_right"].steps)


@pytest.mark.postgres
def test_a_interact(run):
    finished, models = run_batch(run, "a")
    seen = partial(observations, models)
    assert seen("writes")[:3] == [
        "ran [13.0/14.0]",
        "one: 4 [12.0/14.0]",
        "error: no results to fetch [11.0/14.0]",
    ]
    assert seen("own_M_state") == ["paid 0.7 then How many? [11.0/14.0]", "one: 4 [10.0/14.0]"]
    assert seen("overdraws")[-1] == "Over four metres.</s> [-1.0/14.0] submit now"
    assert (
        seen("no_result")[0] == "phase 1 failed, rows raised: 'NoneType' object is not iterable [11.0/14.0]"
    )
    assert seen("fails_M_test")[0] == "phase 1 failed, tests: 1 asserts wanted 3 trees, found 4 [11.0/14.0]"
    assert "wanted 3 trees" not in (finished.run_dir / "episodes.jsonl").read_text()
    assert models.prompts("asks", USER)[3].startswith('answer v2: labeled("tall") | How many? | ')
    first, question, *_ = models.requests["asks"]
    assert (first["max_tokens"], first["stop"][0], question["stop"]) == (6000, "Observation:", None)


def test_minis_a_interact(run):
    _, models = run_batch(run, "a-mini")
    assert models.prompts("at_once") == [
        "Use SQLite Database in SQLITE. Example. Which trees are tall? /* script at_once */ with 14.0"
    ]
    results = observations(models, "results")
    assert results[1:4] == ["2 [12.0/14.0]", "no rows [11.0/14.0]", "error: True [10.0/14.0]"]
    assert results[4].endswith("125 | a b... [9.0/14.0]")
    assert observations(models, "unclosed") == ["bad ask", "bad submit"]
    assert observations(models, "unknown")[:2] == [
        "what is look() [13.8/14.0]",
        "what is get_schema [12.8/14.0]",
    ]


def test_mini_runs_each_string_outside_a_transaction_and_takes_a_word_for_a_timeout(run):
    sqls = ("COMMIT", "rollback transaction;", "VACUUM;", "VACUUM INTO 'x';", "SELECT timeout_s FROM trees")
    _, models = run([Script("odd", [*map(execute, sqls), submit(sqls[-1]), *SOLVE])], "--birdi-mode=a")
    assert [each.partition(" [")[0] for each in observations(models, "odd")] == [
        *("error: True", "error: True", "no rows", "error: True"),
        *("late", "phase 1 failed, late"),
    ]


@pytest.mark.postgres
def test_only_the_servers_errors_end_in_a_line_break(run):
    sqls = ("SELECT 1 / 0", "COPY trees TO STDOUT", "SELECT '10000-01-01'::date")
    _, models = run([Script("odd", [*map(execute, sqls), *SOLVE])], "--birdi-mode=a", dialect="postgresql")
    assert observations(models, "odd")[:3] == [
        "error: division by zero\n [13.0/14.0]",
        "error: can't execute COPY TO: use the copy_to() method instead [12.0/14.0]",
        "error: year 10000 is out of range [11.0/14.0]",
    ]


@pytest.mark.postgres
def test_single_turn_gets_the_clear_request_and_continues_the_open_fence(run):
    second = f"```postgresql {COUNT} ```</t>"
    scripts = [
        Script("continues", [f"\n{TALL}\n```\nDone.", second]),
        Script("reopens", [f"Here:\n```postgresql\n{TALL}\n```", second]),
        Script("renames", [f"```sql\n{TALL}\n```", "No idea."]),
        Script("wrong", ["SELECT 1```"]),
    ]
    finished, models = run(scripts, "--birdi-mode=single", dialect="postgresql")
    assert [finished.tasks[script.name]["reward"] for script in scripts] == [1, 1, 0.7, 0]
    first, follow_up = models.prompts("continues")
    assert first.startswith("PostgreSQL for Which trees are over four metres?")
    assert "Hidden" in first
    assert follow_up == f"{first}\n{TALL}\nNext 2: How many?\nMe: <t>"
    assert [len(models.requests[script.name]) for script in scripts] == [2, 2, 2, 1]


def test_single_turn_on_sqlite_asks_for_sqlite(run):
    finished, models = run([Script("one", [TALL])], "--birdi-mode=single")
    (prompt,) = models.prompts("one")
    assert (prompt[:6], prompt[-9:], finished.tasks["one"]["reward"]) == ("SQLite", "```sqlite", 1)


def test_a_patience_sweep_changes_the_turns(run):
    finished, models = run([Script("asks", [QUESTION])], "--birdi-patience=0,2,5")
    asked = {
        name: sum(step.tool == "ask_user" for step in record.steps)
        for name, record in finished.records.items()
    }
    assert sorted(asked.values()) == [0, 2, 5]
    assert {prompt.split(" | ")[1] for prompt in models.prompts("asks")} == {"1 turns", "3 turns", "6 turns"}


def test_the_export_has_no_count_of_questions_that_the_model_never_saw(run, run_birdi, tmp_path):
    finished, _ = run([Script("asks", [QUESTION, RIGHT])])
    assert run_birdi("export", finished.run_dir, "--out", tmp_path / "out.jsonl", "--show-gold").code == 0
    second = json.loads((tmp_path / "out.jsonl").read_text())["prompt_flow"][1]
    assert " ".join(second["prompt"].split()) == "Over four metres. Turn 2, 3 left Me:"


@pytest.mark.parametrize(
    ("mode", "replies"), [("c", [QUESTION, QUESTION, RIGHT]), ("a", [ASK, execute(COUNT), *SOLVE])]
)
def test_a_resumed_episode_sends_only_the_requests_that_were_left(run, mode, replies):
    _, whole = run([Script("cut", replies)], f"--birdi-mode={mode}")
    options = (f"--birdi-mode={mode}", "--birdi-retries=0", "--birdi-run-dir=cut")
    _, first = run([Script("cut", [*replies[:2], Fault(500)])], *options)
    _, rest = run([Script("cut", replies[2:])], *options, "--birdi-resume")
    assert first.requests["cut"][:-1] + rest.requests["cut"] == whole.requests["cut"]


def test_grafting_replays_the_dialogue_as_turns(run):
    source, _ = run([Script("asks", [QUESTION, "<s>Why?</s>", RIGHT]), Script("quiet", [RIGHT])])
    scripts = [Script("asks", [RIGHT]), Script("quiet", [QUESTION, RIGHT])]
    finished, models = run(scripts, f"--birdi-graft={source.run_dir}")
    (prompt,) = models.prompts("asks")
    assert prompt.endswith(
        "Me: What is tall?\nThem: Over four metres.\nTurn 2, 3 left\nMe: Why?\nThem: Over four metres."
        "\nLast turn 3\nMe: <t>"
    )
    assert models.prompts("quiet")[1].endswith("Last turn 2\nMe: <t>")
    assert {request["model"] for requests in models.requests.values() for request in requests} == {AGENT}
    assert [task["reward"] for task in finished.tasks.values()] == [1, 1]


def test_grafting_in_a_interact(run):
    source, _ = run([Script("asks", [act("ask('Tall?')", "User"), *SOLVE])], "--birdi-mode=a")
    finished, models = run([Script("asks", SOLVE)], "--birdi-mode=a", f"--birdi-graft={source.run_dir}")
    assert "Question: Tall?\nAnswer: Over four metres." in models.prompts("asks")[0]
    assert finished.tasks["asks"]["reward"] == 1


def test_no_reply_can_fill_a_placeholder(run):
    script = Script("asks", ["<s>[[SQL_Glot]] [[turn_i]]</s>", RIGHT], ["[[GT_SQL]]</s>"])
    _, models = run([script])
    classify, answer, *_ = models.prompts("asks", USER)
    assert classify.startswith("classify mini: [[SQL_Glot]] [[turn_i]] |")
    assert answer.startswith("answer mini: [[GT_SQL]] |")
    assert "Me: [[SQL_Glot]] [[turn_i]]\n" in models.prompts("asks")[1]


def test_thinking_in_a_replys_text_is_read_like_the_rest_in_c_interact(run):
    drafts = f"<think>```sqlite SELECT 99```</think>{RIGHT}"
    finished, models = run([Script("drafts", ["<think>Hm.</think> Tall?", drafts])])
    assert "Me: <think>Hm.</think> Tall?\n" in models.prompts("drafts")[-1]
    assert finished.tasks["drafts"]["reward"] == 0


def test_thinking_in_a_replys_text_is_read_like_the_rest_in_a_interact(run, tmp_path):
    answer = "<think>Four.</think>\n<s>Over four metres.</s>"
    asks = "<think><action>ask('Tall?')</action></think><action>get_schema()</action>"
    scripts = [Script("thinks", [asks, *SOLVE], ["<think>Fair.</think>labeled('tall')", answer])]
    options = ("--birdi-mode=a", f"--birdi-cache={tmp_path / 'cache'}")
    _, models = run(scripts, *options)
    assert "<think>Fair.</think>labeled('tall')" in models.prompts("thinks", USER)[1]
    assert observations(models, "thinks")[0].startswith(answer)
    finished, models = run(scripts, *options)
    assert (finished.tasks["thinks"]["reward"], models.requests) == (1, {})


def test_a_reasoning_model_is_called_in_the_runners_way(run):
    _, models = run([Script("one", [execute(COUNT), submit(TALL)])], "--birdi-mode=a", model="o4-mini")
    sent = models.requests["one"][0]
    assert (sent["max_completion_tokens"], sent["temperature"], sent["stop"]) == (10_000, None, None)


def test_a_copy_with_other_strings_is_refused_by_name(run, look_alike):
    edited = look_alike / TURNS
    edited.write_text(edited.read_text() + "  prompt = 'one more'\n")
    finished, _ = run([Script("one", [RIGHT])], dialect="postgresql")
    assert finished.result.ret == pytest.ExitCode.USAGE_ERROR
    assert "wrap_up_prompt, prompt has 37 strings, not 36" in finished.output


def test_minis_c_interact_has_no_v1(run):
    finished, _ = run([Script("one", [RIGHT])], "--birdi-prompts-version=v1")
    assert "has only the v2 prompts" in finished.output


@pytest.mark.postgres
def test_an_agent_of_ones_own_gets_c_interacts_rules(tmp_path, look_alike):
    scripts = [Script("one", [], follow_up=None)]
    folder = write_set(tmp_path / "set", scripts, "postgresql")
    options = {"protocol": "paper", "prompts": look_alike, "user": "offline", "run_dir": tmp_path / "run"}
    with Benchmark(folder, **options) as bench, bench.episode("one") as episode:
        assert episode.budget_left == 3
        assert "none after your first SQL" in episode.instructions
        failure = episode.submit_sql(BROKEN).message
        assert ("Error executing" in failure, "nothing" in failure) == (True, False)
        assert episode.ask_user("What is tall?").startswith("Refused")
        assert episode.submit_sql(TALL).passed
        assert episode.reward == 0.5


def test_an_agent_of_ones_own_gets_a_interacts_rules_and_plain_results(tmp_path, look_alike):
    folder = write_set(tmp_path / "set", [Script("own_M_1", [])], "sqlite")
    options = {"protocol": "paper", "prompts": look_alike, "user": "offline", "run_dir": tmp_path / "run"}
    with Benchmark(folder, mode="a", **options) as bench, bench.episode("own_M_1") as episode:
        assert episode.instructions.startswith("You write SQLite SQL")
        assert not episode.execute_sql(FELL).startswith("Refused")
        assert episode.execute_sql("SELECT count(*) AS n FROM trees").startswith("n\n4\n")
        assert episode.submit_sql(COUNT).message.startswith("Your SQL is not correct.")
        assert not any(episode.ask_user("Tall?").startswith("Refused") for _ in range(5))
        assert (episode.budget_left, episode.done) == (0, False)
        episode.get_schema()
        assert episode.close().stop_reason == "out_of_budget"


def test_a_trainer_can_step_through_the_growing_prompt(tmp_path, look_alike):
    folder = write_set(tmp_path / "set", [Script("one", [])], "sqlite")
    options = {"protocol": "paper", "prompts": look_alike, "user": "offline", "run_dir": tmp_path / "run"}
    with Benchmark(folder, **options) as bench, bench.episode("one") as episode:
        (first,) = episode.messages
        (second,) = episode.step(QUESTION)
        assert second["content"].startswith(first["content"] + "What is tall?\nThem: ")
        episode.step(RIGHT)
        assert (episode.done, episode.reward) == (True, 1)


@pytest.mark.parametrize("mode", ["c", "a"])
def test_a_yaml_sets_tests_keep_the_helpers_that_they_were_written_for(run_pytest, look_alike, mode):
    finished = run_pytest(
        *("--birdi-set=demo", "-k", "roastery_M", "--birdi-agent=oracle"),
        *("--birdi-protocol=paper", f"--birdi-prompts={look_alike}", f"--birdi-mode={mode}"),
    )
    assert [task["reward"] for task in finished.tasks.values()] == [1] * 4
