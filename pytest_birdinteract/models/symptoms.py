"""Signs of a server whose set-up lowers the score without any error: a cut prompt, or lost tools."""

import json
import re
from collections.abc import Iterator

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.models.library import count_tokens
from pytest_birdinteract.models.replies import as_mapping, text_of

# Less than this is no server's context, but a count of something else.
_SMALLEST_CONTEXT = 256
# Schemas and SQL have fewer, so an ordinary call is spared the counting.
_CHARACTERS_PER_TOKEN = 4.2
# Tokenizers differ, but by less than this.
_SMALLEST_SHARE = 0.8
# A model that knows of the tools calls one sooner than this.
_REPLIES_WITHOUT_A_CALL = 5
# The marks around a call, and vLLM's name for the parser that reads them.
_PARSERS = {
    r"<tool_call>\s*<function=": "qwen3_coder",
    r"<tool_call>": "hermes",
    r"\[TOOL_CALLS\]": "mistral",
    r"<\|python_tag\|>": "llama3_json",
}


class Symptoms:
    """The watcher of one model's replies. `option` is the one that named the model."""

    def __init__(self, model: str, option: str) -> None:
        self._model, self._option = model, option
        self._knows_tools = False
        self._without_a_call = 0

    def warnings_for(self, request: ModelRequest, reply: ModelReply) -> Iterator[str]:
        """Each is the same text for every call that shows it, so that a run says it once."""
        model, parser = self._model, _missing_parser(request, reply)
        self._knows_tools |= bool(reply.tool_calls or parser)
        if _prompt_was_cut(request, reply):
            yield (
                f"The server of {model} counted far fewer tokens than a prompt has, so it seems to cut "
                "prompts, which lowers the score. Give it a longer context: for Ollama, "
                f"{self._option}-arg=num_ctx=N with an ollama_chat/ name, or OLLAMA_CONTEXT_LENGTH on the "
                "server."
            )
        if parser:
            yield (
                f"{model} wrote a tool call as text, and not as a call. Its server may have no tool parser: "
                f"start vLLM with --enable-auto-tool-choice --tool-call-parser {parser}, or give Ollama a "
                "model whose template has tools. Or use --birdi-agent=text."
            )
        if request.tools and not self._knows_tools:
            self._without_a_call += 1
            if self._without_a_call >= _REPLIES_WITHOUT_A_CALL or _tools_were_not_counted(request, reply):
                yield (
                    f"{model} replied without calling a tool, and may never have seen the tools: a server "
                    "drops them if the model's chat template has no place for them. Give it a template with "
                    "tools (for llama.cpp, --jinja --chat-template-file FILE), or use --birdi-agent=text."
                )


def _prompt_of(request: ModelRequest) -> str:
    return "\n".join(text_of(message.get("content")) for message in request.messages)


def _tools_were_not_counted(request: ModelRequest, reply: ModelReply) -> bool:
    """Whether the server's count fits the messages alone. Providers write tools more briefly than JSON."""
    messages, tools = count_tokens(_prompt_of(request)), count_tokens(json.dumps(request.tools, default=dict))
    return tools > messages / 2 and _SMALLEST_SHARE * messages < reply.input_tokens < messages + tools / 4


def _prompt_was_cut(request: ModelRequest, reply: ModelReply) -> bool:
    prompt = _prompt_of(request)
    if not _SMALLEST_CONTEXT <= reply.input_tokens < len(prompt) / _CHARACTERS_PER_TOKEN:
        return False
    return reply.input_tokens < _SMALLEST_SHARE * count_tokens(prompt)


def _missing_parser(request: ModelRequest, reply: ModelReply) -> str | None:
    names = [str(as_mapping(tool.get("function")).get("name")) for tool in request.tools]
    if reply.tool_calls or reply.cut_off or not any(name in reply.content for name in names):
        return None
    for marks, parser in _PARSERS.items():
        if re.search(marks, reply.content):
            return parser
    tool = "|".join(map(re.escape, names))
    unmarked = rf'"name"\s*:\s*"({tool})"|<function=({tool})|^\s*\[({tool})\('
    return "NAME" if re.search(unmarked, reply.content) else None
