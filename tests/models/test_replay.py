"""The journal, which serves a resumed run, and the cache, which serves later ones."""

import threading

import pytest

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, ProviderError, UsageError
from tests.models.calling import TOOLS, Caller, wait_until
from tests.support.model_server import KEY, Fault, ModelServer, in_turn


@pytest.fixture
def server(model_server):
    """No two of its replies are the same."""
    model_server.script = lambda request: f"reply {request.number}"
    return model_server


def texts(caller, *prompts, **fields):
    return [caller.ask(prompt, **fields).content for prompt in prompts]


def test_a_resumed_item_replays_by_request_and_occurrence_and_pays_once(server, tmp_path):
    texts(Caller(server, journal=tmp_path), "a", "b", "a")
    resumed = Caller(server, journal=tmp_path)
    assert resumed.spent.calls == 3
    assert texts(resumed, "b", "c", "a", "a", "a") == ["reply 2", "reply 4", "reply 1", "reply 3", "reply 5"]
    assert resumed.ask("a", item="task_2").content == "reply 6"
    assert resumed.calls.usage("task_1")["agent"].calls == 5
    assert resumed.spent.cost_usd == pytest.approx(6 * 0.00035)


def test_a_conversation_replays_by_position_when_a_querys_output_changed(server, tmp_path):
    caller = Caller(server, journal=tmp_path)
    texts(caller, "now() is 1", "now() is 2", in_sequence=True)
    caller.calls.begin("task_1")
    assert texts(caller, "now() is 3", "now() is 4", "more", in_sequence=True) == [
        "reply 1",
        "reply 2",
        "reply 3",
    ]


def test_the_user_never_replays_its_answer_to_another_question(server, tmp_path):
    texts(Caller(server, journal=tmp_path), "Which year?", role="user", in_sequence=True)
    resumed = Caller(server, journal=tmp_path)
    assert texts(resumed, "Which city?", "Which year?", role="user", in_sequence=True) == [
        "reply 2",
        "reply 1",
    ]


@pytest.mark.parametrize("store", ["journal", "cache"])
def test_an_overflow_is_replayed_and_an_unusable_reply_is_not(model_server, tmp_path, store):
    model_server.script = in_turn(Fault(400, "prompt is too long"), "junk", "<s>Yes</s>", "<s>No</s>")
    for _ in range(2):
        caller = Caller(model_server, **{store: tmp_path})
        with pytest.raises(ContextOverflow):
            caller.ask("long")
        assert caller.ask(role="user", accept="<s>").content == "<s>Yes</s>"
    assert len(model_server.requests) == 3


def test_a_torn_last_line_costs_only_its_own_call(server, tmp_path):
    texts(Caller(server, journal=tmp_path), "a", "b")
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    for _ in range(2):
        assert texts(Caller(server, journal=tmp_path), "a", "b") == ["reply 1", "reply 3"]


def test_a_newer_journal_is_refused(server, tmp_path):
    (tmp_path / "item.jsonl").write_text('{"format_version": 99}\n', encoding="utf-8")
    with pytest.raises(UsageError, match="newer"):
        Caller(server, journal=tmp_path)


def test_a_reply_that_cannot_be_saved_stops_the_run(server, tmp_path):
    caller = Caller(server, journal=tmp_path / "journal")
    (tmp_path / "journal").touch()
    with pytest.raises(FatalError, match=r"Cannot save a model reply.*disk space"):
        caller.ask()
    assert caller.spent.calls == 1


def test_a_reply_that_arrives_after_its_episode_ended_is_kept(model_server, tmp_path):
    release = threading.Event()
    model_server.script = lambda request: release.wait(60) and "Late."
    caller = Caller(model_server, journal=tmp_path)
    waiting = caller.start()
    wait_until(lambda: model_server.requests)
    caller.calls.finish("task_1")
    assert isinstance(waiting.exception(60), ProviderError)
    release.set()
    wait_until(caller.calls.total_usage)
    assert Caller(model_server, journal=tmp_path).ask().content == "Late."
    assert len(model_server.requests) == 1


@pytest.mark.parametrize("store", ["journal", "cache"])
def test_neither_prompts_nor_keys_are_stored(server, tmp_path, store):
    Caller(server, **{store: tmp_path}).ask("SELECT secret_column")
    (stored,) = [path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.json*")]
    assert "reply 1" in stored
    assert "secret_column" not in stored
    assert KEY not in stored


def test_the_cache_needs_no_key_and_ignores_the_port_and_timeout(server, tmp_path):
    first = texts(Caller(server, cache=tmp_path), "a", "a")
    with ModelServer() as other:
        caller = Caller(other, cache=tmp_path, args={"api_key": None, "timeout": 5}, max_cost=1)
        assert texts(caller, "a", "a", item="other") == first == ["reply 1", "reply 2"]
        assert (caller.spent.cached_calls, caller.spent.cost_usd) == (2, 0)
        with pytest.raises(FatalError, match=r"not in the cache.*OPENAI_API_KEY"):
            caller.ask("new")
        assert other.requests == []


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ({"model": "openai/gpt-4o-mini"}, {}),
        ({"args": {"temperature": 1}}, {}),
        ({"args": {"max_tokens": 50}}, {}),
        ({}, {"repeat": 1}),
        ({}, {"text": "Other."}),
        ({}, {"tools": TOOLS}),
    ],
)
def test_whatever_may_change_a_reply_misses_the_cache(server, tmp_path, setup, call):
    Caller(server, cache=tmp_path).ask()
    assert Caller(server, cache=tmp_path, **setup).ask(**call).content == "reply 2"


@pytest.mark.parametrize("damage", [b"", b"\xff{", b"[]", b"{}", b'{"reply": 5}'])
def test_a_damaged_cache_entry_is_replaced(server, tmp_path, damage):
    Caller(server, cache=tmp_path).ask()
    (entry,) = tmp_path.rglob("*.json")
    entry.write_bytes(damage)
    assert [Caller(server, cache=tmp_path).ask().content for _ in range(2)] == ["reply 2"] * 2


def test_a_cache_hit_is_journalled(server, tmp_path):
    Caller(server, cache=tmp_path / "cache").ask()
    Caller(server, cache=tmp_path / "cache", journal=tmp_path / "journal").ask()
    assert Caller(server, journal=tmp_path / "journal").ask().content == "reply 1"


def test_episodes_that_fill_one_cache_entry_at_once_get_what_a_rerun_gets(model_server, tmp_path):
    caller = Caller(model_server, cache=tmp_path)
    both = threading.Barrier(2)
    model_server.script = lambda request: f"reply {both.wait(60)}"
    futures = [caller.start(item=item) for item in ("task_1", "task_2")]
    assert {future.result(60).content for future in futures} == {
        Caller(model_server, cache=tmp_path).ask().content
    }
    assert caller.spent.cost_usd == pytest.approx(2 * 0.00035)


def test_a_cache_that_cannot_be_written_is_noted(server, tmp_path):
    (tmp_path / "v1").touch()
    caller = Caller(server, cache=tmp_path)
    assert caller.ask().content == "reply 1"
    assert "--birdi-cache" in caller.calls.notes[0]
