"""What this machine has for a private server: PostgreSQL's programs, a user to run them, and a locale."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.releases import OFFICIAL_POSTGRESQL
from pytest_birdinteract.engines.host_request import ShowProgress
from pytest_birdinteract.engines.postgres.hosting import own_installation
from pytest_birdinteract.engines.postgres.hosting.server import OLDEST_VERSION
from pytest_birdinteract.engines.postgres.hosting.templates import OFFICIAL_COLLATION

_INSTALL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
_FIX = (
    f"Run `birdi setup postgres`, which installs PostgreSQL {OFFICIAL_POSTGRESQL} and needs no root. "
    f"Or name the pg_ctl of version {OLDEST_VERSION} or newer with --postgresql-exec, "
    "or use a running server with --birdi-db."
)

_FALLBACKS = ("C.UTF-8", "C")


@dataclass(frozen=True)
class Binaries:
    """The programs of one PostgreSQL installation.

    `account` is who runs them, when this process is root's: PostgreSQL refuses to run as root.
    """

    folder: Path
    version: str
    account: pwd.struct_passwd | None

    @property
    def major_version(self) -> int:
        return _numbers(self.version)[0]

    @property
    def is_own(self) -> bool:
        return own_installation.is_own(self.folder)

    @property
    def as_account(self) -> dict[str, Any]:
        """Arguments for `subprocess`."""
        return _as_account(self.account)

    def can_enter(self, folder: Path) -> bool:
        if self.account is None:
            return True
        command = ["/bin/sh", "-c", 'cd "$0"', str(folder)]
        return subprocess.run(command, capture_output=True, cwd="/", **self.as_account).returncode == 0


def find_binaries(chosen: str | None) -> Binaries:
    """`chosen` is a program of the installation or its folder. No other is used in its place."""
    account = _server_account()
    if not chosen and own_installation.own_folder().exists():
        return _own_binaries()
    faults = []
    for folder in [_folder_of(chosen)] if chosen else dict.fromkeys(_candidates()):
        try:
            return _inspect(folder, account)
        except UsageError as fault:
            faults.append(str(fault))
    if chosen:
        raise UsageError(f"--postgresql-exec={chosen}: {faults[0]}.\n{_FIX}")
    looked = ", ".join(("PATH", "pg_config --bindir", *(f"/{folder}" for folder in _INSTALL_FOLDERS)))
    lines = [f"This set needs PostgreSQL, and no usable server binaries were found. Looked in: {looked}."]
    raise UsageError("\n".join([*lines, *(f"  {fault}" for fault in faults), _FIX]))


def install_own(progress: ShowProgress) -> Binaries:
    """`birdi setup postgres`."""

    def works() -> bool:
        with suppress(UsageError):
            return _own_binaries().is_own
        return False

    own_installation.install(progress, works)
    return _own_binaries()


def _own_binaries() -> Binaries:
    folder, account = own_installation.own_folder(), _server_account()
    try:
        return _inspect(folder.resolve() / "bin", account)
    except UsageError as fault:
        raise UsageError(f"{fault}. Run `birdi setup postgres` again, or delete {folder}.") from None


def find_dump_programs(server_version: int) -> Path:
    """The folder of a pg_dump and a pg_restore that can read a server of this major version."""
    for folder in dict.fromkeys(_candidates(("pg_dump",))):
        with suppress(OSError, subprocess.SubprocessError):
            version = subprocess.check_output([folder / "pg_dump", "--version"], stderr=subprocess.PIPE)
            if _numbers(version.decode()) >= [server_version] and shutil.which("pg_restore", path=folder):
                return folder
    raise UsageError(
        f"The server runs PostgreSQL {server_version}, and no pg_dump of that version or a newer one was "
        f"found. Install one and put it on PATH: `apt-get install postgresql-{server_version}`, "
        f"`conda install -c conda-forge postgresql`, or `brew install postgresql@{server_version}`."
    )


def _folder_of(chosen: str) -> Path:
    path = Path(shutil.which(chosen) or chosen).expanduser().resolve()
    if not path.exists():
        raise UsageError(f"--postgresql-exec={chosen}: there is no such file.\n{_FIX}")
    return path if path.is_dir() else path.parent


def _candidates(programs: tuple[str, ...] = ("initdb", "pg_ctl")) -> Iterator[Path]:
    folders = [Path(entry) for entry in os.get_exec_path()]
    folders.append(Path(sys.prefix, "bin"))
    for pattern in _INSTALL_FOLDERS:
        folders += sorted(Path("/").glob(pattern), key=lambda folder: _numbers(str(folder)), reverse=True)
    for folder in folders:
        if program := next(filter(None, (shutil.which(name, path=folder) for name in programs)), None):
            yield Path(program).resolve().parent
    with suppress(OSError, subprocess.SubprocessError):
        yield Path(
            os.fsdecode(subprocess.check_output(["pg_config", "--bindir"], stderr=subprocess.PIPE).strip())
        )


def _inspect(folder: Path, account: pwd.struct_passwd | None) -> Binaries:
    if missing := [name for name in ("postgres", "initdb") if not shutil.which(name, path=folder)]:
        raise UsageError(f"{folder} has no {' and no '.join(missing)}")
    # The account gets a copy of our own installation if it cannot reach it.
    user = {} if own_installation.is_own(folder) else _as_account(account)
    try:
        command = [str(folder / "postgres"), "--version"]
        output: bytes = subprocess.check_output(command, cwd="/", stderr=subprocess.STDOUT, **user)
    except (OSError, subprocess.SubprocessError) as error:
        if account and user and isinstance(error, PermissionError):
            raise UsageError(
                f"PostgreSQL refuses to run as root, and the user {account.pw_name} cannot reach {folder}. "
                "Install it outside root's home, or run as another user"
            ) from None
        raise UsageError(f"{folder / 'postgres'} does not run: {error}") from None
    version = output.decode(errors="replace").partition("(PostgreSQL)")[2].strip()
    if _numbers(version) < [OLDEST_VERSION]:
        raise UsageError(f"{folder} holds version {version or 'unknown'}, which is too old")
    return Binaries(folder, version, account)


def _server_account() -> pwd.struct_passwd | None:
    if os.geteuid() != 0:
        return None
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise UsageError("PostgreSQL refuses to run as root. Add a user for it (`useradd postgres`), or be one.")


def _as_account(account: pwd.struct_passwd | None) -> dict[str, Any]:
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def installed_locale() -> str:
    """The official locale as this system spells it, or the best one that it has."""
    try:
        listed = subprocess.run(["locale", "-a"], capture_output=True, env=_environment()).stdout
    except OSError:
        listed = b""
    by_key = {_key(name): name for name in listed.decode(errors="replace").split()}
    return next((by_key[_key(n)] for n in (OFFICIAL_COLLATION, *_FALLBACKS) if _key(n) in by_key), "C")


def is_official(locale: str) -> bool:
    return _key(locale) == _key(OFFICIAL_COLLATION)


def has_sources() -> bool:
    return bool(shutil.which("localedef")) and Path("/usr/share/i18n/locales/en_US").exists()


def compile_locale(folder: Path, name: str) -> bool:
    """Put a locale such as `en_US` in `folder`, for LOCPATH, if this system has its sources."""
    target = folder / f"{name}.utf8"
    if (target / "LC_COLLATE").exists():
        return True
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        command = ["localedef", "-i", name, "-f", "UTF-8", str(target)]
        # Status 1 means warnings, with the locale written.
        if (
            subprocess.run(command, capture_output=True).returncode in (0, 1)
            and (target / "LC_COLLATE").exists()
        ):
            return True
    shutil.rmtree(target, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()
    return False


def _environment() -> dict[str, str]:
    """The server does not see the user's LOCPATH, so this search must not."""
    return {"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"}


def _key(name: str) -> str:
    return name.lower().replace("-", "")
