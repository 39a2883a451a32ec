"""A scripted model on loopback, which speaks OpenAI's chat completions and Anthropic's messages.

    def script(request):
        return call("submit_sql", sql="SELECT 1") if request.tools else "Some text."

    model_server.script = script
    run_pytest("--birdi-set=demo", *model_server.options())

A script returns text, a `Reply`, a `Fault`, a `Raw` body, `DROP` or `DRIP`. It runs on its connection's
own thread, so it may sleep or wait for an event. Outside pytest, use `with ModelServer(script) as server`.
Any other provider's route works with `Raw` bodies. A request for a stream gets its reply as events.
"""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "sk-scripted-0123456789abcdef"
DEFAULT_MODELS = {"openai": "openai/gpt-4o", "anthropic": "anthropic/claude-sonnet-4-5"}

EVENT_STREAM = {"Content-Type": "text/event-stream"}

DROP = object()
"""Close the connection without an answer."""

DRIP = object()
"""Answer 200, and then send a newline ten times a second until the connection closes."""


@dataclass
class Request:
    """`number` counts from 1 over the whole server. Header names are in lower case."""

    api: str
    body: dict
    headers: dict
    number: int
    received_at: float
    path: str = ""

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def turn(self):
        """How many replies the conversation already holds."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self):
        """The text of the system prompt, the messages and the tool results."""
        return _text_of([self.body.get("system"), *self.messages])

    @property
    def last(self):
        """The text of the last message."""
        return _text_of(self.messages[-1])


def _text_of(content):
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    if isinstance(content, dict):
        return _text_of(content.get("text") or content.get("content"))
    return content or ""


@dataclass
class Call:
    """`arguments` is a dict, or text that is sent as it is."""

    name: str
    arguments: object = field(default_factory=dict)
    id: str | None = None


@dataclass
class Reply:
    """`input_tokens` includes those that were read from and written to the provider's prompt cache."""

    content: str | None = None
    calls: tuple = ()
    cut_off: bool = False
    thinking: str | None = None
    input_tokens: int = 100
    output_tokens: int = 10
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    delay: float = 0


@dataclass
class Fault:
    """An error in the provider's own shape."""

    status: int
    message: str = "A scripted fault."
    code: str | None = None
    headers: dict = field(default_factory=dict)
    delay: float = 0


@dataclass
class Raw:
    """Any body: bytes are sent as they are, and anything else as JSON. `pause` follows the headers."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    pause: float = 0


def call(name, /, **arguments):
    """A reply that calls one tool."""
    return Reply(calls=(Call(name, arguments),))


def in_turn(*answers):
    """A script that gives these answers in order of arrival, and then repeats the last."""
    waiting = iter(answers)
    return lambda request: next(waiting, answers[-1])


class ModelServer:
    """`requests` lists every request received, in order."""

    def __init__(self, script=lambda request: "Hello."):
        self.script = script
        self.requests = []
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self._http.connections = set()
        self._script_errors = []
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._script_errors:
            raise self._script_errors[0]

    def args(self, api="openai"):
        """The litellm arguments that lead here."""
        return {"api_base": self.url + ("/v1" if api == "openai" else ""), "api_key": KEY}

    def options(self, api="openai", *, model=None, role="agent"):
        """The options that point a role at this server. The other roles default to the agent's."""
        option = "--birdi-model" if role == "agent" else f"--birdi-{role}-model"
        arguments = (f"{option}-arg={key}={value}" for key, value in self.args(api).items())
        return [f"{option}={model or DEFAULT_MODELS[api]}", *arguments]

    def _answer(self, path, headers, body):
        api = "anthropic" if path.partition("?")[0].endswith("/messages") else "openai"
        with self._lock:
            request = Request(api, json.loads(body), headers, len(self.requests) + 1, time.monotonic(), path)
            self.requests.append(request)
        try:
            answer = self.script(request)
        except Exception as error:
            self._script_errors.append(error)
            answer = Fault(400, f"The test's script raised {error!r}")
        if isinstance(answer, str):
            answer = Reply(answer)
        if isinstance(answer, Reply):
            shape = _anthropic_body if api == "anthropic" else _openai_body
            answer = Raw(shape(answer, request), delay=answer.delay)
        whole = isinstance(answer, Raw) and isinstance(answer.body, dict) and "usage" in answer.body
        if whole and request.body.get("stream"):
            return replace(answer, body=b"".join(events(answer.body)), headers=EVENT_STREAM)
        if isinstance(answer, Fault):
            error = {"message": answer.message, "type": answer.code or "error", "code": answer.code}
            return Raw({"type": "error", "error": error}, answer.status, answer.headers, answer.delay)
        return answer


def _openai_body(reply, request):
    message = {"role": "assistant", "content": reply.content}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    for position, made in enumerate(reply.calls):
        arguments = made.arguments if isinstance(made.arguments, str) else json.dumps(made.arguments)
        message.setdefault("tool_calls", []).append(
            {
                "id": _call_id(made, request, position),
                "type": "function",
                "function": {"name": made.name, "arguments": arguments},
            }
        )
    reason = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 1,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        },
    }


def _anthropic_body(reply, request):
    blocks = []
    if reply.thinking:
        blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": "c2lnbmVk"})
    if reply.content is not None:
        blocks.append({"type": "text", "text": reply.content})
    for position, made in enumerate(reply.calls):
        call_id = _call_id(made, request, position)
        blocks.append({"type": "tool_use", "id": call_id, "name": made.name, "input": made.arguments})
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": blocks,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn",
        "usage": {
            "input_tokens": reply.input_tokens - reply.cache_read_tokens - reply.cache_write_tokens,
            "output_tokens": reply.output_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
        },
    }


def events(body):
    """A whole reply of either API as its server-sent events."""
    found = _openai_events(body) if "choices" in body else _anthropic_events(body)
    return [f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n".encode() for each in found]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _openai_events(body):
    choice = body["choices"][0]
    message = dict(choice["message"])
    calls = [each | {"index": index} for index, each in enumerate(message.pop("tool_calls", ()))]
    texts = [{"content": half} for half in _halves(message.pop("content") or "")]
    chunk = body | {"object": "chat.completion.chunk", "usage": None}
    for delta in (message, *texts, *({"tool_calls": [each]} for each in calls)):
        yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": body["usage"]}


def _anthropic_events(body):
    start = body | {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            empty = block | {"input": {}}
            halves = _halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        else:
            names = [name for name in ("text", "thinking", "signature") if name in block]
            empty = block | dict.fromkeys(names, "")
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in names]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    written = {"output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": written}
    yield {"type": "message_stop"}


def _call_id(made, request, position):
    return f"call_{request.turn}_{position}" if made.id is None else made.id


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # Tests kill clients in the middle of a call.
        with contextlib.suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(self.path, headers, body) if len(body) == length else DROP
        if answer is DROP:
            self.close_connection = True
            return
        if answer is DRIP:
            self._drip()
        time.sleep(answer.delay)
        payload = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        sent = {"Content-Type": "application/json", "Content-Length": len(payload), **answer.headers}
        for name, value in sent.items():
            self.send_header(name, str(value))
        self.end_headers()
        time.sleep(answer.pause)
        self.wfile.write(payload)

    def _drip(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while True:
            self.wfile.write(b"1\r\n\n\r\n")
            time.sleep(0.1)

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def model_server():
    """A running `ModelServer`. Set its `script`."""
    with ModelServer() as server:
        yield server
