"""A `Model` as a command uses it: with a cache and a cost cap, and no run."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_birdinteract.core.chat import ModelRequest
from pytest_birdinteract.core.errors import FatalError, ProviderError, UsageError
from pytest_birdinteract.core.settings import ModelSpec
from pytest_birdinteract.models.account import Account
from pytest_birdinteract.models.model import Model
from tests.models.calling import busy, wait_until
from tests.support.model_server import KEY, Fault, in_turn

CALL_COST = 0.00035


def model_on(server, account, name="openai/gpt-4o", **args):
    return Model(ModelSpec(name, server.args() | args), account)


def shout(server, prompts, **limits):
    with Account(**limits) as account:
        model = model_on(server, account)
        return [model.ask(prompt).content for prompt in prompts], account.spent


@pytest.fixture
def server(model_server):
    model_server.script = lambda request: request.last.upper()
    return model_server


def test_a_command_that_is_run_again_pays_only_for_new_prompts(server, tmp_path):
    shout(server, "ab", cache=tmp_path)
    replies, spent = shout(server, "bca", cache=tmp_path)
    assert replies == ["B", "C", "A"]
    assert (len(server.requests), spent.calls, spent.cached_calls) == (3, 3, 2)
    assert spent.cost_usd == pytest.approx(CALL_COST)


def test_each_repeat_is_a_sample_of_its_own(model_server, tmp_path):
    model_server.script = lambda request: str(request.number)
    model = model_on(model_server, Account(cache=tmp_path))
    assert [model.ask("a", repeat=repeat).content for repeat in (0, 1, 0, 1)] == ["1", "2", "1", "2"]


def test_the_cost_cap_refuses_paid_calls_and_still_serves_the_cache(server, tmp_path):
    model = model_on(server, Account(cache=tmp_path, max_cost=1.5 * CALL_COST))
    model.ask("a"), model.ask("b")
    with pytest.raises(FatalError, match=r"cost \$0.0007, and --max-cost is \$0.000525"):
        model.ask("c")
    assert model.ask("a").content == "A"
    assert len(server.requests) == 2


def test_a_whole_request_is_sent_with_its_arguments_and_held_to_accept(model_server):
    model_server.script = in_turn("junk", "<s>Yes</s>")
    request = ModelRequest("agent", [{"role": "user", "content": "a"}], arguments={"max_tokens": 9})
    assert model_on(model_server, Account()).ask(request, accept="<s>").content == "<s>Yes</s>"
    assert [each.body["max_tokens"] for each in model_server.requests] == [9, 9]


def test_a_model_that_is_answered_from_the_cache_needs_no_key_while_another_is_paid(server, tmp_path):
    shout(server, "a", cache=tmp_path)
    account = Account(cache=tmp_path)
    cached, paid = model_on(server, account, api_key=None), model_on(server, account, "openai/gpt-4o-mini")
    assert [paid.ask("b").content, cached.ask("a").content] == ["B", "A"]
    with pytest.raises(FatalError, match=r"not in the cache.*no key"):
        cached.ask("b")


def test_unusable_replies_count_towards_the_cap(server):
    with pytest.raises(FatalError, match="--max-cost"):
        model_on(server, Account(max_cost=CALL_COST / 2)).ask("a", accept="<s>")
    assert len(server.requests) == 1


def test_an_interrupted_command_caches_the_replies_on_their_way_and_sends_no_more(model_server, tmp_path):
    release = threading.Event()
    model_server.script = lambda request: release.wait(60) and request.last.upper()

    def interrupted():
        with ThreadPoolExecutor(2) as pool, Account(cache=tmp_path) as account:
            model = model_on(model_server, account)
            asked = [pool.submit(model.ask, prompt) for prompt in "abcd"]
            # The last prompt is refused only once the account has stopped.
            asked[-1].add_done_callback(lambda _: release.set())
            wait_until(lambda: len(model_server.requests) == 2)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert len(list(tmp_path.rglob("*.json"))) == len(model_server.requests) == 2
    replies, spent = shout(model_server, "abcd", cache=tmp_path)
    assert (replies, spent.cached_calls, len(model_server.requests)) == (list("ABCD"), 2, 4)


def test_one_call_outlasts_a_refused_default_a_passing_fault_and_an_unusable_reply(model_server):
    model_server.script = in_turn(Fault(400, "temperature is not supported"), busy(), "junk", "<s>Yes</s>")
    account = Account(retries=1)
    assert model_on(model_server, account).ask("a", accept="<s>").content == "<s>Yes</s>"
    assert ["temperature" in request.body for request in model_server.requests] == [True, False, False, False]
    assert account.spent.calls == 2
    assert ["temperature=0" in note for note in account.notes] == [True]


def test_a_fault_of_one_call_spares_the_rest_and_a_bad_key_stops_them(model_server):
    model_server.script = in_turn(Fault(400, "Bad image."), "Fine.", Fault(401, KEY), "Fine.")
    model = model_on(model_server, Account())
    with pytest.raises(ProviderError, match="the model openai/gpt-4o was refused"):
        model.ask("a")
    assert model.ask("b").content == "Fine."
    for prompt in "cd":
        with pytest.raises(FatalError, match=r"refused the key.* --model-arg") as raised:
            model.ask(prompt)
    assert KEY not in str(raised.value)
    assert len(model_server.requests) == 3


@pytest.mark.parametrize(
    ("setup", "fix"), [({"api_key": None}, " --model-arg=api_key"), ({"name": "openai/mine"}, " --price=")]
)
def test_messages_name_the_commands_own_options(server, setup, fix):
    with pytest.raises(UsageError, match=fix):
        model_on(server, Account(max_cost=1), **setup).check()
