"""MessagePack messages over TCP or TLS, with deadlines."""
import math
import os
import selectors
import socket
import ssl
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from .errors import Disconnected, ProtocolError

_MAX_BUFFERED_BYTES = 1 << 30
_MAX_LIST_LENGTH = 1 << 26  # msgpack reserves a list from its header alone
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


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
        return context.wrap_socket(stream, server_hostname=url.hostname) if context else stream
    except OSError as error:
        raise Disconnected(f"can't connect to {address}: {error}") from error


class Link:
    def __init__(self, address: str, ca_file: str | os.PathLike[str] | None, timeout_s: float | None) -> None:
        self._socket = _open(address, ca_file, timeout_s)
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._unpacker = msgpack.Unpacker(max_buffer_size=_MAX_BUFFERED_BYTES, max_array_len=_MAX_LIST_LENGTH)

    def close(self) -> None:
        self._selector.close()
        self._socket.close()

    def send(self, data: bytes, deadline: float) -> None:
        """Reads while it waits, since the server stops taking commands from a client that doesn't read."""
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._socket.send(rest):]
            except _WOULD_BLOCK:
                self._read()
                if not self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, deadline):
                    raise Disconnected("the server has stopped taking commands") from None
            except OSError as error:
                raise Disconnected(f"the connection failed: {error}") from error

    def receive(self, deadline: float) -> list[Any] | None:
        """The next message, or None if it isn't here by the deadline."""
        while True:
            try:
                message = self._unpacker.unpack()
            except msgpack.OutOfData:
                if not self._read() and not self._wait(selectors.EVENT_READ, deadline):
                    return None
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
            return False
        except OSError as error:
            raise Disconnected(f"the connection failed: {error}") from error
        if not data:
            raise Disconnected("the server closed the connection")
        try:
            self._unpacker.feed(data)
        except msgpack.BufferFull as error:
            raise ProtocolError("the server sent a message of more than 1 GiB") from error
        return True

    def _wait(self, events: int, deadline: float) -> bool:
        self._selector.modify(self._socket, events)
        left_s = deadline - time.monotonic()
        return left_s > 0 and bool(self._selector.select(None if math.isinf(left_s) else left_s))
