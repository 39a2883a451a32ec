"""Decides which protocol a run follows, and loads its prompts and words."""

from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import GUARD
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.protocols.base import BenchmarkProtocol
from pytest_birdinteract.protocols.finding import NATIVE, find_protocol
from pytest_birdinteract.protocols.words.official_copy import OfficialCopy, UnreadableCopy, stored_copy
from pytest_birdinteract.protocols.words.official_prompts import checkout_root
from pytest_birdinteract.protocols.words.prompts import load_prompts

# The first that has the run's mode and dialect is the default.
_OFFICIAL_PROTOCOLS = ("adk", "paper")
_GUARD = "guard"


def choose_protocol(settings: Settings, task_set: TaskSet, prefix: str) -> tuple[Settings, Prompts]:
    """The settings with the protocol and its defaults filled in, and the prompts. Raises `UsageError`.

    A protocol whose words cannot be read stops the run, since another protocol would give another score.
    """
    named = "protocol" in settings.given or settings.protocol != NATIVE.name
    if named and settings.protocol == NATIVE.name:
        return settings, _native_prompts(settings)
    root = _official_copy(settings, task_set, named=named)
    if named:
        protocol = find_protocol(settings.protocol)
        require_benchmark_tasks(
            task_set, f"{prefix}protocol={protocol.name}", f"Use {prefix}protocol=native."
        )
        return _follow(protocol, _require_playable(protocol, root, settings, prefix), settings, task_set)
    default = _default(settings, task_set) if root else None
    if root is None or default is None:
        return settings, _native_prompts(settings)
    try:
        return _follow(default, root, settings, task_set)
    except UnreadableCopy as error:
        raise UsageError(f"{error} {_or_native(prefix)}") from None


def require_benchmark_tasks(task_set: TaskSet, runner: str, advice: str) -> None:
    """Raises `UsageError` for a set that the official runners' rules have no place for."""
    if beyond := task_set.beyond_the_benchmark:
        raise UsageError(
            f"{runner} cannot play {some_of(beyond, 3)}: it has no refusals, at most one follow-up, and no "
            f"ambiguities in that. {advice}"
        )


def choose_guard_protocol(settings: Settings, prefix: str) -> tuple[Settings, Prompts]:
    """`choose_protocol` for a guard set. It has one official pipeline, which any official name means."""
    named = settings.protocol != NATIVE.name
    if not named and "protocol" in settings.given:
        return settings, load_prompts(settings.prompts, settings.prompts_version, kind="guard")
    if settings.prompts:
        root = checkout_root(settings.prompts)
    else:
        root = stored_copy() if named or settings.set == GUARD.name else None
    if named:
        root = _require_copy(root, settings, prefix)
    prompts = load_prompts(root or settings.prompts, settings.prompts_version, kind="guard")
    if root is None:
        return settings, prompts
    if not prompts.source.startswith("official"):
        raise UsageError(
            f"The {_GUARD} protocol needs all of usersim-guard's prompts, and {root} lacks some. "
            f"Name a complete checkout, or run `birdi setup official`. {_or_native(prefix)}"
        )
    warnings = list(prompts.warnings)
    if named and settings.protocol != _GUARD:
        warnings.append(f"A guard set follows the {_GUARD} protocol, and not {settings.protocol}.")
    if settings.prompts_version != Settings.prompts_version:
        warnings.append("The guard suite's prompts have one version, so the prompts version changes nothing.")
    return replace(settings, protocol=_GUARD), replace(prompts, warnings=tuple(warnings))


def _official_copy(settings: Settings, task_set: TaskSet, *, named: bool) -> Path | None:
    """The copy that the run may read. `named` says that the options name an official protocol."""
    if settings.prompts:
        return checkout_root(settings.prompts)
    return stored_copy() if named or task_set.official else None


def _default(settings: Settings, task_set: TaskSet) -> BenchmarkProtocol | None:
    if task_set.written_in_yaml:
        return None
    protocols = map(find_protocol, _OFFICIAL_PROTOCOLS)
    return next((p for p in protocols if p.has_mode(settings.mode) and task_set.dialect in p.dialects), None)


def _require_playable(
    protocol: BenchmarkProtocol, root: Path | None, settings: Settings, prefix: str
) -> Path:
    option = f"{prefix}protocol={protocol.name}"
    if protocol.name == _GUARD:
        raise UsageError(
            f"{option} applies only to a guard set, and {settings.set} is not one. Leave it out."
        )
    if not protocol.has_mode(settings.mode):
        raise UsageError(
            f"{option} has no mode {settings.mode}, only {' and '.join(protocol.modes or ())}. "
            "Choose one of those, or another protocol."
        )
    return _require_copy(root, settings, prefix)


def _require_copy(root: Path | None, settings: Settings, prefix: str) -> Path:
    if root is None:
        option = f"{prefix}protocol={settings.protocol}"
        found = f", and {settings.prompts} is not one" if settings.prompts else ""
        raise UsageError(
            f"{option} reads its words from a copy of the official repository{found}. "
            f"Run `birdi setup official`, or name a checkout with {prefix}prompts=DIR."
        )
    return root


def _or_native(prefix: str) -> str:
    return f"Or pass {prefix}protocol=native, whose scores are not comparable with published ones."


def _native_prompts(settings: Settings) -> Prompts:
    return load_prompts(settings.prompts, settings.prompts_version)


def _follow(
    protocol: BenchmarkProtocol, root: Path, settings: Settings, task_set: TaskSet
) -> tuple[Settings, Prompts]:
    agent = (
        protocol.agent if settings.agent == NATIVE.agent and "agent" not in settings.given else settings.agent
    )
    settings = protocol.with_defaults(replace(settings, protocol=protocol.name, agent=agent), task_set)
    copy = OfficialCopy(root)
    words = protocol.read_words(copy, settings, task_set)
    prompts = load_prompts(root, settings.prompts_version)
    warnings = list(prompts.warnings)
    if task_set.dialect not in protocol.dialects:
        title = DIALECTS[task_set.dialect].title
        warnings.append(
            f"The {protocol.name} protocol tells the model to write another dialect than {title}."
        )
    edited = tuple(sorted({*prompts.edited, *copy.edited}))
    return settings, replace(prompts, words=words, edited=edited, warnings=tuple(warnings))
