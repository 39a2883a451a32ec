"""Loads a run's templates: ours, with whatever `--birdi-prompts` overrides."""

import re
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import decoded, encoding_of, encoding_warnings
from pytest_birdinteract.core.manifest import KindName
from pytest_birdinteract.core.phrases import suggestion
from pytest_birdinteract.episode.prompts.library import BUILT_IN, Prompts, check_placeholders
from pytest_birdinteract.protocols.words.official_prompts import checkout_root, official_prompts

_CLUTTER = re.compile(r"(?i)\..*|.*(?:~|\.bak|\.orig)|(?:readme|license).*|thumbs\.db|desktop\.ini|__macosx")


def load_prompts(folder: Path | None, version: str = "v2", *, kind: KindName = "tasks") -> Prompts:
    """Each `kind` of run reads its own files of an official checkout."""
    warnings: list[str] = []
    built_in = {path.stem: _read(path, warnings) for path in sorted(BUILT_IN.glob("*.txt"))}
    if folder and not folder.is_dir():
        raise UsageError(
            f"The prompts folder {folder} {'is a file' if folder.exists() else 'does not exist'}. "
            "Name a folder of templates, or a checkout of the official repository."
        )
    if folder and (root := checkout_root(folder)):
        return official_prompts(root, version, built_in, kind=kind)
    if version != "v2":
        raise UsageError(
            f"Only the official prompts have a {version}. Name a checkout of the official repository as the "
            "prompts folder, or leave out the prompts version."
        )
    if folder is None:
        return Prompts(built_in)
    templates = dict(built_in)
    for name, path in _overrides(folder, built_in).items():
        templates[name] = _read(path, warnings)
        warnings += check_placeholders(name, templates[name], str(path), built_in)
    return Prompts(templates, "custom", tuple(warnings))


def _overrides(folder: Path, built_in: dict[str, str]) -> dict[str, Path]:
    known = [f"{name}.txt" for name in built_in]
    choices = f"Copy the templates to change from {BUILT_IN}: {', '.join(known)}."
    try:
        paths = [path for path in sorted(folder.iterdir()) if not _CLUTTER.fullmatch(path.name)]
    except OSError as error:
        raise UsageError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from None
    if not paths:
        raise UsageError(f"The prompts folder {folder} has no templates. {choices}")
    for path in paths:
        if checkout_root(path):
            raise UsageError(f"{folder} holds an official checkout. Name {path} as the prompts folder.")
        if path.name.lower() not in known:
            raise UsageError(f"{path} is not one of the templates.{suggestion(path.name, known)} {choices}")
    overrides = {path.stem.lower(): path for path in paths}
    if len(overrides) < len(paths):
        raise UsageError(f"{folder} has file names that differ only in case. Keep one of each.")
    return overrides


def _read(path: Path, warnings: list[str]) -> str:
    """Editors add a last line break, but a template must be able to end on an opening tag."""
    try:
        data = path.read_bytes()
        text = decoded(data, encoding := encoding_of(data))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Make it a readable text file.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise UsageError(f"{path} is empty. Write the template in it, or delete it to use the built-in one.")
    warnings += encoding_warnings(path, text, encoding)
    return text.strip()
