"""MessagePack messages over TCP or TLS, with deadlines."""
import math
import os
import selectors
import socket
import ssl
import time
import urllib.parse
from collections.abc import Callable, Mapping
from typing import Any

import msgpack
import numpy as np

from .errors import Disconnected, ProtocolError

_MAX_BUFFERED_BYTES = 1 << 30
_MAX_LIST_LENGTH = 1 << 26  # msgpack reserves a list from its header alone
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# TCP keep-alive notices a vanished host after 15 + 3 * 5 s, even while the program isn't reading. Each platform has
# only some of these options.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_LEAST_SILENCE_S = 2  # heartbeats may be a second apart
# The silence timeout is divided into this many intervals. A ping is due after the first. A gap between two reads
# counts as at most one, since the program may have been suspended.
_SILENCE_PARTS = 4


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} can't be sent to the server")


def encode(message: list[Any]) -> bytes:
    return bytes(msgpack.packb(message, default=_plain))


def _open(address: str, ca_file: str | os.PathLike[str] | None, timeout_s: float | None) -> socket.socket:
    url = urllib.parse.urlsplit(address if "://" in address else "tcp://" + address)
    if url.scheme not in ("tcp", "tls") or not url.hostname or not url.port or url.path:
        raise ValueError(f"got the address {address!r}; want HOST:PORT or tls://HOST:PORT")
    if ca_file is not None and url.scheme != "tls":
        raise ValueError(f"ca_file is given, but {address!r} doesn't start with tls://")
    context = ssl.create_default_context(cafile=ca_file) if url.scheme == "tls" else None
    try:
        stream = socket.create_connection((url.hostname, url.port), timeout_s)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return context.wrap_socket(stream, server_hostname=url.hostname) if context else stream
    except OSError as error:
        raise Disconnected(f"can't connect to {address}: {error}") from error


class Link:
    """Silence for `silence_s` raises `Disconnected`, unless `may_be_busy()` says that a long call may explain it."""

    def __init__(self, address: str, ca_file: str | os.PathLike[str] | None, timeout_s: float | None,
                 silence_s: float | None, may_be_busy: Callable[[], bool]) -> None:
        self._socket = _open(address, ca_file, silence_s if timeout_s is None else timeout_s)
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._unpacker = msgpack.Unpacker(max_buffer_size=_MAX_BUFFERED_BYTES, max_array_len=_MAX_LIST_LENGTH)
        self._silence_timeout_s = math.inf if silence_s is None else max(silence_s, _LEAST_SILENCE_S)
        self._part_s = self._silence_timeout_s / _SILENCE_PARTS
        self._may_be_busy = may_be_busy
        self._events = selectors.EVENT_READ
        self._has_just_sent = False
        self._silent_s = 0.0
        self._checked_s = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        """Whether the server has been silent for long enough to ping it."""
        return self._silent_s >= self._part_s

    def close(self) -> None:
        self._selector.close()
        self._socket.close()

    def send(self, data: bytes, deadline: float) -> None:
        """Reads while it waits, since the server stops taking commands from a client that doesn't read."""
        rest = memoryview(data)
        self._has_just_sent = True
        while rest:
            try:
                rest = rest[self._socket.send(rest):]
            except _WOULD_BLOCK:
                self._read()
                if time.monotonic() >= deadline:
                    raise Disconnected("the server has stopped taking commands") from None
                self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, deadline)
            except OSError as error:
                raise Disconnected(f"the connection failed: {error}") from error

    def receive(self, deadline: float) -> list[Any] | None:
        """The next message, or None if it isn't here by the deadline. Returns None early after a spell of silence."""
        while True:
            try:
                message = self._unpacker.unpack()
            except msgpack.OutOfData:
                # A reply takes a while, and a read that finds nothing costs more than the wait that follows it.
                is_early, self._has_just_sent = self._has_just_sent and time.monotonic() < deadline, False
                if not is_early and self._read():
                    continue
                if not self._wait(selectors.EVENT_READ, deadline):
                    self._count_silence()
                    return None
                self._read()
                continue
            except (ValueError, TypeError, msgpack.UnpackException) as error:
                raise ProtocolError(f"the server sent damaged MessagePack: {error!r}") from error
            if not isinstance(message, list):
                raise ProtocolError("the server doesn't speak MessagePack-RPC; is this its HTTP port?")
            return message

    def _read(self) -> bool:
        try:
            data = self._socket.recv(1 << 18)
        except _WOULD_BLOCK:
            self._count_silence()
            return False
        except OSError as error:
            raise Disconnected(f"the connection failed: {error}") from error
        if not data:
            raise Disconnected("the server closed the connection")
        self._silent_s = 0
        self._checked_s = time.monotonic()
        try:
            self._unpacker.feed(data)
        except msgpack.BufferFull as error:
            raise ProtocolError("the server sent a message of more than 1 GiB") from error
        return True

    def _count_silence(self) -> None:
        now_s = time.monotonic()
        self._silent_s = 0 if self._may_be_busy() else self._silent_s + min(now_s - self._checked_s, self._part_s)
        self._checked_s = now_s
        if self._silent_s >= self._silence_timeout_s:
            raise Disconnected(f"the server has been silent for {self._silence_timeout_s:g} s")

    def _wait(self, events: int, deadline: float) -> bool:
        if events != self._events:
            self._selector.modify(self._socket, events)
            self._events = events
        left_s = min(deadline - time.monotonic(), self._part_s)
        return left_s > 0 and bool(self._selector.select(None if math.isinf(left_s) else left_s))
