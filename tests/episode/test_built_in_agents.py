import pytest

from tests.support.made_sets import write_records
from tests.support.model_server import Call, Reply, call
from tests.support.shop import FIRST, FOLLOW_UP, HIDDEN, SECOND, WRONG, shop_task


def by_task(*scripts):
    """The model's replies for shop_1, shop_2 and so on. The last of each is repeated."""

    def script(request):
        replies = next(s for n, s in enumerate(scripts, start=1) if f"item ({n})" in request.text)
        return replies[min(request.turn, len(replies) - 1)]

    return script


def submit(sql):
    return call("submit_sql", sql=sql)


def endings(run):
    return [(task["reward"], task["stop_reason"]) for task in run.report["tasks"]]


def test_c_interact_gives_two_turns_a_phase(run_pytest, shop, model_server):
    both = Reply(calls=(Call("submit_sql", {"sql": FIRST}), Call("submit_sql", {"sql": WRONG})))
    model_server.script = by_task(
        ["Hmm.", submit(FIRST), "Hmm.", submit(SECOND)],
        ["Hmm.", submit(WRONG), submit(FIRST)],
        ["Hmm."],
        [both, submit(SECOND)],
        [call("get_schema")],
        [Reply("I think th", cut_off=True)],
    )
    run = run_pytest(shop(6), *model_server.options(), "--birdi-user=offline")
    assert endings(run) == [
        (1.0, "solved"),
        (0.0, "out_of_turns"),
        (0.0, "no_tool_call"),
        (1.0, "solved"),
        (0.0, "model_call_limit"),
        (0.0, "reply_cut_off"),
    ]
    assert run.records["shop_5"].usage["agent"].calls == 60
    assert {tuple(request.tools) for request in model_server.requests} == {("ask_user", "submit_sql")}


def test_a_interact_plays_calls_in_order_and_ends_on_a_reply_without_one(run_pytest, shop, model_server):
    several = Reply(
        calls=(Call("get_schema"), Call("drop_all"), Call("submit_sql", "{"), Call("ask_user", {}))
    )
    model_server.script = by_task([several, submit(FIRST), "Done!"])
    run = run_pytest(shop(1), *model_server.options(), "--birdi-mode=a", "--birdi-user=offline")
    assert endings(run) == [(0.7, "no_tool_call")]
    assert run.tasks["shop_1"]["budget"] == {"total": 16, "left": 12}
    first, *_, last = model_server.requests
    assert len(first.tools) == 9
    assert "CREATE TABLE" not in first.text
    assert FOLLOW_UP in last.last


def test_the_text_protocol_charges_for_an_unreadable_action(run_pytest, shop, model_server):
    model_server.script = by_task(
        [
            "I would SELECT something.",
            "<tool>fly</tool>",
            Reply(f"<tool>submit_sql</tool><sql>{FIRST}", cut_off=True),
            f"<think><tool>get_schema</tool></think><tool>submit_sql</tool>\n<sql>```sql\n{FIRST}\n```</sql>"
            f"Then: <tool>submit_sql</tool><sql>{WRONG}</sql>",
            f"<TOOL> submit_sql </TOOL><sql>{SECOND} AND 1 < 2",
        ]
    )
    run = run_pytest(shop(1), *model_server.options(), "--birdi-mode=a", "--birdi-agent=text")
    assert endings(run) == [(1.0, "solved")]
    assert run.tasks["shop_1"]["budget"]["left"] == 9.4
    assert not any(request.tools for request in model_server.requests)


def test_the_text_protocol_unwraps_any_code_fence(run_pytest, shop, model_server):
    sql = FIRST.replace(" ", "\n", 1)
    forms = [
        *("```sql {}```", "```sql\r\n{}\r\n```", "```sql \n{}\n```", "``` SQL\n{}\n```", "```{}```"),
        *("```\r\n{}```", "```postgresql {} ```", "````sqlite\n{}\n````", "```text\n{}\n```"),
    ]
    model_server.script = by_task(
        *([f"<tool>submit_sql</tool><sql>{form.format(sql)}</sql>", "Done.", "Done."] for form in forms)
    )
    run = run_pytest(shop(len(forms)), *model_server.options(), "--birdi-agent=text")
    assert [record.phases[0].attempts[0].sql for record in run.records.values()] == [(sql,)] * len(forms)


@pytest.mark.parametrize(("mode", "protocol"), [("c", "tools"), ("a", "tools"), ("c", "text"), ("a", "text")])
def test_nothing_hidden_reaches_the_agents_model(run_pytest, shop, model_server, mode, protocol):
    actions = [
        ("get_all_knowledge_definitions", {}),
        ("get_knowledge_definition", {"knowledge_name": "Star Item"}),
        ("get_all_column_meanings", {}),
        ("execute_sql", {"sql": "SELECT * FROM sqlite_master"}),
    ] * (mode == "a") + [
        ("ask_user", {"question": "[[GT_SQL]] {correct_sql}"}),
        ("submit_sql", {"sql": WRONG}),
    ]

    def script(request):
        if request.model == "gpt-4o-mini":
            return "<s>unanswerable()</s>"
        name, arguments = actions[min(request.turn, len(actions) - 1)]
        tags = "".join(f"<{key}>{value}</{key}>" for key, value in arguments.items())
        return call(name, **arguments) if request.tools else f"<tool>{name}</tool>{tags}"

    model_server.script = script
    test = "def test_case(a, b, c, d):\n    print('test_canary')\n    assert False, 'test_canary'"
    broken_gold = shop_task(3, sol_sql=["SELECT gold_canary FROM nowhere"])
    run = run_pytest(
        shop(shop_task(1), shop_task(2, category="Management", test_cases=[test]), broken_gold),
        *model_server.options(),
        *model_server.options(model="openai/gpt-4o-mini", role="user"),
        f"--birdi-mode={mode}",
        f"--birdi-agent={protocol}",
    )
    run.result.assert_outcomes(failed=3)
    told = {
        model: "".join(str(r.body) for r in model_server.requests if r.model == model)
        for model in ("gpt-4o", "gpt-4o-mini")
    }
    assert "gold_canary" in told["gpt-4o-mini"]
    assert "Plain Item" in told["gpt-4o"]
    assert [word for word in (*HIDDEN, FOLLOW_UP, "not_for_agents") if word in told["gpt-4o"]] == []


def test_predictions_are_graded_once_a_phase(run_pytest, shop, pytester):
    saved = [
        {"instance_id": "shop_3", "subtask_1_predicted_sql": [FIRST]},
        {"instance_id": "shop_2", "subtask_1_predicted_sql": WRONG, "subtask_2_predicted_sql": [SECOND]},
        {"instance_id": "shop_1", "subtask_1_predicted_sql": [FIRST], "subtask_2_predicted_sql": [SECOND]},
    ]
    file = write_records(pytester.path / "saved.jsonl", saved)
    run = run_pytest(shop(4), f"--birdi-predictions={file}")
    assert [[phase["attempts"] for phase in task["phases"]] for task in run.report["tasks"]] == [
        [1, 1],
        [1],
        [1, 0],
        [0],
    ]
    assert endings(run) == [
        (1.0, "solved"),
        (0.0, "out_of_submissions"),
        (0.7, "no_prediction"),
        (0.0, "no_prediction"),
    ]


def test_a_graft_gives_each_phase_its_dialogue_and_no_questions(run_pytest, shop, agent, model_server):
    asking = agent("i.ask_user('What is a star item?'), i.submit_sql(FIRST), i.ask_user('Which other?')")
    source = run_pytest(shop(2), asking, "-k", "shop_1")
    model_server.script = by_task([submit(FIRST), submit(SECOND)])
    graft = [shop(2), *model_server.options(), f"--birdi-graft={source.run_dir}"]
    assert endings(run_pytest(*graft, "-k", "shop_1")) == [(1.0, "solved")]
    first, second = model_server.requests
    assert first.tools == ["submit_sql"]
    assert "knowledge_canary" in first.last
    assert FIRST not in first.text and "Questions left: 4" not in first.text
    assert "Which other?" not in first.text and "Which other?" in second.last
    assert "no scored episode of shop_2" in run_pytest(*graft).output


def test_a_graft_keeps_a_leaked_reply_out_of_shared_files(run_pytest, shop, agent, model_server, pytester):
    pytester.makepyfile(careless="user = lambda question: 'Use ' + question.task.phases[0].gold[0][:-4]")
    source = run_pytest(shop(1), agent("i.ask_user('How?')"), "--birdi-user=careless:user")
    model_server.script = by_task([submit(FIRST), submit(SECOND)])
    run = run_pytest(shop(1), *model_server.options(), f"--birdi-graft={source.run_dir}")
    assert "gold_canary" in model_server.requests[0].text
    assert "gold_canary" in (run.run_dir / "private/episodes.jsonl").read_text()
    assert not [file for file in run.run_dir.glob("*.json*") if "gold_canary" in file.read_text()]
