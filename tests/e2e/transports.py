"""The harness's server and client over WebSocket and TLS, as mix-ins for any test case."""
import http.client
import pathlib
import socket
import ssl
import struct
import subprocess
import tempfile

import msgpack
from harness import PATIENCE, Client, Server, token

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
           "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}
CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
FOLDER = tempfile.TemporaryDirectory()
KEY_TYPES = {"rsa": ["rsa:2048"], "ed25519": ["ed25519"]}


def certificate(name="server"):
    """The paths of a self-signed certificate for loopback, and of its key: ECDSA, unless `name` is another type."""
    cert, key = (pathlib.Path(FOLDER.name, name + suffix) for suffix in (".crt", ".key"))
    if cert.exists():
        return cert, key
    key_type = KEY_TYPES.get(name, ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"])
    subprocess.run(["openssl", "req", "-x509", "-newkey", *key_type, "-nodes",
                    "-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
                    "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


def trusting(name="server"):
    return ssl.create_default_context(cafile=certificate(name)[0])


def frame(payload, opcode=BINARY, is_final=True):
    """A client's frame, with a mask of zero."""
    size = len(payload)
    length = bytes([128 | size]) if size < 126 else struct.pack(">BH", 254, size) if size < 65536 \
        else struct.pack(">BQ", 255, size)
    return bytes([is_final << 7 | opcode]) + length + bytes(4) + payload


def frames(stream):
    """One frame for each message, and a last for whatever is no message."""
    unpacker, ends = msgpack.Unpacker(max_buffer_size=1 << 30), [0]
    unpacker.feed(stream)
    try:
        while True:
            unpacker.skip()
            ends.append(unpacker.tell())
    except (msgpack.UnpackException, ValueError):
        ends.append(len(stream))
    return b"".join(frame(stream[start:end]) for start, end in zip(ends, ends[1:]) if end > start)


class WebSocket:
    """Stands in for a client's socket, and checks that each message comes alone."""

    def __init__(self, inner):
        self.inner, self.reader, self.status, self.pongs = inner, inner.makefile("rb"), None, []
        self.settimeout, self.gettimeout = inner.settimeout, inner.gettimeout
        headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
        inner.sendall(f"GET /ws HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
        assert b" 101 " in self.reader.readline()
        while self.reader.readline().strip():
            pass

    def close(self):
        self.reader.close()
        self.inner.close()

    def sendall(self, stream):
        self.inner.sendall(frames(stream))

    def send(self, stream):
        self.sendall(stream)
        return len(stream)

    def recv(self, _):
        message = b""
        while head := self.reader.read(2):
            size = int.from_bytes(self.reader.read({126: 2, 127: 8}[head[1]]), "big") if head[1] > 125 else head[1]
            opcode, payload = head[0] & 15, self.reader.read(size)
            if opcode == CLOSE:
                self.status = int.from_bytes(payload, "big")
                break
            if opcode == PONG:
                self.pongs.append(payload)
                continue
            assert opcode == (CONTINUATION if message else BINARY)
            message += payload
            if head[0] & 128:
                msgpack.unpackb(message)
                return message
        return b""


class WebServer(Server):
    def __init__(self, scene=None, *flags, tls=False, websocket=False, **environment):
        self.tls, self.websocket = tls, websocket
        if tls:
            environment = {"TUMBLE_TLS_CERT": certificate()[0], "TUMBLE_TLS_KEY": certificate()[1], **environment}
        super().__init__(scene, *flags, **environment)
        self.http_port = self.announced_port("https" if tls else "http")

    def connect(self, **claims):
        self.clients.append(client := Client(self.http_port if self.websocket else self.port))
        if self.tls:
            client.socket = trusting().wrap_socket(client.socket, server_hostname="localhost")
        if self.websocket:
            client.socket = WebSocket(client.socket)
        if claims:
            client.call("hello", protocol=1, token=token(**claims))
        return client

    def get(self, path, method="GET", port=None, **headers):
        """The response, with its body as `text`."""
        if self.tls and not port:
            connection = http.client.HTTPSConnection("127.0.0.1", self.http_port, timeout=PATIENCE, context=trusting())
        else:
            connection = http.client.HTTPConnection("127.0.0.1", port or self.http_port, timeout=PATIENCE)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def metrics(self, **headers):
        lines = self.get("/metrics", **headers).text.splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def ask(self, request, port=None):
        """The status, head and body that these bytes bring."""
        connection = self.raw(port)
        connection.sendall(request)
        with connection.makefile("rb") as response:
            head, _, body = response.read().partition(b"\r\n\r\n")
        return int(head.split()[1]), head.decode(), body.decode()

    def raw(self, port=None):
        """A bare socket to the HTTP port."""
        self.clients.append(client := Client(port or self.http_port))
        return client.socket


def is_closed(connection):
    """Reads to the end."""
    try:
        while connection.recv(1 << 16):
            pass
    except ConnectionResetError:
        pass
    except socket.timeout:
        return False
    return True


class OverTcp:
    transport = {}

    def serve(self, scene=None, *flags, **environment):
        server = WebServer(scene, *flags, **self.transport, **environment)
        self.addCleanup(server.stop)
        return server


class OverWebSocket(OverTcp):
    transport = {"websocket": True}


class OverTls(OverTcp):
    transport = {"tls": True}


class OverSecureWebSocket(OverTcp):
    transport = {"tls": True, "websocket": True}
