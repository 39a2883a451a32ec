"""Stands between psycopg2 and the server's socket, to count the bytes and to hang up.

psycopg2 waits for ever and buffers a whole result, and a server-side cursor or an added LIMIT would change
verdicts. Counting here gives the same answer on every run, and covers the SQL of a task's tests too.
"""

import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from pytest_birdinteract.engines.running import LARGEST_VALUE, MEGABYTE, TooLarge

Ending = Literal["left", "lost", "late", "too_large"]

_LARGEST_REPLY = 64 * MEGABYTE
_CHUNK = 128 * 1024
_SECONDS_TO_SEND = 60.0
_SECONDS_TO_EXIT = 1.0
_SECONDS_BETWEEN_CHECKS = 10.0
_SECONDS_TO_NOTICE = 0.25
_LONGEST_RECORD = MEGABYTE
_QUERY, _GOODBYE = b"Q", b"X\0\0\0\4"
_HEADER = struct.Struct("!xI")


class _MessageSizes:
    """A reader of the protocol's headers, which announce a huge row or error before it arrives."""

    def __init__(self) -> None:
        self._to_skip = 0
        self._half_header = b""

    def check(self, chunk: bytes) -> None:
        data = self._half_header + chunk
        position, last_header = self._to_skip, len(data) - _HEADER.size
        while position <= last_header:
            (length,) = _HEADER.unpack_from(data, position)
            if length > LARGEST_VALUE:
                raise TooLarge
            position += length + 1
        self._to_skip, self._half_header = max(position - len(data), 0), data[position:]


class Relay:
    """A thread that passes one connection's bytes to the server and back.

    `received` counts the bytes of the latest reply. `ending` says why the connection ended, if it has.
    """

    def __init__(self, descriptor: int, *, readable: bool) -> None:
        """Takes over an idle connection's socket. An encrypted stream is not `readable`."""
        self.readable = readable
        self.received = 0
        self._record: bytearray | None = None
        self.ending: Ending | None = None
        self._backend_exited = False
        self._sizes = _MessageSizes() if readable else None
        self._end: float | None = None
        self._keep_waiting: Callable[[], bool] | None = None
        self._abandoned: Callable[[], bool] | None = None
        self._server = socket.socket(fileno=os.dup(descriptor))
        self._server.settimeout(_SECONDS_TO_SEND)
        for_libpq, self._client = socket.socketpair()
        self._client.settimeout(None)
        with for_libpq:
            for_libpq.setblocking(False)
            os.dup2(for_libpq.fileno(), descriptor, inheritable=False)
        self._thread = threading.Thread(target=self._run, name="birdi-relay", daemon=True)
        self._thread.start()

    @contextmanager
    def limit(
        self,
        seconds: float,
        keep_waiting: Callable[[], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Iterator[None]:
        """Hang up on requests sent inside this block after `seconds`, unless `keep_waiting()`.

        It hangs up sooner if they are `abandoned()`.
        """
        self._keep_waiting, self._abandoned, self._end = keep_waiting, abandoned, time.monotonic() + seconds
        try:
            yield
        finally:
            self._keep_waiting = self._abandoned = self._end = None

    def record(self) -> None:
        """From now on, keep what is sent to the server. The connection must be idle."""
        self._record = bytearray()

    def recorded_sql(self) -> list[str] | None:
        """The SQL on record, once the connection is closed. None if there was anything else, or too much."""
        if self._record is None or self.ending != "left":
            return None
        record, position, sqls = self._record.removesuffix(_GOODBYE), 0, []
        while record.startswith(_QUERY, position) and position + _HEADER.size <= len(record):
            end = position + 1 + _HEADER.unpack_from(record, position)[0]
            sqls.append(record[position + _HEADER.size : end - 1].decode(errors="replace"))
            position = end
        return sqls if position == len(record) else None

    def hang_up(self) -> None:
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)

    def wait_for_exit(self) -> bool:
        """Wait until a closed connection's backend has ended, and say whether it has."""
        self._thread.join(_SECONDS_TO_EXIT)
        return self._backend_exited

    def _run(self) -> None:
        # The ending is set before the sockets close, which is what wakes psycopg2.
        with self._server, self._client:
            try:
                self.ending = self._forward()
            except TooLarge:
                self.ending = "too_large"
            except TimeoutError:
                self.ending = "late"
            except OSError:
                self.ending = "lost"
            self.hang_up()
            if self.ending == "left":
                self._await_backend()

    def _forward(self) -> Ending:
        sockets = select.poll()
        sockets.register(self._client, select.POLLIN)
        sockets.register(self._server, select.POLLIN)
        while True:
            seconds = self._seconds_left()
            if seconds and self._abandoned:
                seconds = min(seconds, _SECONDS_TO_NOTICE)
            for descriptor, _ in sockets.poll(None if seconds is None else seconds * 1000):
                step = self._pass_request if descriptor == self._client.fileno() else self._pass_reply
                if ending := step():
                    return ending

    def _pass_request(self) -> Ending | None:
        try:
            chunk = self._client.recv(_CHUNK)
        except ConnectionError:
            return "left"
        if not chunk:
            return "left"
        self.received = 0
        if self._record is not None:
            self._record += chunk
            if len(self._record) > _LONGEST_RECORD:
                self._record = None
        self._server.settimeout(self._seconds_left() or _SECONDS_TO_SEND)
        self._server.sendall(chunk)
        return None

    def _pass_reply(self) -> Ending | None:
        if not (chunk := self._server.recv(_CHUNK)):
            self._backend_exited = True
            return "lost"
        self.received += len(chunk)
        if self.received > _LARGEST_REPLY:
            raise TooLarge
        if self._sizes:
            self._sizes.check(chunk)
        try:
            self._client.sendall(chunk)
        except ConnectionError:
            return "left"
        return None

    def _seconds_left(self) -> float | None:
        end, keep_waiting = self._end, self._keep_waiting
        if end is None:
            return None
        if (abandoned := self._abandoned) and abandoned():
            raise TimeoutError
        if (seconds := end - time.monotonic()) > 0:
            return min(seconds, _SECONDS_BETWEEN_CHECKS)
        if not (keep_waiting and keep_waiting()):
            raise TimeoutError
        self._end = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        return _SECONDS_BETWEEN_CHECKS

    def _await_backend(self) -> None:
        with suppress(OSError):
            self._server.settimeout(_SECONDS_TO_EXIT)
            self._server.shutdown(socket.SHUT_WR)
            # An encrypted connection says goodbye first.
            self._backend_exited = not self._server.recv(_CHUNK) or not self._server.recv(_CHUNK)
