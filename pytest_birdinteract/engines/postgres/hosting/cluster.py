"""A throw-away PostgreSQL server in a scratch folder."""

import os
import random
import secrets
import signal
import socket
import subprocess
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg2
from psycopg2.extensions import make_dsn

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.engines.interface import OFFICIAL_TIME_ZONE
from pytest_birdinteract.engines.postgres.hosting import own_installation
from pytest_birdinteract.engines.postgres.hosting.installation import Binaries
from pytest_birdinteract.engines.postgres.hosting.server import AdminConnection
from pytest_birdinteract.engines.scratch import Scratch, kill_server_processes

# As on the official server, since tasks may name it.
_SUPERUSER = "root"
_ADDRESS = "127.0.0.1"
# Below the ports that outgoing connections get, so that ours is still free for a restart.
_PORTS = range(15_000, 32_000)
_START_SECONDS = 120
_SETTINGS = {
    "listen_addresses": _ADDRESS,
    "unix_socket_directories": "",
    "TimeZone": OFFICIAL_TIME_ZONE,
    "max_connections": "500",
    # Kept in the data folder, so a killed server leaves nothing in /dev/shm.
    "dynamic_shared_memory_type": "mmap",
    # The data need not outlive the machine.
    "fsync": "off",
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "wal_init_zero": "off",
    "checkpoint_flush_after": "0",
    "bgwriter_flush_after": "0",
    "wal_writer_flush_after": "0",
    # It would change plans at random moments, and block cloning.
    "autovacuum": "off",
    # Each DROP DATABASE scans all buffers, and each checkpoint does.
    "shared_buffers": "64MB",
    # The log would otherwise fill with failed SQL, gold included.
    "log_min_messages": "fatal",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
}


class Cluster:
    """A private server's folder and its process.

    `home` holds `data` and `locales`. The caller may fill it while the server is stopped.
    """

    def __init__(self, binaries: Binaries) -> None:
        self._binaries = binaries
        self._needs_copy = binaries.is_own and not binaries.can_enter(binaries.folder)
        self._scratch = Scratch(usable=self._can_use)
        self.home = self._scratch.path / "server"
        self._log = self._scratch.path / "log"
        self._password = secrets.token_hex(16)
        # Passwords are long and random, so slow hashing would only slow every connection down.
        self._has_cheap_scram = binaries.major_version >= 16
        self._port = 0
        self._process: subprocess.Popen[bytes] | None = None
        self.data = self.home / "data"
        self.locales = self.home / "locales"
        self.home.mkdir(mode=0o700)
        self._log.touch(mode=0o600)
        self.data.mkdir(mode=0o700)

    @property
    def dsn(self) -> str:
        return make_dsn(
            host=_ADDRESS,
            hostaddr=_ADDRESS,
            port=self._port,
            user=_SUPERUSER,
            password=self._password,
            dbname="postgres",
            connect_timeout=30,
            # These overrule the PG* variables that the user has set for another server.
            sslmode="disable",
            gssencmode="disable",
            channel_binding="disable",
            target_session_attrs="any",
            options="-c application_name=birdi",
        )

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def initialise(self, locale: str) -> None:
        self._give_files_to_account()
        self._run(
            "initdb",
            *("-D", self.data, "-U", _SUPERUSER, "--auth=trust", "--no-sync", "--wal-segsize=1"),
            *("--encoding=UTF8", f"--locale={locale}", "--lc-messages=C"),
        )
        # md5 also admits a role whose password is kept for SCRAM.
        method = "scram-sha-256" if self._has_cheap_scram else "md5"
        (self.data / "pg_hba.conf").write_text(f"host all all {_ADDRESS}/32 {method}\n", encoding="ascii")

    def start(self) -> AdminConnection:
        self._give_files_to_account()
        new_password = f"ALTER ROLE {_SUPERUSER} PASSWORD '{self._password}'\n"
        single_user = ("--single", *self._arguments(), "--exit-on-error=on", "postgres")
        self._run("postgres", *single_user, text=new_password)
        for _ in range(5):
            self._port = _free_port()
            try:
                return self._launch()
            except DatabaseError as error:
                if "could not create any TCP/IP sockets" not in str(error):
                    raise
        raise DatabaseError(f"PostgreSQL cannot listen on {_ADDRESS}")

    def revive(self) -> AdminConnection:
        """Await a server that is recovering from a backend's crash, or start a dead one at its address."""
        with suppress(DatabaseError):
            return self._await_connection()
        self._kill()
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        return self._launch()

    def stop(self) -> None:
        """Shut down cleanly, so that the files can be copied."""
        if not self._signal(signal.SIGINT, _START_SECONDS):
            raise DatabaseError(f"PostgreSQL did not shut down cleanly: {self._log_tail()}")

    def close(self) -> None:
        if self._process and not self._signal(signal.SIGQUIT, 10):
            self._kill()
        self._scratch.close()

    def _can_use(self, folder: Path) -> bool:
        if self._needs_copy and os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
            return False
        return _is_plain(folder) and self._binaries.can_enter(folder)

    @cached_property
    def _programs(self) -> Path:
        """Their folder. Our own installation is first put where its programs expect it."""
        folder = self._binaries.folder
        if not self._binaries.is_own:
            return folder
        place = (self.data / own_installation.PREFIX).resolve()
        if self._needs_copy:
            own_installation.copy_for_server(folder.parent, place)
            return place / folder.name
        place.symlink_to(folder.parent)
        return folder

    def _signal(self, number: int, seconds: float) -> bool:
        if self._process is None:
            return True
        self._process.send_signal(number)
        try:
            return self._process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            return False

    def _kill(self) -> None:
        self._signal(signal.SIGKILL, 10)
        kill_server_processes(self._scratch.path)

    def _launch(self) -> AdminConnection:
        command = [self._programs / "postgres", *self._arguments(), f"--port={self._port}"]
        with self._log.open("wb") as log:
            # In a session of its own, the terminal's Ctrl-C does not reach it while episodes wind down.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._how(),
            )
        return self._await_connection()

    def _await_connection(self) -> AdminConnection:
        deadline = time.monotonic() + _START_SECONDS
        refusal = ""
        while self.running and time.monotonic() < deadline:
            try:
                return AdminConnection(self.dsn)
            except psycopg2.Error as error:
                refusal = str(error)
                time.sleep(0.01)
        raise DatabaseError(f"PostgreSQL did not start: {self._log_tail() or refusal}")

    def _arguments(self) -> list[str | Path]:
        cheap_hash = "--scram-iterations=1" if self._has_cheap_scram else "--password-encryption=md5"
        settings = (f"--{name}={value}" for name, value in _SETTINGS.items())
        return ["-D", self.data, f"--cluster-name={self._scratch.path.name}", cheap_hash, *settings]

    def _how(self) -> dict[str, Any]:
        """Arguments for `subprocess`, without the user's environment and its API keys and PG* variables."""
        environment = {"PATH": os.defpath, "LC_ALL": "C", "TZ": OFFICIAL_TIME_ZONE}
        environment |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        if self.locales.exists():
            environment["LOCPATH"] = str(self.locales)
        return {"env": environment, "cwd": self.data, **self._binaries.as_account}

    def _run(self, program: str, *arguments: str | Path, text: str = "") -> None:
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, input=text.encode(), capture_output=True, **self._how())
        if done.returncode:
            raise DatabaseError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()}")

    def _give_files_to_account(self) -> None:
        if account := self._binaries.account:
            for folder, _folders, names in os.walk(self.home, topdown=False):
                for name in (*names, "."):
                    os.lchown(f"{folder}/{name}", account.pw_uid, account.pw_gid)
            self._scratch.path.chmod(0o711)

    def _log_tail(self) -> str:
        return "\n".join(self._log.read_text(encoding="utf-8", errors="replace").splitlines()[-5:])


def _is_plain(folder: Path) -> bool:
    """Whether a path is safe: LOCPATH splits at colons, initdb uses a shell, and the limit is 1,024 bytes."""
    return len(bytes(folder)) < 700 and not set(str(folder)) & set(':"$`\\\n\r')


def _free_port() -> int:
    for port in random.SystemRandom().sample(_PORTS, 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((_ADDRESS, port))
            return port
    raise DatabaseError(f"No port is free on {_ADDRESS}")
