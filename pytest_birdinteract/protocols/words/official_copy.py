"""Reads words from a user's copy of the official repository. Its files are parsed, and never run."""

import ast
import hashlib
import json
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import birdi_home
from pytest_birdinteract.core.threads import warnings_ignored

PINNED_COMMIT = "451fe2c"
_USE_PINNED = f"The file is read and never run. Use an unchanged checkout of commit {PINNED_COMMIT}."


@cache
def pinned_hashes() -> Mapping[str, str]:
    """The `file_hash` of each Python file at the pinned commit, by its path in the repository."""
    return dict(json.loads(Path(__file__).with_name("pinned_files.json").read_bytes()))


def stored_copy_folder() -> Path:
    """Where `birdi setup official` keeps its copy. The name holds the version of that folder's format."""
    return birdi_home() / "official" / f"v1-{PINNED_COMMIT}"


def stored_copy() -> Path | None:
    return stored_copy_folder() if stored_copy_folder().is_dir() else None


def file_hash(content: bytes) -> str:
    """SHA-256, without the line endings and the byte order mark that Windows adds."""
    return hashlib.sha256(content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


class UnreadableCopy(UsageError):
    """A copy lacks some words, or has them in another form than the pinned commit."""

    def __init__(self, problem: str, fix: str = _USE_PINNED) -> None:
        super().__init__(f"{problem}. {fix}")


class OfficialCopy:
    """A copy of the official repository. `edited` lists the files read so far that are not as pinned."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files: dict[str, SourceFile] = {}

    @property
    def edited(self) -> tuple[str, ...]:
        return tuple(sorted(name for name, file in self._files.items() if not file.pinned))

    def file(self, name: str) -> "SourceFile":
        """The Python file at this path in the repository. Raises `UnreadableCopy`."""
        if name not in self._files:
            path = self.root / name
            try:
                content = path.read_bytes()
            except OSError as error:
                raise UnreadableCopy(f"Cannot read {path}: {error.strerror}") from None
            self._files[name] = SourceFile(path, content, pinned_hashes().get(name) == file_hash(content))
        return self._files[name]


@dataclass(frozen=True)
class Literal:
    """A string or an f-string in a function. Each of `parts` is text, or the expression of a field."""

    where: str
    parts: tuple[str | ast.expr, ...]

    def template(self, *names: str) -> str:
        """The text with `[[name]]` for each field. `names` are for its distinct fields, in their order.

        A field's format, such as `:.1f`, is left to whoever fills it.
        """
        fields = list(dict.fromkeys(ast.dump(part) for part in self.parts if not isinstance(part, str)))
        if len(fields) != len(names):
            raise UnreadableCopy(f"{self.where} has {len(fields)} fields, not {len(names)}")
        named = dict(zip(fields, names, strict=True))
        return "".join(
            part if isinstance(part, str) else f"[[{named[ast.dump(part)]}]]" for part in self.parts
        )


def templates(literals: Sequence[Literal], names: Mapping[int, str]) -> dict[str, str]:
    """Templates by name. `names` has, for a literal's position, a template's name and then its fields'."""
    spelled = {position: name.split() for position, name in names.items()}
    return {name: literals[position].template(*fields) for position, (name, *fields) in spelled.items()}


@dataclass(frozen=True)
class Function:
    """A function or a method of an official file."""

    where: str
    node: ast.FunctionDef | ast.AsyncFunctionDef

    @property
    def docstring(self) -> str:
        """Without its indentation, as `inspect.getdoc` gives it."""
        if not (text := ast.get_docstring(self.node)):
            raise UnreadableCopy(f"{self.where} has no docstring")
        return text

    def literals(self, given_to: str | None = None, *, count: int | None = None) -> list[Literal]:
        """The strings and f-strings of the body, in the order of the source.

        `given_to` keeps those that are somewhere in a value given to that variable, function, keyword
        argument or dictionary key, or to `return`. With `count`, any other number raises `UnreadableCopy`,
        so that an edit cannot put one sentence in another's place.
        """
        body = self.node.body[1:] if ast.get_docstring(self.node) else self.node.body
        values = body if given_to is None else [v for each in body for v in _values_given_to(given_to, each)]
        nodes = {node for value in values for node in _strings(value)}
        where = self.where if given_to is None else f"{self.where}, {given_to}"
        if count is not None and len(nodes) != count:
            raise UnreadableCopy(f"{where} has {len(nodes)} strings, not {count}")
        in_order = sorted(nodes, key=lambda node: (node.lineno, node.col_offset))
        return [Literal(f"{where}, line {node.lineno}", _parts(node)) for node in in_order]


@dataclass(frozen=True)
class SourceFile:
    """One Python file of a copy. `pinned` says whether it is as at the pinned commit."""

    path: Path
    content: bytes
    pinned: bool

    @cached_property
    def module(self) -> ast.Module:
        try:
            # Prompts are full of backslashes that Python would warn about.
            with warnings_ignored():
                return ast.parse(self.content)
        except (SyntaxError, ValueError) as error:
            raise UnreadableCopy(f"{self.path} is not valid Python: {error}") from None

    def constant(self, name: str) -> str:
        """The text of a module-level string."""
        if not (text := self._constants.get(name)):
            problem = "is not a plain string" if name in self._constants else "is missing"
            raise UnreadableCopy(f"{self.path}: {name} {problem}")
        return text

    def function(self, name: str) -> Function:
        """A function by its name, or a method as `Class.name`. Of two with one name, the last counts."""
        node: ast.AST | None = self.module
        for part in name.split("."):
            body = getattr(node, "body", [])
            node = next((each for each in reversed(body) if getattr(each, "name", None) == part), None)
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            raise UnreadableCopy(f"{self.path}: the function {name} is missing")
        return Function(f"{self.path}: {name}", node)

    @cached_property
    def _constants(self) -> dict[str, str | None]:
        """Maps each module-level name to its text, or to None if only running the file would tell."""
        constants: dict[str, str | None] = {}
        for statement in self.module.body:
            match statement:
                case ast.Assign(targets=targets, value=value):
                    text = _text(value, constants)
                    constants |= {target.id: text for target in targets if isinstance(target, ast.Name)}
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    constants[name] = _text(value, constants)
                case ast.AugAssign(target=ast.Name(id=name) as target, op=operator, value=value):
                    constants[name] = _text(ast.BinOp(target, operator, value), constants)
        return constants


def _text(node: ast.expr, known: dict[str, str | None]) -> str | None:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            return known.get(name)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            start, end = _text(left, known), _text(right, known)
            return None if start is None or end is None else start + end
        case ast.Call(func=ast.Attribute(value=value, attr="strip"), args=[]):
            padded = _text(value, known)
            return padded and padded.strip()
    return None


def _values_given_to(name: str, statement: ast.AST) -> Iterator[ast.AST]:
    for node in ast.walk(statement):
        match node:
            case ast.Return(value=ast.expr() as value) if name == "return":
                yield value
            case ast.Assign(targets=[target, *_], value=value) if ast.unparse(target) == name:
                yield value
            case ast.AugAssign(target=target, value=value) if ast.unparse(target) == name:
                yield value
            case ast.Call(func=function, args=arguments) if ast.unparse(function) == name:
                yield from arguments
            case ast.keyword(arg=keyword, value=value) if keyword == name:
                yield value
            case ast.Dict(keys=keys, values=values):
                yield from (v for k, v in zip(keys, values, strict=True) if getattr(k, "value", None) == name)


def _strings(node: ast.AST) -> Iterator[ast.expr]:
    """Strings inside an f-string's fields are left out."""
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)


def _parts(node: ast.expr) -> tuple[str | ast.expr, ...]:
    pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
    return tuple(
        piece.value if isinstance(piece, ast.FormattedValue) else ast.literal_eval(piece) for piece in pieces
    )
