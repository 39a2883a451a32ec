"""Reads YAML into plain values, with the line of each.

It works on the parser's events, because PyYAML's loader has no lines, keeps the last of two equal keys,
sets no limits, and turns `no`, `007` and `2024-01-31` into other things than what was typed. Here every
scalar but null stays text, until the schema asks for a boolean or a number.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pytest_birdinteract.sets.files import MAX_DEPTH, MEGABYTE, TOO_DEEP, read_text
from pytest_birdinteract.sets.problems import BadInput, Place, Problems, quoted, refusal

_MAX_BYTES = 32 * MEGABYTE
_MAX_VALUES = 1_000_000
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_PLAIN_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))

# YAML 1.1 takes these three for line breaks, and editors do not. So noncharacters replace them while parsing.
_DISGUISE = str.maketrans("\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2")
_UNDISGUISE = {disguise: real for real, disguise in _DISGUISE.items()}

_SQL_KEYS = frozenset({"gold", "also_right", "rivals", "preprocess_sql", "clean_up_sql", "clean_up_sqls"})
_SENTENCE_KEYS = frozenset({"request", "clear_request", "term", "answer", "description", "definition", "sql"})
_LINE_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|/\*.*?\*/|(--[^\n]*)""", re.DOTALL)
_NOT_A_WORD = re.compile(r"\W+")


@dataclass
class Node:
    """A YAML value with its line.

    `value` is text, None, a list of nodes or a dict of nodes. A dict's entry has the line of its key.

    `count`, `size` and `height` measure the node with its aliases written out.
    """

    value: Any
    line: int
    count: int = 1
    size: int = 0
    height: int = 0

    def moved_to(self, line: int) -> "Node":
        return Node(self.value, line, self.count, self.size, self.height)


@dataclass(frozen=True)
class Document:
    """One YAML document of a file."""

    path: Path
    root: Node = field(repr=False)

    def place(self, *keys: str | int) -> Place:
        """Where a field is written, or else the nearest thing that encloses it."""
        node = self.root
        for key in keys:
            try:
                node = node.value[key] if not isinstance(node.value, str) else node
            except (LookupError, TypeError):
                if key != 0:  # A single value may stand for a list of one.
                    break
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        return Place(self.path, node.line, name.removeprefix("."))


def read_documents(path: Path, problems: Problems) -> list[Document]:
    text = read_text(path, _MAX_BYTES, problems).translate(_DISGUISE)
    # Without this, the last `|` block of a file with no final line break would read differently.
    text = text if text.endswith("\n") else f"{text}\n"
    try:
        events = yaml.parse(text, Loader=yaml.CSafeLoader if has_libyaml() else yaml.SafeLoader)
        roots = list(_Builder(path, text, events, problems).roots())
    except yaml.YAMLError as error:
        raise _syntax_error(path, text, error) from None
    return [Document(path, root) for root in roots if root.value is not None]


def has_libyaml() -> bool:
    """Not after a second import of PyYAML, as pytester causes: its C code then keeps the old classes."""
    return hasattr(yaml, "CSafeLoader") and isinstance(next(yaml.parse("", yaml.CSafeLoader)), yaml.Event)


class _Builder:
    """A builder of nodes from the YAML parser's events."""

    def __init__(self, path: Path, text: str, events: Iterator[Any], problems: Problems) -> None:
        self._path, self._events, self._problems = path, events, problems
        self._lines = text.split("\n")
        self._anchors: dict[str, Node] = {}
        self._whole_file = Node(None, 1)

    def roots(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._count_in(self._whole_file, self._node(event, 0, ""))

    def _node(self, event: Any, depth: int, key: str) -> Node:
        """The node that starts with this event. `key` names the field that holds it."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(
                    line, f"*{event.anchor} names no finished anchor above it. Quote it if it is text."
                )
            return self._anchors[event.anchor].moved_to(line)
        if depth > MAX_DEPTH:
            raise self._refusal(line, TOO_DEEP)
        if event.tag and event.tag not in _PLAIN_TAGS:
            self._problems.add(
                Place(self._path, line), f"the tag {quoted(event.tag)} is not supported. Quote the text."
            )
        if isinstance(event, yaml.ScalarEvent):
            if key in _SQL_KEYS or key in _SENTENCE_KEYS:
                _check_scalar(event, key, self._lines, Place(self._path, line, key), self._problems)
            is_null = not event.style and not event.tag and event.value in _NULLS
            text = event.value if event.value.isascii() else event.value.translate(_UNDISGUISE)
            node = Node(None if is_null else text, line, size=len(text))
        else:
            node = self._collection(event, line, depth, key)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, depth: int, key: str) -> Node:
        node = Node([], line)
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            if is_mapping:
                last = node.value[-1].value if len(node.value) % 2 else None
                key = last if isinstance(last, str) else ""
            node.value.append(self._count_in(node, self._node(event, depth + 1, key)))
        if is_mapping:
            node.value = self._mapping(node.value)
        return node

    def _mapping(self, nodes: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key, value in zip(nodes[::2], nodes[1::2], strict=True):
            if not isinstance(key.value, str):
                message = "a key must be text. Quote text that holds braces or a colon."
                self._problems.add(Place(self._path, key.line), message)
            elif key.value == "<<":
                inherited = self._merged(value, Place(self._path, key.line)) | inherited
            elif key.value in own:
                message = f"the key is repeated from line {own[key.value].line}. Keep one."
                self._problems.add(Place(self._path, key.line, key.value), message)
            else:
                own[key.value] = value.moved_to(key.line)
        return inherited | own

    def _merged(self, node: Node, place: Place) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in node.value if isinstance(node.value, list) else [node]:
            if isinstance(source.value, dict):
                merged = source.value | merged
            else:
                self._problems.add(place, "<< takes a mapping, or a list of mappings.")
        return merged

    def _count_in(self, outer: Node, inner: Node) -> Node:
        outer.count += inner.count
        outer.size += inner.size
        outer.height = max(outer.height, inner.height + 1)
        if outer.height > MAX_DEPTH:
            raise self._refusal(inner.line, TOO_DEEP)
        if outer.count > _MAX_VALUES or outer.size > _MAX_BYTES:
            raise self._refusal(
                inner.line,
                f"with its aliases written out, the file passes the limit of {_MAX_VALUES:,} values or "
                f"{_MAX_BYTES // MEGABYTE} MB. Use fewer aliases, or split the file.",
            )
        return inner

    def _refusal(self, line: int, message: str) -> BadInput:
        return refusal(Place(self._path, line), message)


def _syntax_error(path: Path, text: str, error: yaml.YAMLError) -> BadInput:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        return refusal(Place(path, line), "there is a control character here, which YAML forbids. Remove it.")
    line = error.problem_mark.line + 1
    if "nesting depth" in str(error.problem):
        return refusal(Place(path, line), TOO_DEEP)
    began = error.context_mark.line + 1 if error.context_mark else line
    context = f", {error.context} from line {began}" if began != line else ""
    if "\t" in "".join(text.split("\n")[line - 1 : line]):
        advice = "Indent with spaces, not tabs."
    else:
        advice = "Check the indentation, and quote text that holds ': ' or starts with a sign."
    return refusal(Place(path, line), f"this is not valid YAML ({error.problem}{context}). {advice}")


def _check_scalar(event: Any, key: str, lines: Sequence[str], place: Place, problems: Problems) -> None:
    """Report a value of `key` from which YAML has silently dropped text, as a comment or by folding."""
    start, end = event.start_mark, event.end_mark
    may_be_folded = key in _SQL_KEYS and event.style != "|" and end.line > start.line
    if may_be_folded and _comment_swallows_a_line(event.value, lines[start.line : end.line + 1]):
        problems.add(
            place,
            "YAML joins these lines, so the -- comment swallows the SQL after it. Write it as a `|` block.",
        )
    if not event.style and event.value:
        rest = lines[end.line][end.column :]
        if rest.startswith(" #") and not event.value.endswith((".", "?", "!", ";")):
            problems.warnings.append(
                f"{place}: YAML drops {quoted(rest.strip())} as a comment. "
                "Quote the text or, if it is a comment, put two spaces before it."
            )


def _comment_swallows_a_line(sql: str, lines: Sequence[str]) -> bool:
    # Only letters are compared, because quoting changes the signs.
    written = [_NOT_A_WORD.sub("", line) for line in lines]
    comments = (_NOT_A_WORD.sub("", comment) for comment in _LINE_COMMENT.findall(sql))
    return not all(any(comment in line for line in written) for comment in comments)
