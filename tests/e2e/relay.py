"""Stands between the client tools and a test's server, to speak TLS or to meddle with what the server sends."""
import contextlib
import select
import socket
import subprocess
import threading

import msgpack
from harness import BIN, PATIENCE


def run_tool(name, *arguments, **options):
    done = subprocess.run([BIN / name, *map(str, arguments)], capture_output=True, encoding="utf-8",
                          timeout=2 * PATIENCE, check=False, **options)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


class Relay:
    """`meddle` may change each of the server's messages. `sent` gathers all that clients got through."""

    def __init__(self, server, tls=None, meddle=lambda message: None):
        self.server, self.tls, self.meddle = server, tls, meddle
        self.sent = b""
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.carry, args=[self.listener.accept()[0]], daemon=True).start()

    def carry(self, client):
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            sockets.enter_context(client).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.tls:
                client = sockets.enter_context(self.tls.wrap_socket(client, server_side=True))
            server = sockets.enter_context(socket.create_connection(("127.0.0.1", self.server.port)))
            unpacker = msgpack.Unpacker()
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 18)):
                    return
                if source is client:
                    self.sent += data
                    server.sendall(data)
                    continue
                unpacker.feed(data)
                for message in unpacker:
                    self.meddle(message)
                    client.sendall(msgpack.packb(message))
