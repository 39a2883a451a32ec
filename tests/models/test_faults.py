import threading
import time
from email.utils import formatdate

import pytest

from pytest_birdinteract.core.errors import ContextOverflow, FatalError, ProviderError, SimulatorError
from tests.models.calling import APIS, Caller, busy, wait_until
from tests.support.model_server import DROP, KEY, Fault, ModelServer, Raw, Reply, in_turn

NO_WAIT = {"Retry-After": 0}
PASSING = {
    **{str(status): busy(status) for status in (408, 409, 429, 500, 502, 503, 504, 529)},
    "dropped": DROP,
    "html": Raw(b"<html>Welcome</html>"),
    "no-choices": Raw({"choices": []}),
    "quota-for-the-minute": Fault(
        429, "You exceeded your current quota. Please retry in 3s.", headers=NO_WAIT
    ),
    "tokens-per-minute": Fault(429, "Request too large: reduce the length of the messages", headers=NO_WAIT),
}
FATAL = [
    (Fault(401, f"Incorrect API key provided: {KEY}"), "refused the key"),
    (Fault(400, "API key not valid. Please pass a valid API key."), "refused the key"),
    (Fault(403, "Project has no access"), "no permission"),
    (Fault(404, "No such thing"), "does not know"),
    (Fault(400, "Invalid model name passed in model=x"), "does not know"),
    (Fault(429, "Check your plan.", "insufficient_quota"), "quota"),
    (Fault(429, "You exceeded your current quota, please check your plan and billing details."), "quota"),
    (Fault(400, "Your credit balance is too low to access the API."), "quota"),
    (Fault(402, "Pay first"), "quota"),
    (Fault(429, headers={"Retry-After": 7200}), "120 minutes"),
    (Fault(400, "smol does not support tools"), "--birdi-agent=text"),
    (Fault(400, "Unrecognized request argument supplied: top_z"), "--birdi-model-arg"),
]
OVERFLOWS = [
    Fault(400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."),
    Fault(400, "Too big.", "context_length_exceeded"),
    Fault(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    Fault(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    Fault(400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
    Fault(400, "Your input exceeds the context window of this model."),
    Fault(400, "Input is too long for requested model."),
    Fault(500, "the request exceeds the available context size, try increasing it"),
    Fault(422, "Input validation error: `inputs` must have less than 4096 tokens."),
]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(model_server, api, fault):
    model_server.script = in_turn(PASSING[fault], "Fine.")
    caller = Caller(model_server, api, retries=1)
    assert caller.ask().content == "Fine."
    assert (len(model_server.requests), caller.spent.calls) == (2, 1)


def test_a_call_that_times_out_is_retried_and_its_time_given_back(model_server):
    model_server.script = lambda request: Reply("Late.", delay=30) if request.number == 1 else "Fine."
    caller = Caller(model_server, args={"timeout": 0.5})
    assert caller.ask().content == "Fine."
    assert caller.waits[0] >= 0.5


def test_a_reply_that_a_router_broke_off_is_not_played(model_server):
    broken = Raw({"choices": [{"message": {"content": "SELECT"}, "finish_reason": "error"}]})
    model_server.script = in_turn(broken, "Whole.")
    assert Caller(model_server).ask().content == "Whole."


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("retries", [0, 2])
def test_retries_run_out_with_the_cause(model_server, api, retries):
    model_server.script = in_turn(Fault(529, "Overloaded", headers=NO_WAIT))
    caller = Caller(model_server, api, retries=retries, args={"num_retries": 5})
    with pytest.raises(ProviderError, match=rf"after {retries + 1} tr.*HTTP 529.*Overloaded"):
        caller.ask()
    assert len(model_server.requests) == retries + 1
    assert caller.calls.account.fatal is None


def test_a_refused_connection_is_named():
    with ModelServer() as server:
        caller = Caller(server, retries=0)
    with pytest.raises(ProviderError, match="Connection refused"):
        caller.ask()


@pytest.mark.parametrize(
    "fault", [Fault(400, "Bad image."), Fault(403, "Flagged by moderation."), Fault(413)]
)
def test_a_refusal_of_one_request_is_not_retried_and_stops_nothing_else(model_server, fault):
    model_server.script = in_turn(fault, "Fine.")
    caller = Caller(model_server)
    with pytest.raises(ProviderError, match=f"HTTP {fault.status}: {fault.message}"):
        caller.ask()
    assert caller.ask(item="task_2").content == "Fine."


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("fault", "advice"), FATAL)
def test_a_fault_that_every_call_would_meet_stops_them_all(model_server, api, fault, advice):
    model_server.script = in_turn(fault, "Fine.")
    caller = Caller(model_server, api)
    for item in ("task_1", "task_2"):
        with pytest.raises(FatalError, match=advice) as raised:
            caller.ask(item=item)
        assert str(raised.value) == caller.calls.account.fatal
    assert KEY not in caller.calls.account.fatal
    assert len(model_server.requests) == 1


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", OVERFLOWS)
def test_context_overflow_is_known_in_each_wording(model_server, api, fault):
    model_server.script = in_turn(fault)
    with pytest.raises(ContextOverflow, match="context window"):
        Caller(model_server, api).ask()
    assert len(model_server.requests) == 1


def test_a_simulators_overflow_is_not_blamed_on_the_agent(model_server):
    model_server.script = in_turn(OVERFLOWS[0])
    with pytest.raises(ProviderError, match="context window of the user model"):
        Caller(model_server).ask(role="user")


def test_an_error_that_quotes_the_prompt_shows_none_of_it(model_server):
    prompt = "The gold is SELECT secret_column FROM plans WHERE note = 'insufficient_quota'"
    model_server.script = lambda request: Fault(422, f"Validation failed for input: {request.last}")
    with pytest.raises(ProviderError, match="Validation failed") as raised:
        Caller(model_server).ask(prompt, role="user")
    assert "secret_column" not in str(raised.value)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
def test_retry_after_is_announced_before_the_wait_and_holds_other_callers(model_server, api, form):
    headers = {
        "seconds": {"Retry-After": 300},
        "milliseconds": {"retry-after-ms": 300_000, "Retry-After": 1},
        "date": {"Retry-After": formatdate(time.time() + 300, usegmt=True)},
    }
    model_server.script = in_turn(Fault(429, headers=headers[form]), "Fine.")
    caller = Caller(model_server, api)
    first = caller.start()
    wait_until(lambda: len(caller.waits) == 2)
    second = caller.start(item="task_2", role="user")
    wait_until(lambda: len(caller.waits) == 3)
    assert all(240 < wait <= 300 for wait in caller.waits[1:])

    caller.calls.finish("task_1")
    assert isinstance(first.exception(60), ProviderError)
    assert not second.done()
    caller.calls.account.close()
    assert isinstance(second.exception(60), FatalError)
    assert len(model_server.requests) == 1


def test_a_fatal_fault_wakes_a_caller_that_is_backing_off(model_server):
    release = threading.Event()
    model_server.script = lambda request: (
        release.wait(60) and Fault(401) if request.number == 1 else Fault(429, headers={"Retry-After": 600})
    )
    caller = Caller(model_server)
    refused = caller.start()
    wait_until(lambda: model_server.requests)
    sleeper = caller.start(item="task_2")
    wait_until(lambda: 600 in caller.waits)
    release.set()
    assert str(sleeper.exception(60)) == str(refused.exception(60)) == caller.calls.account.fatal


def test_rpm_spaces_the_calls_of_all_callers_and_their_retries(model_server):
    model_server.script = in_turn(busy(), "Fine.")
    caller = Caller(model_server, rpm=600)
    started = time.monotonic()
    for future in [caller.start(item=f"task_{number}") for number in range(4)]:
        future.result(60)
    assert len(model_server.requests) == 5
    assert all(
        request.received_at - started >= 0.1 * (request.number - 1) for request in model_server.requests
    )


@pytest.mark.parametrize("api", APIS)
def test_64_calls_are_in_flight_at_once(model_server, api):
    caller = Caller(model_server, api, retries=0)
    everyone = threading.Barrier(64)
    model_server.script = lambda request: f"{request.last} after {everyone.wait(60)}"
    futures = [caller.start(str(number), item=f"task_{number}") for number in range(64)]
    assert [future.result(90).content.split()[0] for future in futures] == [str(n) for n in range(64)]
    assert caller.spent.calls == 64


@pytest.mark.parametrize(
    ("role", "reply", "error", "why"),
    [
        ("user", Reply("SELECT secret"), SimulatorError, "not in the form"),
        ("user", Reply(None), SimulatorError, "empty"),
        ("judge", Reply("<s>Yes</s>", cut_off=True), ProviderError, "cut off"),
    ],
)
def test_unusable_replies_are_paid_for_and_end_in_an_error(model_server, role, reply, error, why):
    model_server.script = in_turn(reply)
    caller = Caller(model_server)
    with pytest.raises(error, match=why) as raised:
        caller.ask(role=role, accept="<s>.+</s>")
    assert "secret" not in str(raised.value)
    assert caller.calls.usage("task_1")[role].calls == len(model_server.requests) == 3
