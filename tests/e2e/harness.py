"""The real server on loopback, and a client that knows only the manual.

Run a test file alone with `/usr/bin/python3 tests/e2e/NAME_test.py [Class.test]`.
E2E_BIN names another build's programs.
"""
import base64
import collections
import hmac
import json
import os
import pathlib
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
import unittest

import msgpack

ROOT = pathlib.Path(__file__).resolve().parents[2]
BIN = pathlib.Path(os.environ.get("E2E_BIN", ROOT / "build/bin"))
SANITIZED = bool(os.environ.get("E2E_SANITIZE"))
PATIENCE = 30  # seconds; only a failing test waits this long
SECRET = "a secret that only these tests ever use"

STILL = {"paused": True}
SPACE = {"paused": True, "gravity": [0, 0, 0]}


def box(x, y, z):
    return {"type": "box", "size": [x, y, z]}


def sphere(radius):
    return {"type": "sphere", "radius": radius}


BRICK = {"shape": box(1, 2, 3), "mass": 12}  # principal moments 13, 10, 5
GROUND = {"shape": box(200, 2, 200), "motion": "static", "position": [0, -1, 0]}


def crowd(count, **settings):
    """Bodies that all move for ever, along x, and never meet."""
    drifter = {"shape": sphere(0.2), "velocity": [1, 0, 0]}
    return {"settings": {"gravity": [0, 0, 0], "sleep": False, **settings},
            "bodies": [{**drifter, "repeat": {"count": [count // 50, 1, 50], "step": [2, 0, 2]}}]}


def token(secret=SECRET, **claims):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    parts = ({"alg": "HS256", "typ": "JWT"}, {"exp": int(time.time()) + 600, **claims})
    signed = ".".join(encode(json.dumps(part).encode()) for part in parts)
    return signed + "." + encode(hmac.digest(secret.encode(), signed.encode(), "sha256"))


def eventually(condition):
    """Returns the first true value that `condition` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def tumble(*arguments, **options):
    return subprocess.run([BIN / "tumble", *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE,
                          check=False, **options)


class Refused(AssertionError):
    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code, self.message = error["code"], error["message"]


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unpacker = msgpack.Unpacker(max_buffer_size=1 << 30)
        self.notices = collections.deque()
        self.last_id = 0

    def close(self):
        self.socket.close()

    def read(self):
        """The next message, or None once the server has closed."""
        while (message := next(self.unpacker, None)) is None:
            data = self.socket.recv(1 << 18)
            if not data:
                return None
            self.unpacker.feed(data)
        return message

    def request(self, method, **params):
        """The bytes of a request with a new id."""
        self.last_id += 1
        return msgpack.packb([0, self.last_id, method, [params]])

    def send(self, method, **params):
        self.socket.sendall(self.request(method, **params))

    def notify(self, method, **params):
        self.socket.sendall(msgpack.packb([2, method, [params]]))

    def response(self):
        """The next response, whole. Notifications before it are kept."""
        while (message := self.read()) and message[0] == 2:
            self.notices.append(message)
        assert message, f"the server closed the connection after {list(self.notices)[-1:]}"
        return message

    def call(self, method, **params):
        self.send(method, **params)
        _, number, error, result = self.response()
        assert number == self.last_id
        if error:
            raise Refused(error)
        return result

    def refused(self, code, method, **params):
        """Returns the message."""
        try:
            self.call(method, **params)
        except Refused as error:
            assert error.code == code, f"{method}: got {error}; want {code}"
            return error.message
        raise AssertionError(f"{method} {params} was accepted"[:300])

    def notice(self, method):
        """The params of the next notification, which must be of this method."""
        message = self.notices.popleft() if self.notices else self.read()
        assert message and message[:2] == [2, method], f"got {message}; want {method}"[:300]
        return message[2][0]

    def snapshot(self, wanted=lambda snapshot: True):
        deadline = time.monotonic() + PATIENCE
        while not wanted(snapshot := self.notice("snapshot")):
            assert time.monotonic() < deadline, "no such snapshot came"
        return snapshot

    def state(self, body):
        return self.call("body.get", bodies=[body])

    def step(self, ticks=1):
        return self.call("world.step", ticks=ticks)["events"]

    def hash(self, **params):
        return self.call("world.info", hash=True, **params)["hash"]


class Server:
    def __init__(self, scene=None, *flags, **environment):
        self.folder = tempfile.TemporaryDirectory()
        self.clients = []
        self.expected_status = 0
        self.log_path = pathlib.Path(self.folder.name, "log")
        path = scene if isinstance(scene, pathlib.Path) else pathlib.Path(self.folder.name, "scene.json")
        if path is not scene:
            path.write_text(json.dumps(scene or {}), encoding="utf-8")
        environment = {**os.environ, "TUMBLE_LISTEN": "127.0.0.1:0", "TUMBLE_HTTP": "127.0.0.1:0",
                       "TUMBLE_GUEST": "admin", "TUMBLE_THREADS": "2", "TUMBLE_NETWORK_THREADS": "3", **environment}
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([BIN / "tumble", "serve", path, *map(str, flags)], bufsize=0,
                                            stdout=subprocess.PIPE, stderr=log, env=environment)
        self.port = self.announced_port("tcp")

    def announced_port(self, scheme):
        is_ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
        found = is_ready and re.search(scheme + r"://127\.0\.0\.1:(\d+)", self.process.stdout.readline().decode())
        if not found:
            self.process.kill()
            raise AssertionError(f"no {scheme} address was printed:\n{self.log()}")
        return int(found[1])

    def log(self):
        return self.log_path.read_text(encoding="utf-8")

    def connect(self, **claims):
        """A guest; or, given claims, a client that has presented a token with them."""
        self.clients.append(client := Client(self.port))
        if claims:
            client.call("hello", protocol=1, token=token(**claims))
        return client

    def megabytes(self, field="VmRSS"):
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text(encoding="ascii")
        return int(re.search(field + r":\s+(\d+)", status)[1]) / 1024

    def kill(self):
        """Ends it as a crash would."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.expected_status = self.process.returncode if self.process.returncode == -signal.SIGKILL else 0

    def stop(self):
        """Ends it as an operator would. A sanitizer's report shows in the exit status."""
        for client in self.clients:
            client.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()
        log = self.log()
        self.folder.cleanup()
        assert status == self.expected_status and "Sanitizer" not in log, \
            f"the server ended with status {status}:\n{log[-6000:]}"


class Case(unittest.TestCase):
    def serve(self, scene=None, *flags, **environment):
        server = Server(scene, *flags, **environment)
        self.addCleanup(server.stop)
        return server

    def serve_with_tokens(self, scene=None, *flags, **environment):
        secret = self.scratch() / "secret"
        secret.write_text(SECRET + "\n", encoding="utf-8")
        return self.serve(scene, "--secret-file", secret, *flags, **{"TUMBLE_GUEST": "none", **environment})

    def admin(self, settings=None, *bodies, **scene):
        """The one client of a new server."""
        return self.serve({"settings": settings or SPACE, "bodies": list(bodies), **scene}).connect()

    def scratch(self):
        return pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))

    def near(self, got, want, tolerance=1e-4):
        got, want = (value if isinstance(value, list) else [value] for value in (got, want))
        self.assertTrue(len(got) == len(want) and all(abs(a - b) <= tolerance for a, b in zip(got, want)),
                        f"got {got}; want {want} within {tolerance}")


main = unittest.main
