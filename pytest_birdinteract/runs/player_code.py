"""Hashes the code of a user's own agent and simulator, so that a change to it is noticed."""

import ast
import hashlib
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from pytest_birdinteract.core.threads import warnings_ignored
from pytest_birdinteract.runs.players import Players

_OUR_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_LARGEST_SCRIPT = 4 << 20


def code_hashes(players: Players, of_fixtures: str) -> dict[str, str]:
    """By role, a hash of the player's code. `of_fixtures` is that of the user's fixtures."""
    hashes = {}
    for role, player in (("agent", players.agent), ("user", players.user)):
        if player == "fixture":
            hashes[role] = of_fixtures
        elif player == "command" and players.settings.agent_cmd:
            hashes[role] = _files_hash(_files_in(players.settings.agent_cmd))
        else:
            module = player.rpartition(":")[0]
            hashes[role] = modules_hash(
                [sys.modules.get(Path(module).stem if module.endswith(".py") else module)]
            )
    return {role: digest for role, digest in hashes.items() if digest}


def modules_hash(modules: Iterable[object]) -> str:
    files = (getattr(module, "__file__", None) for module in modules)
    return _files_hash([Path(file) for file in files if file])


def _files_hash(files: list[Path]) -> str:
    """A hash of the files and of the project's modules that they import. It is empty if there are none."""
    return _hash(_with_imports(files)) if files else ""


def _files_in(command: str) -> list[Path]:
    """The program itself counts only if it is named by a path. A large one is an interpreter."""
    words = shlex.split(command)
    # These are the words of `sh -c '...'`, and the value in `--config=FILE`.
    words += [part for word in words for part in re.split(r"[\s=;&]+", word)]
    modules = (name for flag, name in pairwise(words) if flag == "-m" and re.fullmatch(r"\w+(\.\w+)*", name))
    files = [file for name in modules for file in _module_files(f"{name}.__main__", _roots([]))]
    return files + [file for file in map(Path, words) if _is_script(file)]


def _is_script(file: Path) -> bool:
    try:
        return file.is_file() and file.stat().st_size < _LARGEST_SCRIPT
    except OSError:
        return False


def _with_imports(files: Iterable[Path]) -> list[bytes]:
    waiting = [file.resolve() for file in files]
    roots = _roots(waiting)
    sources: dict[Path, bytes] = {}
    while waiting:
        if (file := waiting.pop()) not in sources and not file.is_relative_to(_OUR_PACKAGE):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                sources[file] = file.read_bytes()
                waiting += _imported_files(file, sources[file], roots) if file.suffix == ".py" else []
    return list(sources.values())


def _roots(files: list[Path]) -> list[Path]:
    """The folders in which the project's own modules are looked for."""
    folders = [*(file.parent for file in files), *(Path(each).resolve() for each in (".", *sys.path))]
    return [folder for folder in dict.fromkeys(folders) if not _is_library(folder)]


def _is_library(folder: Path) -> bool:
    standard = Path(ast.__file__).resolve().parent
    return folder.is_relative_to(standard) or not _LIBRARY_FOLDERS.isdisjoint(folder.parts)


def _imported_files(file: Path, source: bytes, roots: list[Path]) -> Iterator[Path]:
    with warnings_ignored():
        tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (found for alias in node.names for found in _module_files(alias.name, roots))
        elif isinstance(node, ast.ImportFrom):
            folders = list(file.parents[node.level - 1 : node.level]) if node.level else roots
            for alias in node.names:
                yield from _module_files(f"{node.module or ''}.{alias.name}".lstrip("."), folders)


def _module_files(name: str, folders: list[Path]) -> Iterator[Path]:
    """The files of the module and of its packages."""
    parts = name.split(".")
    for folder in folders:
        for path in (folder.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)):
            yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))


def _hash(sources: list[bytes]) -> str:
    digests = sorted(hashlib.sha256(source).digest() for source in sources)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]
