"""`messages` and `step`, and the export of conversations."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pytest_birdinteract import Benchmark, BirdiError
from tests.services.test_python_agents import reachable_text
from tests.support.environment import CHECKOUT, needs_checkout
from tests.support.model_server import Call, Reply, call
from tests.support.shop import FIRST, HIDDEN, SECOND, WRONG

ACTIONS = [
    ("ask_user", "question", "Which?"),
    *(("submit_sql", "sql", sql) for sql in (WRONG, FIRST, SECOND)),
]


def as_calls(name, argument, value):
    function = {"name": name, "arguments": json.dumps({argument: value})}
    return {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": function}]}


def as_tags(name, argument, value):
    return f"<tool>{name}</tool><{argument}>{value}</{argument}>"


def as_react(name, argument, value):
    action = f'{name.partition("_")[0]}("{value}")'
    return f"<thought>So.</thought><interaction_object>User</interaction_object><action>{action}</action>"


def as_turns(name, argument, value):
    return f"<s>{value}</s>" if name == "ask_user" else f"<t>```sqlite\n{value}\n```</t>"


def without_ids(messages):
    return [
        (each["role"], each.get("content"), [made["function"] for made in each.get("tool_calls", ())])
        for each in messages
    ]


@pytest.mark.parametrize("mode", ["a", "c"])
@pytest.mark.parametrize(
    "options",
    [
        {"agent": "tools"},
        {"agent": "text"},
        pytest.param({"protocol": "adk", "prompts": CHECKOUT}, marks=needs_checkout),
        pytest.param({"protocol": "paper", "prompts": CHECKOUT}, marks=needs_checkout),
    ],
    ids=["tools", "text", "adk", "paper"],
)
def test_steps_are_the_built_in_agents_conversation(folder, model_server, run_birdi, mode, options):
    in_text = as_tags if options.get("agent") == "text" else None
    if options.get("protocol") == "paper":
        in_text = as_react if mode == "a" else as_turns
    model_server.script = lambda request: (
        in_text(*action)
        if (action := ACTIONS[min(request.number, 4) - 1]) and in_text
        else call(action[0], **{action[1]: action[2]})
    )
    models = {"model": "openai/gpt-4o", "model_arg": model_server.args(), "user": "offline"}
    with Benchmark(folder, mode=mode, run_dir="run", **models, **options) as bench:
        played = bench.play("shop_1")
        with bench.episode("shop_1") as episode:
            for request, action in zip(model_server.requests, ACTIONS, strict=False):
                assert without_ids(episode.messages) == without_ids(request.body["messages"])
                assert episode.step_tools == request.body.get("tools", [])
                added = episode.step((in_text or as_calls)(*action))
                assert episode.done or (added and episode.messages[-len(added) :] == added)
            assert episode.done
            assert not [word for word in HIDDEN if word in reachable_text(episode)]

    assert len(model_server.requests) > 1 and episode.messages
    assert (episode.reward, episode.record.stop_reason) == (played.reward, played.stop_reason)
    assert [(s.tool, s.result) for s in episode.record.steps] == [(s.tool, s.result) for s in played.steps]
    assert run_birdi("export", "run", "--format=chat", "--out=chats.jsonl").code == 0
    one, other = map(json.loads, (folder.parent / "chats.jsonl").read_text().splitlines())
    assert without_ids(one["messages"]) == without_ids(other["messages"]) and one["tools"] == other["tools"]
    assert one["messages"][0] == model_server.requests[-1].body["messages"][0]


def test_a_finished_episode_raises_only_ordinary_exceptions(folder):
    kept = []
    with Benchmark(folder) as bench:
        with bench.episode("shop_1") as episode:
            episode.submit_sql(WRONG), episode.submit_sql(WRONG)
            for _ in range(100):
                assert episode.ask_user("Which?").startswith("Refused") and episode.step("Hello.") == []
            with pytest.raises(BirdiError, match="is over"):
                episode.complete([])
        assert episode.step("Hello.") == []
        bench.play("shop_1", kept.append)
        with pytest.raises(BirdiError, match="is over"):
            kept[0].ask_user("Which?") and kept[0].complete([])


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"protocol": "adk", "prompts": CHECKOUT}, marks=needs_checkout)],
    ids=["tools", "adk"],
)
def test_thinking_and_unsendable_text_fare_as_in_a_run(folder, model_server, options):
    looks = [Call("execute_sql", {"sql": "SELECT 'a' || char(0)"}, "one")]
    replies = [Reply("<think>Hm.</think>So.", looks), Reply("<think>No.</think>Words."), Reply("More.")]
    model_server.script = lambda request: replies[min(request.number, 3) - 1]
    models = {"model": "openai/gpt-4o", "model_arg": model_server.args(), "user": "offline"}
    with Benchmark(folder, mode="a", **models, **options) as bench:
        bench.play("shop_1")
        with bench.episode("shop_1") as episode:
            calls = [{"id": "one", "name": "execute_sql", "arguments": looks[0].arguments}]
            episode.step({"content": replies[0].content, "tool_calls": calls})
            assert episode.messages == model_server.requests[1].messages


def test_a_reply_counts_in_each_shape_that_trainers_have(folder):
    from openai.types.chat import ChatCompletionMessage

    plain = as_calls("submit_sql", "sql", FIRST)
    of_client = ChatCompletionMessage(**plain | {"tool_calls": [plain["tool_calls"][0] | {"id": "a"}]})
    name, arguments = "submit_sql", {"sql": FIRST}
    shapes = [
        of_client,
        [plain],
        {"role": "assistant", "content": None, "tool_calls": of_client.tool_calls},
        {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]},
        {"role": "assistant", "tool_calls": [{"name": name, "arguments": json.dumps(arguments)}]},
        SimpleNamespace(content="", tool_calls=[SimpleNamespace(function=name, arguments=arguments)]),
        {"type": "ai", "content": "", "id": "run-1", "tool_calls": [{"name": name, "args": arguments}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": name, "input": arguments}]},
    ]
    with Benchmark(folder, mode="a") as bench:
        for shape in shapes:
            with bench.episode("shop_1") as episode:
                episode.step(shape)
                assert (episode.reward, set(episode.messages[2])) == (0.7, set(plain)), shape
                with pytest.raises(BirdiError, match="cannot read these tool_calls"):
                    episode.step({"tool_calls": ["submit_sql"]})


@needs_checkout
def test_the_papers_finished_conversation_has_the_last_reply(folder):
    with Benchmark(folder, protocol="paper", prompts=CHECKOUT) as bench, bench.episode("shop_1") as episode:
        assert episode.step(reply := as_turns(*ACTIONS[1])) == []
    assert episode.messages[1:] == [{"role": "assistant", "content": reply}]


def test_a_rollout_whose_generator_is_dropped_is_not_scored(folder):
    def rollout(bench):
        with bench.episode("shop_1") as episode:
            yield episode

    with Benchmark(folder) as bench:
        episode = next(generator := rollout(bench))
        generator.close()
        assert episode.record.status == "error"


@pytest.mark.parametrize(
    "message",
    [
        *(None, [], object(), {"choices": []}),
        *({"role": "user", "content": "Hello."}, {"type": "human", "content": "Hello."}),
    ],
)
def test_what_is_no_assistant_message_is_refused_and_costs_nothing(folder, message):
    with Benchmark(folder, mode="a") as bench, bench.episode("shop_1") as episode:
        before = episode.messages
        episode.messages[0]["content"] = "Changed by the caller."
        with pytest.raises(BirdiError, match="one assistant message"):
            episode.step(message)
        assert (episode.messages, episode.done) == (before, False)


def test_tasks_are_listed_without_gold(folder):
    with Benchmark(folder) as bench:
        assert [(t.instance_id, t.database, t.category) for t in bench.tasks] == [
            ("shop_1", "shop", "Query"),
            ("shop_2", "shop", "Query"),
        ]
        assert not [word for word in HIDDEN if word in repr(bench.tasks)]


def test_the_chat_export_filters_by_reward_and_holds_no_gold(folder, run_birdi):
    def user(question):
        return question.task.phases[0].gold[0]

    with Benchmark(folder, run_dir="run", user=user) as bench:
        bench.play("shop_1", lambda task: (task.submit_sql(FIRST), task.submit_sql(SECOND)))
        bench.play("shop_2", lambda task: task.submit_sql(WRONG))
        with bench.episode("shop_2") as told:
            told.step(as_calls(*ACTIONS[0])), told.step(as_calls(*ACTIONS[2]))
        bench.episode("shop_2").submit_sql(FIRST)

    def export(*options):
        result = run_birdi("export", "run", "--format=chat", "--out=chats.jsonl", *options)
        assert result.code == 0 and "test data" in result.err, result.err
        return list(map(json.loads, (folder.parent / "chats.jsonl").read_text().splitlines()))

    assert "gold_canary" not in (folder.parent / "run/episodes.jsonl").read_text()
    assert [line["reward"] for line in export()] == [1.0, 0]
    assert [line["reward"] for line in export("--show-gold", "--min-reward=0.7")] == [1.0, 0.7]
    [line] = export("--min-reward=1")
    assert [message["role"] for message in line["messages"]] == ["user", *["assistant", "tool"] * 2]
    assert "submit_sql" in [spec["function"]["name"] for spec in line["tools"]]
    for options in (["--min-reward=1"], ["--format=chat", "--min-reward=70"]):
        result = run_birdi("export", "run", "--out=other.jsonl", *options)
        assert result.code == 2 and "--min-reward" in result.err
    result = run_birdi("export", "run", "--out=other.jsonl", "--format=chat", "--repeat=9")
    assert result.code == 2 and "--repeat" in result.err


def test_a_reply_from_complete_is_one_step_of_the_transcript(folder, model_server):
    model_server.script = lambda request: call("submit_sql", sql=(FIRST, SECOND)[request.turn])
    models = {"model": "openai/gpt-4o", "model_arg": model_server.args(), "user": "offline"}
    with Benchmark(folder, **models) as bench, bench.episode("shop_1") as episode:
        while not episode.done:
            episode.step(episode.complete(episode.messages, episode.step_tools))
    assert [step.input_tokens for step in episode.record.steps if step.tool == "model"] == [100, 100]


@pytest.mark.parametrize("sql", ["SELECT 1", "SELECT nothing"])
def test_a_record_that_is_read_late_is_the_one_that_a_kept_run_gives(tmp_path, sql):
    def played(**options):
        with (
            Benchmark("demo", mode="a", agent="text", **options) as bench,
            bench.episode("roastery_2") as episode,
        ):
            episode.step(f"<tool>submit_sql</tool><sql>{sql}</sql>")
        assert episode.record is episode.close()
        return replace(episode.record, seconds=0)

    assert played() == played(run_dir=tmp_path / "run")
