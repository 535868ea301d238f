"""Commands that reached the server before an abrupt close are applied, over every transport."""
import contextlib
import fcntl
import os
import signal
import socket
import ssl
import struct
import termios

import msgpack
from harness import BRICK, SPACE, Case, crowd, eventually, main, token
from transports import UPGRADE, OverSecureWebSocket, OverTcp, OverTls, OverWebSocket, frames, trusting

CREATE = msgpack.packb([2, "body.create", [{"bodies": [BRICK]}]])


def end_abruptly(connection, resets=True):
    """Once all that was sent has arrived. There is no close frame and no close_notify."""
    inner = getattr(connection, "inner", connection)
    eventually(lambda: fcntl.ioctl(inner, termios.TIOCOUTQ, bytes(4)) == bytes(4))
    if resets:
        inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@contextlib.contextmanager
def frozen(server):
    """So that the server meets the bytes and the close together."""
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


class Resets:
    def assert_bodies(self, server, count):
        """Once the client's connection is over. The server must have answered it, or it may not be counted yet."""
        eventually(lambda: server.metrics(Authorization=f"Bearer {token(role='admin')}")["tumble_clients"] == 0)
        c = server.connect(role="admin")
        self.assertEqual(c.call("world.info")["bodies"], count)
        c.close()

    def test_commands_that_come_with_the_close(self):
        server = self.serve_with_tokens({"settings": SPACE})
        for number, resets in enumerate((True, False), 1):
            c = server.connect(role="admin")
            with frozen(server):
                c.socket.sendall(CREATE * 700)
                end_abruptly(c.socket, resets)
            self.assert_bodies(server, 700 * number)

    def test_commands_behind_hellos_and_replies_that_fail_to_send(self):
        server = self.serve_with_tokens({"settings": SPACE})
        for number, resets in enumerate((True, False), 1):
            c = server.connect()
            c.refused("forbidden", "ping")
            hello = c.request("hello", token=token(role="admin"))
            with frozen(server):
                c.socket.sendall((hello + c.request("body.create", bodies=[BRICK]) * 100) * 7)
                end_abruptly(c.socket, resets)
            self.assert_bodies(server, 700 * number)

    def test_commands_that_back_pressure_left_unread(self):
        server = self.serve_with_tokens(crowd(2000, paused=True), TUMBLE_GUEST="admin")
        c = server.connect()
        reads = c.request("body.get") * 100
        c.socket.sendall(reads)
        eventually(lambda: server.metrics()["tumble_unsent_bytes"] > 256 << 10)
        c.socket.sendall(CREATE * 650)  # more than the 32 KiB of commands that may wait
        eventually(lambda: server.metrics()["tumble_received_bytes_total"] >= 32 << 10)
        c.socket.sendall(CREATE * 650)
        self.assertLess(server.metrics()["tumble_received_bytes_total"], len(reads + CREATE * 1300))
        end_abruptly(c.socket)
        self.assert_bodies(server, 3300)

    def test_a_subscribers_last_commands_but_not_half_of_one(self):
        server = self.serve_with_tokens(crowd(2000))
        c = server.connect(role="admin")
        c.call("subscribe", rate=60)
        c.socket.sendall(CREATE * 10 + CREATE[:-1])
        end_abruptly(c.socket, resets=False)  # snapshots are unread, which makes it a reset
        self.assert_bodies(server, 2010)

    def test_commands_that_come_with_the_end_of_the_handshake(self):
        server = self.serve_with_tokens({"settings": SPACE}, TUMBLE_GUEST="admin")
        connection, sent = server.raw(server.http_port if server.websocket else server.port), CREATE * 100
        if server.websocket:
            headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
            sent = f"GET /ws HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode() + frames(sent)
        if server.tls:
            sent = self.finish_handshake(connection, sent)
        with frozen(server):
            connection.sendall(sent)
            end_abruptly(connection)
        eventually(lambda: server.metrics()['tumble_world_bodies{world="main"}'] == 100)

    @staticmethod
    def finish_handshake(connection, plain):
        """The client's last flight of TLS 1.3, unsent, and `plain` behind it."""
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = trusting().wrap_bio(incoming, outgoing, server_hostname="localhost")
        while True:
            try:
                tls.do_handshake()
                tls.write(plain)
                return outgoing.read()
            except ssl.SSLWantReadError:
                connection.sendall(outgoing.read())
                incoming.write(connection.recv(1 << 16))


class Tcp(OverTcp, Resets, Case):
    pass


class Tls(OverTls, Resets, Case):
    pass


class WebSocket(OverWebSocket, Resets, Case):
    pass


class SecureWebSocket(OverSecureWebSocket, Resets, Case):
    pass


if __name__ == "__main__":
    main()
