"""How a bystander fares while other clients do their worst: the tick rate of its world, and its pings.

    /usr/bin/python3 tests/bench/fairness.py [CASE...]
"""
import contextlib
import math
import os
import pathlib
import socket
import struct
import sys
import threading
import time

import msgpack

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
from harness import BRICK, GROUND, Server, crowd  # noqa: E402

SECONDS = 2


def cpu_seconds(server):
    fields = pathlib.Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def in_background(action):
    """Repeats `action` until its socket is closed."""
    def repeat():
        with contextlib.suppress(OSError):
            while action() != b"":
                pass
    threading.Thread(target=repeat, daemon=True).start()


def flood(server, message, clients=1, reads=True):
    block = message * max(1, 65536 // len(message))
    for client in (server.connect() for _ in range(clients)):
        in_background(lambda c=client: c.socket.sendall(block))
        if reads:
            in_background(lambda c=client: c.socket.recv(1 << 20))


def request(method, **params):
    return msgpack.packb([0, 1, method, [params]])


def terrain(cells):
    vertices = [v for z in range(cells + 1) for x in range(cells + 1) for v in (x, math.sin(x * z), z)]
    corners = [z * (cells + 1) + x for z in range(cells) for x in range(cells)]
    triangles = [c + step for c in corners for step in (0, cells + 1, 1, 1, cells + 1, cells + 2)]
    return {"type": "mesh", "vertices": struct.pack(f"<{len(vertices)}f", *vertices),
            "triangles": struct.pack(f"<{len(triangles)}I", *triangles)}


def come_and_go(server):
    """A new connection for each first snapshot, so that no rest is served."""
    def visit():
        with socket.create_connection(("127.0.0.1", server.port), timeout=5) as visitor:
            visitor.sendall(msgpack.packb([2, "subscribe", [{}]]))
            return visitor.recv(1)
    in_background(visit)


def watch_at_many_rates(server, clients):
    for i, client in enumerate(server.connect() for _ in range(clients)):
        client.notify("subscribe", rate=60 + i, format="packed")
        in_background(lambda c=client: c.socket.recv(1 << 20))


def step_elsewhere(server):
    c = server.connect()
    c.call("world.create", name="gym", **crowd(20000, paused=True))
    c.send("world.step", world="gym", ticks=10**9)


def overload(server, small_worlds, large_worlds):
    c = server.connect()
    for i in range(small_worlds):
        c.call("world.create", name=f"small {i}", **crowd(100))
    pile = {**BRICK, "position": [-30, 1, -30], "repeat": {"count": [40, 20, 20], "step": [1, 2, 3]}}
    for i in range(large_worlds):
        c.call("world.create", name=f"large {i}", settings={"sleep": False, "substeps": 16}, bodies=[GROUND, pile])


FORCE = msgpack.packb([2, "body.force", [{"body": 1, "force": [1, 0, 0]}]])
HEAP = {"type": "compound", "parts": [{"shape": terrain(3), "position": [i / 9, 0, 0]} for i in range(100)]}
# name: (the guests' role, bodies in the bystander's world, what the others do)
CASES = {
    "alone": ("admin", 2000, lambda s: None),
    "force_flood": ("admin", 2000, lambda s: flood(s, FORCE, 4)),
    "read_flood": ("admin", 2000, lambda s: flood(s, request("body.get"), 4)),
    "deaf_flood": ("admin", 2000, lambda s: flood(s, request("body.get"), 20, reads=False)),
    "refused_flood": ("spectator", 2000, lambda s: flood(s, FORCE, 10)),
    "hash_flood": ("spectator", 20000, lambda s: flood(s, request("world.info", hash=True), 30)),
    "batch_flood": ("spectator", 2000, lambda s: flood(s, request("batch", calls=[["body.get", {}]] * 1000), 10)),
    "resubscribing": ("spectator", 90000, lambda s: flood(s, request("subscribe"))),
    "revisiting": ("spectator", 90000, come_and_go),
    "many_rates": ("spectator", 90000, lambda s: watch_at_many_rates(s, 20)),
    "query_cooking": ("spectator", 2000, lambda s: flood(s, request("query.overlap", shape=HEAP), 4)),
    "long_step": ("admin", 2000, step_elsewhere),
    "cooking": ("admin", 2000, lambda s: s.connect().send("shape.define", name="land", shape=terrain(700))),
    "overloaded": ("admin", 100, lambda s: overload(s, 200, 1)),
    "two_overloaded": ("admin", 100, lambda s: overload(s, 200, 2)),
}


def measure(name, role, bodies, disturb):
    with contextlib.ExitStack() as stack:
        server = Server(crowd(bodies), "--guest", role)
        stack.callback(server.stop)
        c = server.connect()
        memory = server.megabytes()
        disturb(server)
        time.sleep(0.3)
        ticks, cpu, start, waits = c.call("world.list")["worlds"], cpu_seconds(server), time.monotonic(), []
        while (sent := time.monotonic()) < start + SECONDS:
            c.call("ping")
            waits.append(1000 * (time.monotonic() - sent))
            time.sleep(0.005)
        took = time.monotonic() - start
        rates = [(after["tick"] - before["tick"]) / took for before, after in zip(ticks, c.call("world.list")["worlds"])
                 if before["name"].startswith(("main", "small"))]
        waits.sort()
        print(f"{name:15} {min(rates):5.1f} ticks/s   ping p50 {waits[len(waits) // 2]:5.2f} ms, "
              f"p99 {waits[len(waits) * 99 // 100]:6.2f}   {(cpu_seconds(server) - cpu) / took:.2f} cores   "
              f"+{server.megabytes('VmHWM') - memory:.0f} MB", flush=True)


if __name__ == "__main__":
    print(f"{len(os.sched_getaffinity(0))} cores; the server has 2 threads")
    for case in sys.argv[1:] or CASES:
        measure(case, *CASES[case])
