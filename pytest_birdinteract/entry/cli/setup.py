"""`birdi setup SET`: gets an official set, the official protocols or PostgreSQL ready for use."""

import argparse
import os
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.releases import GUARD, OFFICIAL_POSTGRESQL, RELEASES, TASK_RELEASES
from pytest_birdinteract.core.secrets import hide_passwords
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.engines.postgres.hosting.installation import find_binaries, install_own
from pytest_birdinteract.entry.cli.arguments import settings_from, show_progress
from pytest_birdinteract.sets.set_up import read_set_up
from pytest_birdinteract.sets.setup.inputs import Inputs
from pytest_birdinteract.sets.setup.installing import (
    Installed,
    install_guard,
    install_tasks,
    load_databases,
)
from pytest_birdinteract.sets.setup.official import (
    has_official_copy,
    install_google_adk,
    install_official_copy,
)

_OFFICIAL = "official"
_POSTGRES = "postgres"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "set",
        metavar="SET",
        help="lite, full, mini or guard; official, for the official words; postgres, for PostgreSQL 14; "
        "or a set whose dumps to load",
    )
    parser.add_argument(
        "--from", dest="folder", metavar="DIR", help="a copy of the release, in place of a download"
    )
    parser.add_argument("--gold", metavar="FILE", help="the gold file that the authors send by e-mail")
    parser.add_argument("--dumps", metavar="ZIP|DIR", help="the PostgreSQL dumps")
    parser.add_argument("--db", metavar="URL", help="a server to use; it gets the templates that it lacks")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    for option, text in (("--from", args.folder), ("--gold", args.gold), ("--dumps", args.dumps)):
        if "://" in str(text):
            # It is not quoted, because it may hold a password.
            raise UsageError(
                f"{option} takes a path, not a URL. Download the files, or name a server with --db."
            )
    inputs = Inputs(_path(args.folder), settings.gold, _path(args.dumps), settings.db)
    if settings.set == _OFFICIAL:
        return _set_up_official_copy(inputs)
    if settings.set == _POSTGRES:
        if inputs != Inputs():
            raise UsageError("postgres takes no --from, --gold, --dumps or --db.")
        _set_up_postgres()
        return 0
    if settings.set in TASK_RELEASES and RELEASES[settings.set].dumps_url:
        _offer_postgres(settings)
    installed = _install(inputs, settings)
    if settings.set in RELEASES:
        _add_official_words(settings.set)
    for warning in installed.warnings:
        print(f"warning: {warning}")
    if installed.needs:
        print(f"{settings.set} is partly set up: {installed.summary}.", *installed.needs, sep="\n")
    else:
        option = "--birdi-user-model" if settings.set == GUARD.name else "--birdi-model"
        server = " --birdi-db=URL" if settings.db and settings.set not in RELEASES else ""
        print(f"{settings.set} is ready: {installed.summary}.")
        print(f"Run it with: pytest --birdi-set={settings.set}{server} {option}=MODEL")
    return 0


def _set_up_postgres() -> None:
    binaries = install_own(show_progress)
    print(f"PostgreSQL {binaries.version} is ready in {binaries.folder.parent}. Private servers now use it.")


def _offer_postgres(settings: Settings) -> None:
    """Before the dumps load, since each version loads them anew."""
    earlier = read_set_up(settings.set)
    if settings.db or settings.postgresql_exec or (earlier and earlier.db_url):
        return
    try:
        found = find_binaries(None)
    except UsageError:
        found = None
    if found and found.major_version == OFFICIAL_POSTGRESQL:
        return
    lack = (
        f"Published scores come from PostgreSQL {OFFICIAL_POSTGRESQL}, and this machine has "
        f"{found.major_version if found else 'none'}."
    )
    if _is_at_a_terminal() and _agrees(f"{lack} Install it now?"):
        _set_up_postgres()
    else:
        print(f"{lack} `birdi setup postgres` installs it, and needs no root.")


def _is_at_a_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False


def _set_up_official_copy(inputs: Inputs) -> int:
    if inputs.gold or inputs.dumps or inputs.db_url:
        raise UsageError("official takes only --from. Give --gold, --dumps and --db to lite, full or mini.")
    problems = []
    # Each source is tried, since a machine may reach only one of them.
    try:
        if inputs.folder or not has_official_copy():
            print(f"The official copy is ready: {install_official_copy(inputs.folder, show_progress)}.")
        else:
            print("The official copy is ready: the stored one is unchanged.")
    except UsageError as error:
        problems.append(str(error))
    try:
        install_google_adk(show_progress)
        print("google-adk's files are ready, checked by hash.")
    except UsageError as error:
        problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    print("official is ready: Lite, Full, Mini and the guard suite follow the official protocols by default.")
    return 0


def _add_official_words(name: str) -> None:
    """The set itself is stored by now, so a failure here only warns."""
    try:
        if not has_official_copy():
            install_official_copy(None, show_progress)
    except UsageError as error:
        print(
            f"warning: {name} will run under the native protocol, whose scores are not "
            f"comparable with published ones, until `birdi setup official` has worked. {error}"
        )
        return
    try:
        # Only the sets on PostgreSQL follow the adk protocol.
        if RELEASES[name].dumps_url:
            install_google_adk(show_progress)
    except UsageError as error:
        print(
            f"warning: {name} cannot follow the adk protocol until `birdi setup official` has worked. {error}"
        )


def _install(inputs: Inputs, settings: Settings) -> Installed:
    release = RELEASES.get(settings.set)
    if release is None:
        if inputs.folder or inputs.gold or inputs.dumps:
            name = hide_passwords(settings.set)
            raise UsageError(f"Only {', '.join(RELEASES)} can be set up, and {name!r} is none of them.")
        return load_databases(settings, show_progress)
    if not release.dumps_url and (inputs.dumps or inputs.db_url):
        raise UsageError(f"{release.name} needs no PostgreSQL databases. Leave out --dumps and --db.")
    for name in TASK_RELEASES:
        if name == release.name:
            return install_tasks(name, inputs, settings, show_progress)
    return install_guard(inputs, settings, show_progress)


def _path(text: str | None) -> Path | None:
    return Path(text).expanduser().resolve() if text else None
