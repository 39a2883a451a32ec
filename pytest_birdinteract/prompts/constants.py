"""Reads the string constants of a Python file without running it."""

import ast
import warnings
from pathlib import Path

from pytest_birdinteract.values.errors import UsageError


def read_constants(path: Path) -> dict[str, str | None]:
    """Maps each module-level name to its text, or to None if only running the file would tell."""
    constants: dict[str, str | None] = {}
    for statement in _parse(path).body:
        match statement:
            case ast.Assign(targets=targets, value=value):
                text = _text(value, constants)
                constants |= {target.id: text for target in targets if isinstance(target, ast.Name)}
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                constants[name] = _text(value, constants)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=operator, value=value):
                constants[name] = _text(ast.BinOp(target, operator, value), constants)
    return constants


def _parse(path: Path) -> ast.Module:
    try:
        # Prompts are full of backslashes that Python would warn about.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not valid Python: {error}. Restore it from its repository.") from None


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
